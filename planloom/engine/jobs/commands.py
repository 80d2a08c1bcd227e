"""What each kind of job does. A task may be begun again at any point, so it first looks at what has been done.

A new run or question is found again by its key. A decision is known to have been applied by the run's own record of
it. Whatever needs a person is given back as it stands.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from planloom import Answer, Engine, Plan, Run
from planloom.engine.admission import Admission, Cancelled
from planloom.engine.options import OnEvent
from planloom.engine.settings import Actions
from planloom.errors import ConflictError
from planloom.storage.jobs import JobRow
from planloom.storage.runs import RunRow
from planloom.storage.threads import AnswerRecord

_STRICTEST_FIRST = ("deny", "ask", "allow")
_WAIT_SECONDS = 0.1


def stricter(one: Actions, other: Actions) -> Actions:
    return min(one, other, key=_STRICTEST_FIRST.index)


def options_of(engine: Engine, request: dict[str, Any]) -> dict[str, Any]:
    """A request's options as the Engine takes them. The server may have been made stricter since it was accepted."""
    options = request["options"]
    now = options["now"] and datetime.fromisoformat(options["now"])
    return {**options, "now": now, "actions": stricter(options["actions"], engine.settings.actions)}


def run_turn(row: RunRow) -> str:
    """Names a stopped run's state: it changes with each decision, and each time that the run stops again."""
    return f"{row.id} {len(row.decisions)} {row.seconds!r}"


def answer_turn(record: AnswerRecord) -> str:
    """Names the plan that a question has under review."""
    return f"{record.id} {len(record.state['attempts'])}"


@dataclass(frozen=True)
class Task:
    """`engine` calls `poll` as it works. `is_repeat` says that an earlier attempt may have done some of the job."""

    engine: Engine
    job: JobRow
    is_repeat: bool
    on_event: OnEvent
    poll: Callable[[], None]

    @property
    def request(self) -> dict[str, Any]:
        return self.job.request or {}

    @property
    def options(self) -> dict[str, Any]:
        options = options_of(self.engine, self.request)
        return {**options, "key": options["key"] or self.job.id, "on_event": self.on_event}


def _run(task: Task) -> Run:
    engine, request, options = task.engine, task.request, task.options
    if task.is_repeat and (begun := Admission(engine).keyed_run(options["key"])):
        return _carried_on(task, engine.runs.get(begun.id))
    plan = Plan(**request["plan"])
    run = engine.run(plan, params=request["params"], thread=task.job.thread, seed=request["seed"], **options)
    return _carried_on(task, run)


def _approve(task: Task) -> Run:
    calls, by = task.request["calls"], task.request["by"]
    return _decided(
        task, "approved", lambda run_id: task.engine.approve(run_id, calls=calls, by=by, on_event=task.on_event)
    )


def _resolve(task: Task) -> Run:
    given = {name: task.request[name] for name in ("happened", "result", "by")}
    verdict = "happened" if given["happened"] else "did_not_happen"
    return _decided(task, verdict, lambda run_id: task.engine.resolve(run_id, **given, on_event=task.on_event))


def _decided(task: Task, verdict: str, decide: Callable[[str], Run]) -> Run:
    row = Admission(task.engine).run_row(str(task.job.run_id))
    if not (since := row.decisions[task.request["decisions"] :]):
        return _carried_on(task, decide(row.id))
    if not (task.is_repeat and (since[0]["verdict"], since[0]["by"]) == (verdict, task.request["by"])):
        raise ConflictError(f"Someone else decided on {row.id} while this waited its turn. Look at the run again.")
    return _carried_on(task, task.engine.runs.get(row.id))


def _resume(task: Task) -> Run:
    row = Admission(task.engine).run_row(str(task.job.run_id))
    if task.is_repeat and (row.status != "failed" or run_turn(row) != task.job.turn):
        return _carried_on(task, task.engine.runs.get(row.id))
    return _carried_on(task, task.engine.resume(row.id, on_event=task.on_event))


def _carried_on(task: Task, run: Run) -> Run:
    """The run once it has ended or needs a person. Someone else may have resumed it first, and is waited for."""
    engine = task.engine
    while run.status in ("running", "interrupted"):
        try:
            task.poll()
        except Cancelled:
            engine.cancel(run.id)
            return engine.runs.get(run.id)
        if run.status == "running":
            time.sleep(_WAIT_SECONDS)
            run = engine.runs.get(run.id)
            continue
        try:
            run = engine.resume(run.id, on_event=task.on_event)
        except ConflictError:
            if (run := engine.runs.get(run.id)).status == "interrupted":
                raise
    return run


def _ask(task: Task) -> Answer | Run:
    admission, request, options = Admission(task.engine), task.request, task.options
    try:
        if task.is_repeat and (begun := admission.keyed_answer(options["key"])):
            return _answered(task, begun.id)
        return task.engine.ask(request["question"], thread=task.job.thread, review=request["review"], **options)
    except Cancelled:
        if begun := admission.keyed_answer(options["key"]):
            return task.engine.cancel(begun.id)
        raise


def _continue(task: Task) -> Answer | Run:
    admission, answer_id, source = Admission(task.engine), str(task.job.answer_id), task.request["source"]
    try:
        if task.is_repeat:
            _answered(task, answer_id)
        record = admission.answer(answer_id)
        # A review is of one plan. It never lets through a repair that was written afterwards.
        if record.status == "needs_review" and answer_turn(record) == task.request["review"]:
            return task.engine.continue_answer(answer_id, plan=source, on_event=task.on_event)
        if record.status == "needs_approval":
            return task.engine.continue_answer(answer_id, on_event=task.on_event)
        if task.request["review"] and not task.is_repeat and not record.cancel_requested:
            raise ConflictError(f"Someone else continued {answer_id} while this waited its turn. Look at it again.")
        return _answered(task, answer_id)
    except Cancelled:
        return task.engine.cancel(answer_id)


def _answered(task: Task, answer_id: str) -> Answer:
    return Admission(task.engine).take_over(answer_id, task.on_event)


def _plan(task: Task) -> Plan:
    return task.engine.plan(task.request["question"], thread=task.job.thread)


def _revise(task: Task) -> Plan:
    return task.engine.revise(task.request["source"], task.request["feedback"], thread=task.job.thread)


TASKS: dict[str, Callable[[Task], Run | Answer | Plan]] = {
    "run": _run,
    "approve": _approve,
    "resolve": _resolve,
    "resume": _resume,
    "replay": lambda task: task.engine.replay(str(task.job.run_id)),
    "ask": _ask,
    "continue": _continue,
    "plan": _plan,
    "revise": _revise,
    "plan_from": lambda task: task.engine.plan_from(str(task.job.answer_id)),
}
