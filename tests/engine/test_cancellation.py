"""Cancelling the task that awaits an `_async` call stops its work, and so its spending."""

import asyncio
import json
import threading
from unittest import mock

import pytest

from planloom import Engine, Experiments, FunctionModel, action, evaluate, tool
from planloom.cancellation import Token
from planloom.engine.session import LocalRunner
from tests.support.waiting import until

BROKEN = "<plan>\nno_such_function()\n</plan>"
ENDLESS = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL FROM r) SELECT count(*) FROM r, artifacts.t"


class Held:
    """Counts the calls that reach it, and keeps each waiting until `release`."""

    def __init__(self):
        self.calls, self.release = [], threading.Event()

    def __call__(self, value):
        self.calls.append(value)
        self.release.wait()


@pytest.fixture
def held():
    held = Held()
    yield held
    held.release.set()


def cancel_when(condition, call, then=lambda: None):
    """Cancels the call once the condition holds, and returns when its thread has ended."""
    before = set(threading.enumerate())

    async def main():
        task = asyncio.create_task(call)
        await asyncio.to_thread(until, condition)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    then()
    until(lambda: not any(each.name == "planloom-call" for each in set(threading.enumerate()) - before))


@pytest.mark.parametrize(
    "name", ["ask_async", "plan_async", "revise_async", "plan_from_async", "continue_answer_async"]
)
def test_the_planner_makes_no_further_model_call(make_engine, held, name):
    replies = []
    model = FunctionModel(lambda request: replies.pop(0) if replies else held(request) or BROKEN)
    engine = make_engine(model=model, router=False)
    first = "Which?"
    if name == "plan_from_async":
        replies += ["<plan>\nprint(1)\n</plan>", "<plan>\nprint(2)\n</plan>", "<answer>Done.</answer>"]
        first = engine.ask(first)
    elif name == "continue_answer_async":
        replies += ["<plan>\nprint(1)\n</plan>"]
        first = engine.ask(first, review=True).id
    elif name == "revise_async":
        first = '"""Print one."""\nprint(2)'
    cancel_when(lambda: held.calls, getattr(engine, name)(first), then=held.release.set)
    assert len(held.calls) == 1
    if name in ("ask_async", "continue_answer_async"):
        [answer] = engine.threads.list()[0].answers
        assert (answer.status, "cancelled" in answer.text) == ("failed", True)


def test_run_many_starts_no_further_run(make_engine, held):
    @tool
    def wait() -> None:
        held(None)

    engine = make_engine(tools=[wait])
    cancel_when(lambda: len(held.calls) == LocalRunner.slots, engine.run_many_async("wait()", [{}] * 40))
    assert [run.status for run in engine.runs.list()] == ["cancelled"] * LocalRunner.slots


def test_run_many_leaves_no_run_waiting_for_an_approval_that_nobody_was_told_of(make_engine, held):
    @tool
    def wait() -> None:
        held(None)

    @action
    def send() -> None: ...

    engine = make_engine(tools=[wait, send])
    batch = engine.run_many_async("wait() if param('waits', False) else send()", [{}, {"waits": True}])
    cancel_when(lambda: held.calls and engine.runs.list(status="needs_approval"), batch)
    assert [run.status for run in engine.runs.list()] == ["cancelled", "cancelled"]


def test_a_batch_of_rows_sends_no_more_than_was_in_flight(make_engine, held):
    engine = make_engine(fast_model=FunctionModel(lambda request: held(request) or "a"), concurrency=2)
    cancel_when(lambda: held.calls, engine.run_async('primitives_classify("Which?", list(range(99)), ["a", "b"])'))
    held.release.set()
    engine.close()
    assert (engine.runs.list()[0].status, len(held.calls) <= 2) == ("cancelled", True)


def test_an_approval_finishes_the_action_that_has_begun_and_makes_no_other(make_engine, held):
    @action
    def send(name: str) -> None:
        held(name)

    engine = make_engine(tools=[send])
    run = engine.as_user("ada").run('send("a")\nsend("b")')
    cancel_when(lambda: held.calls, engine.as_user("ada").approve_async(run.id), then=held.release.set)
    run = engine.as_user("ada").runs.get(run.id)
    assert (run.status, [call.status for call in run.calls]) == ("cancelled", ["succeeded", "rejected"])
    assert engine.as_user("ada").replay(run.id).status == "cancelled"


def test_an_endless_query_stops(engine):
    engine.artifacts.put("t", [{"a": 1}])
    before = set(threading.enumerate())
    is_querying = lambda: any(each.name == "planloom-query" for each in set(threading.enumerate()) - before)  # noqa: E731
    cancel_when(is_querying, engine.sql_async(ENDLESS))
    until(lambda: not is_querying())
    assert engine.sql("SELECT a FROM artifacts.t") == [{"a": 1}]


def test_what_a_tool_or_a_callback_does_is_no_part_of_the_run_that_is_cancelled(make_engine, tmp_path):
    other, statuses = Engine(tmp_path / "other"), []

    @action
    def audit() -> None:
        engine.cancel(engine.runs.list()[0].id)
        statuses.append(other.run("print(1)").status)

    def on_event(event):
        if event.type == "run_finished":
            statuses.append(other.run("print(2)").status)

    engine = make_engine(tools=[audit], actions="allow")
    with other:
        assert engine.run("audit()", on_event=on_event).status == "cancelled"
    assert statuses == ["succeeded", "succeeded"]


@pytest.mark.parametrize(("name", "last_event"), [("run_async", "run_finished"), ("ask_async", "answer_finished")])
def test_work_that_pauses_just_before_it_is_cancelled_is_not_left_waiting(make_engine, held, name, last_event):
    @action
    def send() -> None: ...

    engine = make_engine(tools=[send], model=FunctionModel(lambda request: "<plan>\nsend()\n</plan>"), router=False)
    call = getattr(engine, name)("send()", on_event=lambda event: event.type == last_event and held(event))
    cancel_when(lambda: held.calls, call, then=held.release.set)
    assert [run.status for run in engine.runs.list()] == ["cancelled"]


def test_a_model_that_runs_a_plan_of_its_own_gives_its_whole_answer_to_the_cache(make_engine, held, tmp_path):
    def reply(request):
        held(request)
        outputs.append(inner.run("print('whole')").output)
        return outputs[-1]

    inner, outputs, plan = make_engine(tmp_path / "inner"), [], 'print(primitives_summarize("Shortly.", "text"))'
    engine = make_engine(fast_model=FunctionModel(reply, id="m"))
    cancel_when(lambda: held.calls, engine.run_async(plan))
    held.release.set()
    assert (until(lambda: outputs), engine.run(plan).output.strip()) == (["whole\n"], "whole")


def test_a_scorer_that_runs_a_plan_is_not_cut_short_when_its_eval_is_interrupted(engine, held, tmp_path):
    def judge(case, outcome):
        if case.id == "first":
            return bool(until(lambda: held.calls))
        held(case)
        return engine.run("print('good')").output == "good\n"

    def interrupt(event):
        if event.type == "case_finished":
            raise KeyboardInterrupt

    def release_once_cancelled(token, cause=None):
        cancel(token, cause)
        held.release.set()

    (tmp_path / "p.py").write_text("print(42)")
    cases = [{"id": name, "plan": "p.py", "expect": {"value": 42}} for name in ("first", "second")]
    (suite := tmp_path / "suite.jsonl").write_text("\n".join(map(json.dumps, cases)))
    cancel = Token.cancel
    with mock.patch.object(Token, "cancel", release_once_cancelled), pytest.raises(KeyboardInterrupt):
        evaluate(suite, engine=engine, name="x", scorers=[judge], on_event=interrupt)
    assert [case.passed for case in Experiments(engine).get("x").cases] == [True, True]
