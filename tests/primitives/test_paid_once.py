"""An answer is paid for once, and a run that must stop spends nothing more."""

import math
import subprocess
import sys
import threading

import pytest

from planloom.cancellation import Token
from planloom.errors import ModelError, StorageError
from planloom.models import Dispatcher, FunctionModel, LocalModel, Meter
from planloom.primitives import PRIMITIVES, PrimitiveCall, PrimitiveContext, runner
from planloom.storage.backends.sqlite import Sqlite
from planloom.storage.cache import Cache
from planloom.storage.database import Database


def classify(rows="['x', 'y']", instructions="Sort", categories="['a', 'b']", more=""):
    return f"primitives_classify({instructions!r}, {rows}, {categories}{more})"


def test_a_later_run_pays_only_for_new_rows(evaluate):
    evaluate(classify(), "a", id="m")
    trial = evaluate(classify("['y', 'new', 'x']", more=", on_error='none'"), "b", id="m")
    assert trial.value == ["a", "b", "a"]
    assert (trial.run.usage.model_calls, trial.run.usage.cache_hits) == (1, 2)


@pytest.mark.parametrize(
    ("expression", "model"),
    [
        (classify(), "another"),
        (classify(instructions="Sort!"), "m"),
        (classify(categories="['a', 'b', 'c']"), "m"),
        (classify(categories="{'a': 'First', 'b': ''}"), "m"),
        (classify(more=", True"), "m"),
        (classify(more=", examples={'a': ['z']}"), "m"),
    ],
)
def test_another_model_or_argument_is_another_question(evaluate, expression, model):
    evaluate(classify(), "a", id="m")
    assert len(evaluate(expression, "a", id=model).requests) == 2


def test_a_failing_call_keeps_its_good_rows_and_not_its_failures(evaluate):
    assert evaluate(classify(), lambda request: "junk" if "\nx\n" in request.prompt else "a", id="m").error
    trial = evaluate(classify(), "b", id="m")
    assert (trial.value, len(trial.requests)) == (["b", "a"], 1)


def test_a_model_with_no_id_is_paid_once_in_each_run(evaluate):
    twice = f"[{classify('[1, 1, 2]')}, {classify('[2, 3]')}]"
    assert [len(evaluate(twice, "a").requests) for _ in range(2)] == [3, 3]


def test_without_the_cache_nothing_is_read_or_written(evaluate):
    evaluate(classify("['x']"), "a", id="m")
    assert evaluate(classify("['x', 'y', 'y']"), "b", id="m", cache=False).run.usage.model_calls == 3
    assert evaluate(classify(), "a", id="m").value == ["a", "a"]


def test_a_call_beyond_the_budget_is_refused_before_spending_and_cache_hits_are_free(evaluate):
    refused = evaluate(classify("list(range(10))"), "a", id="m", max_model_calls=9)
    assert "needs 10 more model calls" in refused.run.error.message
    assert refused.requests == []
    evaluate(classify("[0]"), "a", id="m")
    assert evaluate(classify("list(range(10))"), "a", id="m", max_model_calls=9).value == ["a"] * 10


def test_a_bad_key_ends_the_run_at_once_even_with_on_error_none(evaluate):
    def locked_out(request):
        raise ModelError("The key was refused.")

    trial = evaluate(classify("list(range(1000))", more=", on_error='none'"), locked_out, concurrency=4)
    assert "The key was refused" in trial.run.error.message
    assert len(trial.requests) <= 16


def test_rows_are_in_flight_together(evaluate):
    together = threading.Barrier(8, timeout=30)
    assert evaluate(classify("list(range(16))"), lambda request: together.wait() * 0 or "a", concurrency=8).value


KILLED_HALF_WAY = """
import itertools, os, sys
from planloom import Engine, FunctionModel

count = itertools.count(1)
def answer(request):
    if next(count) == 100:
        os._exit(9)
    return "a"

Engine(sys.argv[1], model=FunctionModel(answer, id="m"), concurrency=4).run(sys.argv[2])
"""


@pytest.mark.slow
def test_a_killed_run_loses_only_what_was_in_flight(evaluate, tmp_path):
    plan = classify("list(range(200))")
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, tmp_path / "workspace", plan]).returncode == 9
    assert len(evaluate(plan, "a", id="m").requests) <= 100 + 4


@pytest.fixture
def database(tmp_path):
    yield (database := Database(Sqlite(tmp_path / "state.sqlite")))
    database.close()


@pytest.fixture
def dispatcher():
    yield (dispatcher := Dispatcher(2))
    dispatcher.close()


class Primitives(runner.Primitives):
    """Takes a plan's arguments, with no engine."""

    def classify(self, context, instructions, rows, categories):
        arguments = {"instructions": instructions, "inputs_to_classify": rows, "categories": categories}
        return self._call("classify", context, **arguments)

    def summarize(self, context, instructions, text, **options):
        return self._call("summarize", context, instructions=instructions, input=text, **options)

    def _call(self, name, context, **arguments):
        primitive = next(each for each in PRIMITIVES if each.name == name)
        call = PrimitiveCall(primitive, primitive.function, arguments)
        return self.answer(context, call, call.question())


def context(progress=lambda done, total: None):
    return PrimitiveContext(Meter(), math.inf, pytest.fail, progress)


def test_answers_are_per_owner(database):
    Cache(database, "ada").put({"key": ["a"]})
    assert (Cache(database, "ada").get(["key"]), Cache(database, "bob").get(["key"])) == ({"key": ["a"]}, {})


def test_an_abandoned_call_sends_nothing_more_and_keeps_what_was_in_flight(database, dispatcher):
    class Stop(BaseException): ...

    sent, release = [], threading.Event()

    def slow(request):
        sent.append(request)
        release.wait(30)
        return "a"

    def poll():
        if len(sent) == 2:
            raise Stop

    primitives = Primitives(FunctionModel(slow, id="m"), dispatcher, Cache(database, "ada"))
    with pytest.raises(Stop), Token(poll):
        primitives.classify(context(), "Sort", list(range(50)), ["a"])
    release.set()
    # Both threads are free for these only when they have stored their first replies.
    together = threading.Barrier(2, timeout=30)
    other = FunctionModel(lambda request: together.wait() * 0 or "a")
    Primitives(other, dispatcher, None).classify(context(), "Sort", [1, 2], ["a"])
    assert primitives.classify(context(), "Sort", [0, 1], ["a"]) == ["a", "a"]
    assert len(sent) == 2


def test_a_call_joins_rows_that_are_already_in_flight(database, dispatcher):
    sent, started, joined = [], threading.Event(), threading.Event()

    def slow(request):
        sent.append(request)
        started.set()
        joined.wait(30)
        return "a"

    primitives = Primitives(FunctionModel(slow, id="m"), dispatcher, Cache(database, "ada"))
    early = threading.Thread(target=primitives.classify, args=(context(), "Sort", ["x"], ["a"]))
    early.start()
    started.wait(30)
    with Token(joined.set):
        assert primitives.classify(context(), "Sort", ["x"], ["a"]) == ["a"]
    early.join()
    assert len(sent) == 1


def test_an_answer_that_cannot_be_stored_ends_the_call(database, dispatcher):
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TRIGGER full BEFORE INSERT ON cache BEGIN SELECT RAISE(FAIL, 'full'); END")
    primitives = Primitives(FunctionModel(lambda request: "a", id="m"), dispatcher, Cache(database, "ada"))
    with pytest.raises(StorageError):
        primitives.classify(context(), "Sort", list(range(20)), ["a"])


class ByLength(LocalModel):
    def classify(self, texts, categories, **_):
        return [list(categories)[len(text) > 1] for text in texts]


def test_the_embedded_model_classifies_in_chunks_and_its_answers_are_kept(database, dispatcher):
    primitives, reports = Primitives(ByLength(), dispatcher, Cache(database, "ada")), []
    first, second = context(progress=lambda *report: reports.append(report)), context()
    for each in (first, second):
        assert primitives.classify(each, "", list(range(200)), ["short", "long"]) == ["short"] * 10 + ["long"] * 190
    assert (first.meter.usage.model_calls, second.meter.usage.cache_hits) == (200, 200)
    assert (reports[0], reports[-1]) == ((0, 200), (200, 200))
    with pytest.raises(ModelError, match="only classifies"):
        primitives.summarize(context(), "", "text", on_error="none")
