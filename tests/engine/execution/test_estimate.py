import json

import pytest

from planloom import FunctionModel, UsageError, tool
from tests.support.server import serving

ROWS = 'rows = [f"ticket {n % 8}" for n in range(param("n", 10))]\n'
CLASSIFY = 'primitives_classify("Kind?", rows, ["a", "b", "c"])'
PRICES = {"m": {"input": 2.0, "output": 10.0}}


@pytest.fixture
def asked():
    return []


@pytest.fixture
def priced(make_engine, mailbox, asked):
    def reply(request):
        asked.append(request)
        return json.dumps({"label": "c"}) if request.purpose == "classify" else f"summary {len(asked)}"

    return make_engine(model=FunctionModel(reply, id="m"), prices=PRICES, tools=mailbox.tools, actions="allow")


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize(
    "body",
    [
        f"print({CLASSIFY})",
        'for row in rows:\n    send(primitives_summarize(\n        "Shorten", row))',
        f"import collections\nlabels = {CLASSIFY}\nstore_table_artifact('t', 'T', [dict(collections.Counter(labels))])",
        'texts = primitives_summarize("Shorten", inputs=rows + [e["id"] for e in fetch()])\nint(texts[0] + 1, 2, 3)',
    ],
)
def test_an_estimate_is_what_the_run_then_spends(priced, asked, mailbox, body, cache):
    estimate = priced.estimate(ROWS + body, cache=cache)
    assert (asked, mailbox.sent, priced.runs.list(), priced.artifacts.list()) == ([], [], [], [])
    usage = priced.run(ROWS + body, cache=cache).usage
    assert (estimate.model_calls, estimate.cache_hits, estimate.reasons) == (usage.model_calls, usage.cache_hits, [])
    assert estimate.input_tokens == pytest.approx(usage.input_tokens, rel=0.2)
    assert estimate.cost == pytest.approx((2 * estimate.input_tokens + 10 * estimate.output_tokens) / 1e6)


def test_cached_and_corrected_rows_are_free_for_their_owner_alone(priced):
    run = priced.run(ROWS + CLASSIFY, params={"n": 3})
    priced.correct(run.calls[0].id, "a", row=0)
    estimate = priced.estimate(ROWS + CLASSIFY, params={"n": 5})
    assert (estimate.model_calls, estimate.cache_hits, estimate.lower_bound) == (2, 2, False)
    assert priced.as_user("other").estimate(ROWS + CLASSIFY, params={"n": 5}).model_calls == 5


def test_packed_rows_count_as_their_requests(priced):
    packed = priced.estimate(ROWS + CLASSIFY.replace("])", "], rows_per_request=4)"))
    assert packed.model_calls == 2
    assert packed.input_tokens < priced.estimate(ROWS + CLASSIFY).input_tokens


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        (f'for row, label in zip(rows, {CLASSIFY}):\n    if label == "a":\n        primitives_summarize("S", row)', 8),
        (f'primitives_summarize("S", inputs=[row for row, label in zip(rows, {CLASSIFY}) if label == "c"])', 8),
        (f'primitives_summarize("S", inputs=[row for row, label in zip(rows, {CLASSIFY}) if label != "c"])', 8),
        (f'primitives_summarize("S", inputs=["all", *(r for r, x in zip(rows, {CLASSIFY}) if x == "c")])', 9),
        ('primitives_classify("Kind?", rows, list("abcdefghijklm"))\nprimitives_summarize("S", "all")', 9),
        ('for row in rows[:3]:\n    primitives_summarize("Again", primitives_summarize("S", row))', 6),
        ('if send("a")["ok"]:\n    primitives_summarize("S", "sent")', 0),
        ('while len(fetch()) < 9:\n    mark(1)\nprimitives_summarize("S", "full")', 0),
        (f"{CLASSIFY[:-1]}, on_error=7)", 0),
    ],
)
def test_what_depends_on_an_unknown_result_is_a_lower_bound(priced, asked, body, calls):
    estimate = priced.estimate(ROWS + body)
    assert (estimate.model_calls, estimate.lower_bound, asked) == (calls, True, [])
    assert estimate.reasons


def test_a_tool_is_not_called_again_for_each_further_label(make_engine, script):
    seen = []

    @tool
    def look(label: str) -> None:
        """Look a label up."""
        seen.append(label)

    plan = f'{ROWS}for label in set({CLASSIFY}):\n    look(label)\nprimitives_summarize("S", "all")'
    estimate = make_engine(model=script.model, tools=[look]).estimate(plan)
    assert (estimate.model_calls, estimate.lower_bound, seen) == (9, False, ["a", "b"])


def test_what_the_embedded_model_cannot_do_is_pointed_out(make_engine):
    [reason] = make_engine(fast_model="local").estimate('primitives_summarize("S", "all")').reasons
    assert "needs a language model" in reason


def test_a_cached_answer_settles_the_branch(priced):
    plan = ROWS + f'primitives_summarize("S", inputs=[row for row, label in zip(rows, {CLASSIFY}) if label == "c"])'
    priced.run(ROWS + CLASSIFY)
    estimate = priced.estimate(plan)
    assert (estimate.model_calls, estimate.lower_bound) == (8, False)


def test_an_unknown_price_is_not_free_and_parameters_are_checked(make_engine, script):
    engine = make_engine(model=script.model)
    assert (engine.estimate(ROWS + CLASSIFY).cost, engine.estimate("print(1)").cost) == (None, 0)
    with pytest.raises(UsageError, match="no parameter"):
        engine.estimate(ROWS, params={"m": 1})


def test_a_review_is_rehearsed_only_if_it_names_a_primitive(make_engine, script, mailbox):
    engine = make_engine(model=script.model, router=False, tools=mailbox.tools)
    script(f"<plan>{ROWS}{CLASSIFY}</plan>", "<plan>fetch()</plan>")
    costly, free = (engine.ask("Sort them", review=True) for _ in range(2))
    with serving(engine) as client:
        assert client.post(f"/v1/answers/{costly.id}/estimate").json()["estimate"]["model_calls"] == 8
        assert (client.post(f"/v1/answers/{free.id}/estimate").json(), mailbox.reads) == ({"estimate": None}, 0)
