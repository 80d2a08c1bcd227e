import json
import random
import statistics
from pathlib import Path

import pytest

from planloom.errors import ModelError
from planloom.models import LocalModel, encoder
from tests.support.learning import WORDS, Teacher, messages, noise, plan, topic, topics, use_word_encoder
from tests.support.mailbox import Mailbox

ROWS = messages(1000)
LEARN = "min_agreement=0.95, rows_per_request=50"
PNG = (Path(__file__).parents[2] / "docs/console.png").read_bytes()


@pytest.fixture(autouse=True)
def _encoder(request, monkeypatch):
    if "embedded_model" not in request.fixturenames:
        use_word_encoder(monkeypatch)


@pytest.fixture
def teacher():
    return Teacher()


@pytest.fixture
def engine(make_engine, teacher):
    return make_engine(model=teacher.model)


def labels_of(run):
    return json.loads(run.raise_for_status().output)


def agreement(run, rows, label):
    return sum(given == label(row) for given, row in zip(labels_of(run), rows, strict=True)) / len(rows)


def noisy(share):
    return lambda text: random.Random(text + "!").choice([*WORDS]) if noise(text) < share else topic(text)


def test_the_model_labels_some_rows_and_the_run_says_how_many_and_what_the_audit_found(engine, teacher):
    events = []
    run = engine.run(plan(ROWS), on_event=events.append)
    learning = run.calls[0].learning
    assert agreement(run, ROWS, topic) >= learning.audits[-1].agreement >= 0.95
    assert learning.asked == len(teacher.asked) == len(set(teacher.asked)) == 1000 - learning.learned < 450
    assert run.usage.model_calls < 15
    [warning] = run.warnings
    assert f"answered {learning.asked} rows" in warning and f"labelled {learning.learned}." in warning
    assert f"audit of {learning.audits[-1].rows} random rows found 0" in warning
    assert run.to_dict()["calls"][0]["learning"]["audits"][-1]["disagreed"] == 0
    done = [event.data["done"] for event in events if "done" in event.data]
    assert done == sorted(done) and done[-1] == 1000


def test_the_real_encoder_learns_too(embedded_model, engine):
    run = engine.run(plan(ROWS[:600]))
    assert agreement(run, ROWS[:600], topic) >= 0.95 and run.calls[0].learning.learned > 150


def test_neither_the_cache_nor_the_seed_nor_order_nor_packing_changes_a_label(engine, teacher):
    teacher.label = noisy(0.02)
    first, asked = engine.run(plan(ROWS), seed=1), set(teacher.asked)
    assert agreement(first, ROWS, teacher.label) < 1
    again = engine.run(plan(ROWS), seed=2)
    assert (labels_of(again), again.usage.model_calls, again.warnings) == (labels_of(first), 0, first.warnings)
    assert labels_of(engine.run(plan(ROWS[::-1], "min_agreement=0.95"), cache=False))[::-1] == labels_of(first)
    assert set(teacher.asked) == asked
    engine.run(plan(ROWS, "rows_per_request=50"))
    assert labels_of(engine.run(plan(ROWS))) == labels_of(first)


@pytest.mark.parametrize("packing", ["rows_per_request=1", "rows_per_request=50"])
def test_a_learned_label_is_never_cached_as_the_models(engine, teacher, packing):
    engine.run(plan(ROWS[:600], f"min_agreement=0.95, {packing}"))
    assert len(teacher.asked) < 600
    engine.run(plan(ROWS[:600], packing))
    assert sorted(teacher.asked) == sorted(ROWS[:600])


def test_labels_that_cannot_be_learned_are_all_the_models(engine, teacher):
    teacher.label = noisy(1)
    run = engine.run(plan(ROWS))
    assert (agreement(run, ROWS, teacher.label), sorted(teacher.asked)) == (1, sorted(ROWS))
    assert "could not learn its labels. The model answered every row (1,000), because no audit" in run.warnings[0]


@pytest.mark.parametrize(
    ("rows", "share", "reason"),
    [
        (ROWS[:499], 0.95, "too few"),
        (ROWS[:20] * 100, 0.95, "too few"),
        (ROWS, 0.999, "too few"),
        (ROWS, 1, "is 1"),
    ],
    ids=["small", "repetitive", "strict", "exact"],
)
def test_where_little_could_be_saved_the_model_does_every_row(engine, teacher, monkeypatch, rows, share, reason):
    monkeypatch.delattr(LocalModel, "encoder")
    run = engine.run(plan(rows, f"min_agreement={share}, rows_per_request=50"))
    learning = run.calls[0].learning
    assert (agreement(run, rows, topic), sorted(teacher.asked), run.warnings) == (1, sorted(set(rows)), [])
    assert (learning.asked, learning.learned, reason in learning.reason) == (len(rows), 0, True)


def test_without_an_encoder_the_model_does_every_row_and_the_run_says_why(engine, teacher, monkeypatch):
    def offline(self):
        raise ModelError("It could not be downloaded.")

    monkeypatch.setattr(LocalModel, "encoder", offline)
    assert "could not be downloaded" in engine.run(plan(ROWS)).warnings[0]
    monkeypatch.setattr(encoder, "is_installed", lambda: False)
    run = engine.run(plan(ROWS))
    assert agreement(run, ROWS, topic) == 1 and len(teacher.asked) == 1000
    assert 'needs the "local" extra' in run.warnings[0]


def test_the_embedded_model_has_nothing_to_save(make_engine):
    run = make_engine(fast_model="local").run(plan(ROWS))
    assert (run.usage.model_calls, run.calls[0].learning.learned) == (1000, 0)


@pytest.mark.parametrize("share", ["0", "95", "-0.5", "True", "float('nan')", "'0.95'"])
def test_a_wrong_share_is_refused_before_any_request(engine, teacher, share):
    assert "min_agreement" in engine.run(plan(ROWS[:3], f"min_agreement={share}")).error.message
    assert not teacher.asked


def test_every_copy_of_a_row_counts_toward_the_agreement(engine, teacher):
    odd = ROWS[:12]
    teacher.label = lambda text: next(label for label in WORDS if (label != topic(text)) == (text in odd))
    rows = ROWS + odd * 40
    run = engine.run(plan(rows), cache=False)
    learning = run.calls[0].learning
    assert agreement(run, rows, teacher.label) >= 0.95
    assert learning.asked + learning.learned == len(rows) and learning.learned
    assert len(teacher.asked) == len(set(teacher.asked))


def test_several_labels_are_learned_together(engine, teacher):
    teacher.label = lambda text: topics(text)[::-1]
    rows = [f"{one} {other}" for one, other in zip(ROWS, messages(1000, seed=1), strict=True)]
    rows += [f"hello {number}" for number in range(100)]
    run = engine.run(plan(rows, f"True, {LEARN}"))
    assert sum(sorted(got) == topics(row) for got, row in zip(labels_of(run), rows, strict=True)) >= 0.95 * len(rows)
    assert run.calls[0].learning.learned > 400


def test_one_label_is_enough(engine, teacher):
    teacher.label = lambda text: "bug"
    run = engine.run(plan(ROWS).replace(str([*WORDS]), "['bug']"))
    assert labels_of(run) == ["bug"] * 1000 and run.calls[0].learning.learned


@pytest.mark.parametrize("share", [0.01, 0.3, 1])
def test_a_row_that_the_model_fails_on_stays_failed_and_counts_against_an_audit(engine, teacher, share):
    teacher.label = lambda text: None if noise(text) < share else topic(text)
    rows = ROWS[:600]
    run = engine.run(plan(rows, f"on_error='none', {LEARN}"))
    assert agreement(run, rows, teacher.label) >= 0.95
    failed = {text for text in teacher.asked if teacher.label(text) is None}
    assert {row for row, label in zip(rows, labels_of(run), strict=True) if label is None} == failed != set()
    assert bool(run.calls[0].learning.learned) == (share < 0.05)
    if share < 0.05:
        assert engine.run(plan(rows)).error.type == "PrimitiveError"


def test_blank_rows_and_images_are_not_learned(engine, teacher):
    teacher.label = lambda text: "sales" if "attachment" in text else topic(text)
    source = plan(["", "IMAGE", *ROWS]).replace("'IMAGE'", repr(PNG))
    run = engine.run(source)
    assert labels_of(run) == [None, "sales", *map(topic, ROWS)]
    learned = {row.input for row in engine.corrections.rows(run.calls[0].id) if row.learned}
    assert learned == set(ROWS) - set(teacher.asked) != set()


def test_the_least_sure_come_first_and_a_correction_overrides_one(engine, teacher):
    teacher.label = lambda text: (topics(text) or ["bug"])[0]
    vague = [f"{word} crash about this" for word in WORDS["billing"] + WORDS["sales"]]
    call = engine.run(plan(ROWS + vague, "min_agreement=0.8, rows_per_request=50")).calls[0]
    rows = engine.corrections.rows(call.id)
    assert [row.learned for row in rows] == [True] * call.learning.learned + [False] * call.learning.asked
    places = [place for place, row in enumerate(rows) if row.learned and row.input in vague]
    assert places[0] == 0 and statistics.median(places) < call.learning.learned / 10
    engine.correct(call.id, "sales", row=rows[0].row)
    for more in (LEARN, "rows_per_request=50"):
        run = engine.run(plan(ROWS + vague, more))
        assert (labels_of(run)[rows[0].row], run.calls[0].corrected) == ("sales", [rows[0].row])


def test_corrections_teach_the_classifier_even_from_other_calls_but_only_their_owners(engine, teacher):
    teacher.label = lambda text: (topics(text) or ["bug"])[0]
    alike = [f"chargeback dispute bank {word}" for word in ("one", "two", "three", "four", "five")]
    call = engine.run(plan(alike, "")).calls[0]
    source = plan([*ROWS, "chargeback dispute bank"], "min_agreement=0.8, rows_per_request=50")
    others = labels_of(engine.as_user("other").run(source))
    for label in ("billing", "sales"):
        for row in range(len(alike)):
            engine.correct(call.id, label, row=row)
        assert labels_of(engine.run(source))[-1] == label
        assert labels_of(engine.as_user("other").run(source)) == others


def test_a_run_that_is_stopped_by_its_budget_loses_nothing(make_engine, teacher, tmp_path):
    whole = make_engine(tmp_path / "other", model=Teacher().model).run(plan(ROWS))
    stopped = make_engine(model=teacher.model, max_model_calls=3).run(plan(ROWS))
    assert (stopped.error.type, len(teacher.asked)) == ("LimitError", 150)
    run = make_engine(model=teacher.model, max_model_calls=whole.usage.model_calls - 3).run(plan(ROWS))
    assert (labels_of(run), len(teacher.asked)) == (labels_of(whole), whole.calls[0].learning.asked)


def test_an_interrupted_run_resumes_without_paying_twice(engine, teacher, monkeypatch):
    def interrupt(self, texts):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("tests.support.learning.WordEncoder.encode", interrupt)
        engine.run(plan(ROWS))
    [stopped] = engine.runs.list()
    run = engine.resume(stopped.id)
    assert agreement(run, ROWS, topic) >= 0.95 and len(teacher.asked) == run.calls[0].learning.asked


def test_approval_amendment_and_replay_keep_the_labels_and_the_audit(make_engine, teacher, monkeypatch, tmp_path):
    mailbox = Mailbox()
    engine = make_engine(model=teacher.model, tools=mailbox.tools)
    waiting = engine.run(plan(ROWS, then="print(labels, param('n', 1))\nsend('done')"), cache=False)
    learning, spent = waiting.calls[0].learning, len(teacher.asked)
    monkeypatch.delattr(LocalModel, "encoder")
    run = engine.approve(waiting.id).raise_for_status()
    amended = engine.amend(run.id, params={"n": 2})
    elsewhere = make_engine(tmp_path / "elsewhere").replay(engine.runs.export(run.id, tmp_path / "run.zip"))
    for each in (run, amended, engine.replay(run.id), elsewhere):
        assert each.calls[0].learning == learning and str(learning) in "".join(each.warnings)
    assert engine.corrections.rows(amended.calls[0].id)[0].learned and len(teacher.asked) == spent


def test_a_prefetched_call_has_its_report(make_engine, teacher):
    batches = [messages(600, seed) for seed in range(4)]
    source = f"for rows in {batches!r}:\n    primitives_classify('Which team?', rows, {[*WORDS]}, {LEARN})"
    runs = [make_engine(model=teacher.model, prefetch=on).run(source, cache=False) for on in (True, False)]
    early, plain = ([call.learning for call in run.calls] for run in runs)
    assert early == plain and all(each.learned for each in early)


def test_an_estimate_counts_the_first_round_that_is_not_cached(engine, teacher):
    before = engine.estimate(plan(ROWS))
    assert (before.model_calls, before.lower_bound, teacher.asked) == (3, True, [])
    assert before.reasons == ["Line 2 learns its labels, and may ask about any of its 1,000 rows in later rounds."]
    run = engine.run(plan(ROWS))
    after = engine.estimate(plan(ROWS))
    assert (after.model_calls, after.cache_hits, after.lower_bound) == (0, run.calls[0].learning.asked, False)
    small = engine.estimate(plan(ROWS[:100]), cache=False)
    assert (small.model_calls, small.lower_bound) == (2, False)
