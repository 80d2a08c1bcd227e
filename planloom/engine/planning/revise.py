"""New plans from old ones: a revision that a person asks for, and a conversation's work as one plan.

Nothing here runs a plan. The plans to be rewritten reach the model whole or not at all, because it would make up
whatever was cut. What comes back has passed the check.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

from planloom import cancellation
from planloom.engine.execution.functions import environment_of
from planloom.engine.execution.history import RunHistory
from planloom.engine.options import Options
from planloom.engine.planning.answers import answer_of, text_of
from planloom.engine.planning.brief import CEILING, Situation, build_request
from planloom.engine.planning.progress import Progress
from planloom.engine.planning.reply import Unusable, read_reply
from planloom.engine.planning.templates import render
from planloom.engine.plans.check import check
from planloom.engine.plans.defaults import with_defaults
from planloom.engine.plans.params import resolve_params
from planloom.engine.plans.plan import Plan, artifact_reads
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import ClarificationNeeded, ConflictError, ModelError, NotFoundError, UsageError
from planloom.models import Request, context_window
from planloom.models.protocol import TOO_LONG, declined
from planloom.storage.threads import WAITING, AnswerRow
from planloom.text_budget import clip, leading
from planloom.values import to_json

MAX_TRIES = 4
_PROBLEMS_ROOM = 2_000
# What a request needs besides its system part and its task: the problems of a try, the notes and the catalog.
_BRIEF_ROOM = 7_000


@dataclass(frozen=True)
class _Rewrite:
    """`objections` gives what is wrong with a plan, beyond the check. `fix` is for a task that is too long."""

    task: str
    thread: str | None
    objections: Callable[[Plan], list[str]]
    fix: str


@dataclass(frozen=True)
class _Turn:
    """A plan that ran. `question` is empty if it had none, or shares that of the turn before."""

    clarifications: list[tuple[str, str]]
    question: str
    source: str
    params: str


def revise(session: Session, plan: Plan, feedback: str | None, *, thread: str | None) -> Plan:
    """The smallest change that fits the feedback or, with none, that makes the code do what the prose says."""
    wanted = feedback_of(plan, feedback)
    task = render("revise.jinja", source=plan.source.rstrip(), feedback=wanted)
    fix = "Edit the code by hand, move any data out of it and into a source, or split it into smaller plans."
    return _rewrite(
        session, _Rewrite(task, thread, lambda revised: [] if wanted else _altered_prose(plan, revised), fix)
    )


def feedback_of(plan: Plan, feedback: str | None) -> str:
    if feedback is not None and not isinstance(feedback, str):
        raise UsageError(f"Feedback is text, not {type(feedback).__name__}.")
    wanted = (feedback or "").strip()
    if not (wanted or plan.goal or plan.steps):
        raise UsageError("The plan has no docstring or `# %%` step for its code to follow. Add one, or give feedback.")
    return wanted


def plan_from(session: Session, answer_id: str) -> Plan:
    """One plan that does the answer's whole job from the sources, and so can be saved."""
    record = session.repos.answers.get(answer_id)
    own = runs_to_plan_from(session, record)
    chain, rebuilt = _with_makers(session, own)
    only = Plan(own[0].plan.source)
    if record.state.get("amends"):  # The choices that a person switched to become its defaults.
        only = Plan(with_defaults(only.source, own[0].params))
    if (
        len(chain) == 1
        and _used_defaults(only, own[0])
        and not (_thread_reads(session, only, rebuilt) or check(environment_of(session), only))
    ):
        return only
    task = render("plan_from.jinja", turns=_turns(session, record, chain))
    fix = "Ask for the whole job in one question, in a new thread, and make the plan from that answer."
    return _rewrite(session, _Rewrite(task, None, lambda plan: _thread_reads(session, plan, rebuilt), fix))


def runs_to_plan_from(session: Session, record: AnswerRow) -> list[Run]:
    own = [run for run in answer_of(session, record).runs if run.status == "succeeded"]
    if not own:
        raise UsageError(
            f"{record.id} has no plan that ran successfully, so there is nothing to make a plan from. "
            "Use an answer that has one, or have a plan written for its question."
        )
    if record.status in WAITING:
        raise ConflictError(f"{record.id} has status {record.status}, so its job is not done. Continue it first.")
    return own


def _rewrite(session: Session, rewrite: _Rewrite) -> Plan:
    """Asks until a plan has no problems, and tells the model what was wrong with each try."""
    model, meter = session.services.models.planner(), session.meter()
    # Two characters a token leaves a part of the window for the reply, which is as long as the plan.
    ceiling = min(CEILING, 2 * (context_window(model) or CEILING))
    draft, problems = "", ""
    for tries_left in range(MAX_TRIES, 0, -1):
        cancellation.check()
        request = _request(session, rewrite, draft, problems, tries_left, ceiling)
        reply = session.services.dispatcher.complete(model, request, meter)
        if reply.stop_reason == "refusal":
            raise ModelError(declined(model, reply))
        move = read_reply(reply)
        if reply.stop_reason == TOO_LONG:
            ceiling = len(request.system) + len(request.prompt) // 2
            draft, problems = "", "The request was longer than the model's context window."
        elif isinstance(move, Unusable):
            draft, problems = "", f"The reply {move.reason}."
        elif move.kind == "clarify":
            raise ClarificationNeeded(move.text)
        elif move.kind == "give_up":
            raise ModelError(f"No plan was written. {move.text}")
        elif move.kind != "plan":
            draft, problems = "", f"The reply used <{move.kind}>, and a plan is what is wanted."
        else:
            plan = Plan(move.text)
            found = [*rewrite.objections(plan), *map(str, check(environment_of(session), plan, thread=rewrite.thread))]
            if not found:
                return plan
            draft = plan.source.rstrip()
            problems = leading([clip(each, _PROBLEMS_ROOM // 3) for each in found], _PROBLEMS_ROOM, "problems")
    raise ModelError(
        f'Model "{model.id}" wrote no usable plan in {MAX_TRIES} tries. Try again, or set model to a stronger one. '
        f"What was wrong with the last:\n{problems}"
    )


def _request(session: Session, rewrite: _Rewrite, draft: str, problems: str, tries_left: int, ceiling: int) -> Request:
    """The planner's own request, with the task as its question. A failed try is shown only if all of it fits."""
    progress = Progress.new(Options.of({}, session.settings))
    situation = Situation("plan", "", rewrite.thread, None, progress, tries_left)

    def showing(shown: str) -> Request:
        question = render("rewrite.jinja", task=rewrite.task, problems=problems, draft=shown)
        return build_request(session, replace(situation, question=question), ceiling)

    request = showing("")
    needed = len(request.system) + len(rewrite.task) + _BRIEF_ROOM
    if needed > CEILING:
        raise UsageError(
            f"This is too much code to rewrite: the request would have {needed:,} characters, "
            f"and the most is {CEILING:,}. {rewrite.fix}"
        )
    return showing(draft) if draft and needed + len(draft) <= ceiling else request


def _altered_prose(original: Plan, revised: Plan) -> list[str]:
    found = []
    if original.goal and revised.goal.split() != original.goal.split():
        found.append("The docstring was altered. It is the user's own: restore it word for word.")
    if original.steps and revised.steps != original.steps:
        found.append(
            "The `# %%` lines were altered. They are the user's own: restore them word for word, and add none."
        )
    return found


def _used_defaults(plan: Plan, run: Run) -> bool:
    """A saved plan may have answered with other values, and then its source alone does another job."""
    declared = plan.params
    return not any(each.required for each in declared.values()) and run.params == resolve_params(declared, None)


def _thread_reads(session: Session, plan: Plan, rebuilt: set[str]) -> list[str]:
    """A workspace's artifact may be read, unless it only shares its name with one that is to be rebuilt."""
    readable = {artifact.identifier for artifact in session.artifacts.list()} - rebuilt
    return [
        f'line {line}: "{identifier}" is read and not stored first, and a saved plan has no thread to read it from. '
        "Compute it from the sources."
        for identifier, line in artifact_reads(plan).items()
        if identifier not in readable
    ]


def _with_makers(session: Session, own: list[Run]) -> tuple[list[Run], set[str]]:
    """These runs and all that made a thread's artifacts for them, oldest first; and the names of those artifacts.

    Journals tell which version was read, even of a name that the plan computed or that has been stored again since.
    """
    chain, waiting = {run.id: run for run in own}, [run.id for run in own]
    kept = {(artifact.identifier, artifact.digest) for artifact in session.artifacts.list()}
    rebuilt: set[str] = set()
    while waiting:
        every_read = RunHistory(session.repos).artifacts_read(waiting.pop(), status="succeeded")
        reads = {read["id"]: read for read in every_read if read.get("thread")}
        for version_id, read in reads.items():
            name = read["artifact"]
            if maker := _maker(session, version_id):
                rebuilt.add(name)
                if maker.id not in chain:
                    chain[maker.id] = maker
                    waiting.append(maker.id)
            elif (name, read["digest"]) not in kept:
                raise UsageError(
                    f'The answer rests on the artifact "{name}", and the plan that made it is not known: it was '
                    "imported, or it or its run has been deleted. Ask for the whole job again, from the sources or, "
                    f"if it is meant to stay fixed, keep it: planloom artifacts keep {name} --thread {read['thread']}"
                )
    return sorted(chain.values(), key=lambda run: run.created), rebuilt


def _maker(session: Session, version_id: str) -> Run | None:
    rows = session.repos.artifacts.find(id=version_id)
    try:
        return RunHistory(session.repos).summary(rows[0].run_id) if rows and rows[0].run_id else None
    except NotFoundError:
        return None


def _turns(session: Session, record: AnswerRow, chain: list[Run]) -> list[_Turn]:
    history = session.repos.answers.latest(record.thread)
    untold = {each.id: age for age, each in enumerate(history)}
    turns = []
    for run in chain:
        turn = _Turn([], "", run.plan.source.rstrip(), to_json(run.params) if run.params else "")
        if (age := untold.pop(run._answer_id or "", None)) is not None:
            # A reply such as "The first" means nothing without the question that was asked back.
            before = list(takewhile(lambda each: each.status == "needs_clarification", history[age + 1 :]))
            exchanges = [(each.question, to_json(text_of(each))) for each in reversed(before)]
            turn = replace(turn, clarifications=exchanges, question=history[age].question)
        turns.append(turn)
    return turns
