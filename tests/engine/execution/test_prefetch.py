import json
import re
import threading
import time
import zlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planloom import FunctionModel
from tests.support.mailbox import Mailbox

HEAD = """import pandas as pd
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
def label(text): return primitives_classify("Which?", [text], ["a", "b", "c"])[0]
def number(text): return primitives_extract(SCHEMA, "How many?", text)["n"]
def gist(text): return primitives_summarize("In short", text)
rows = [f"row {i}" for i in range(param("rows", 60))]
"""
LOOPS = {
    "two calls": "for row in rows:\n    print(number(row), label(row))",
    "chain": "for row in rows:\n    print(label(f'{row} {number(gist(row))}'))",
    "branch": "for row in rows:\n    print(number(row) if label(row) == 'a' else gist(row))",
    "tally": "seen = {'a': 0, 'b': 0, 'c': 0}\nfor row in rows:\n    seen[label(row)] += 1\nprint(seen)",
    "apply": "print(pd.Series(rows).apply(label).tolist())",
    "lookup": "for row in rows:\n    print(label(run_sql('SELECT :row || :n AS t', {'row': row, 'n': number(row)})))",
    "action": "for i, row in enumerate(rows):\n    print(send(row)['id'])\n    if label(row) == 'a':\n        mark(i)",
    "tool": "for row in rows:\n    print(label(row), len(fetch(2)))",
}
FOLD = "text = ''\nfor row in rows:\n    text = gist(text + row)\nprint(text)"
BREAK = "for row in rows:\n    print(label(row))\n    if row == 'row 20' and flaky() == 'fine':\n        break"


class Slow:
    """A model whose answer depends only on its request, and that counts how many overlap."""

    def __init__(self, seconds=0.02):
        self.prompts, self.overlapped = [], 0
        self._seconds, self._busy, self._lock = seconds, 0, threading.Lock()

    def __call__(self, request):
        with self._lock:
            self.prompts.append((request.purpose, request.prompt))
            self.overlapped += self._busy > 0
            self._busy += 1
        time.sleep(self._seconds)
        with self._lock:
            self._busy -= 1
        text = re.search(r"<input>(.*?)</input>", request.prompt, re.DOTALL)[1].strip()
        pick = zlib.crc32(text.encode())
        if text == "bad":
            return "?"
        return {"classify": "abc"[pick % 3], "extract": json.dumps({"n": pick % 1000})}.get(request.purpose, f"s{pick}")


@pytest.fixture
def trial(make_engine):
    def run(plan, *, rows=60, seconds=0.02, options=None, **chosen):
        model, mailbox = Slow(seconds), Mailbox()
        engine = make_engine(model=FunctionModel(model), tools=mailbox.tools, **chosen)
        done = engine.run(HEAD + plan, params={"rows": rows}, **{"actions": "allow", **(options or {})})
        journal = [(c.name, c.arguments, c.status, c.line, c.error) for c in done.calls]
        return done, model, (done.status, done.output, journal, mailbox.marked, mailbox.sent, mailbox.reads)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_runs_ahead_and_does_exactly_what_it_does_in_order(trial, name):
    run, model, facts = trial(LOOPS[name], rows=80, seconds=0.1)
    _, in_order, expected = trial(LOOPS[name], rows=80, seconds=0, prefetch=False)
    assert (run.error, facts) == (None, expected)
    assert model.overlapped > len(in_order.prompts) / 3
    assert run.usage.model_calls == len(model.prompts) <= 1.2 * len(in_order.prompts)


def test_with_the_cache_off_a_loop_still_runs_ahead_and_pays_for_every_row(trial):
    run, model, _ = trial("for row in rows * 2:\n    label(row)", seconds=0.05, options={"cache": False})
    assert (run.usage.model_calls, model.overlapped > 40) == (120, True)


@pytest.mark.slow
def test_a_fold_wastes_nothing(trial):
    run, model, _ = trial(FOLD)
    assert (len(model.prompts), model.overlapped, run.warnings) == (60, 0, [])


def test_waste_after_a_break_is_capped_charged_and_reported(trial):
    stop = "for row in rows:\n    if number(row) == WANTED:\n        break".replace(
        "WANTED", str(zlib.crc32(b"row 30") % 1000)
    )
    run, model, _ = trial(stop, rows=2000, seconds=0.05)
    wasted = len(model.prompts) - len(run.calls)
    assert (len(run.calls), run.usage.model_calls) == (31, len(model.prompts))
    assert 0 < wasted <= 4 + 2 * 31
    assert run.warnings[0].startswith(f"Prefetch made {wasted} model call")


def test_prefetch_never_passes_the_budget(trial):
    run, model, _ = trial(LOOPS["two calls"], max_model_calls=50)
    assert (run.error.type, len(model.prompts) <= 50) == ("LimitError", True)
    assert trial(LOOPS["two calls"], max_model_calls=120)[0].status == "succeeded"


def test_listing_actions_for_approval_runs_ahead_too(trial):
    run, model, _ = trial(LOOPS["action"], seconds=0.05, options={"actions": "ask"})
    assert (len(run.pending) > 60, len(model.prompts), model.overlapped > 20) == (True, 60, True)


def test_nothing_is_left_running(trial):
    trial(BREAK, rows=500)
    assert [t.name for t in threading.enumerate() if t.name.startswith(("planloom-scout", "planloom-prefetch"))] == []


STATEMENTS = [
    "x = label(row)",
    "x = number(f'{row}{x}')",
    "x = gist(row[:5])",
    "if x == 'a': continue",
    "if x == 'b' and row > 'row 3': break",
    "if x != 'c': mark(number(row))",
    "x = send(row)['id']",
    "x = run_sql('SELECT :x AS x', {'x': str(x)})[0]['x']",
    "store_text_artifact('t', 'T', str(x)); x = gist(get_text_artifact('t'))",
    "x = primitives_classify('Which?', [row, 'bad'], ['a', 'b', 'c'], on_error='none')[0]",
]


@pytest.mark.slow
@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(STATEMENTS), min_size=2, max_size=4))
def test_any_loop_gives_the_output_actions_and_journal_of_the_run_in_order(trial, body):
    plan = "x = ''\nfor row in rows:\n" + "".join(f"    {line}\n" for line in [*body, "print(x, label(row))"])
    ahead, in_order = trial(plan, rows=25, seconds=0.01)[2], trial(plan, rows=25, seconds=0, prefetch=False)[2]
    assert ahead == in_order
