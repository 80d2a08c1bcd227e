"""The planner: asks the model for its next move until it gives one that the engine can act on.

Routing, unusable replies, plans that fail the check, and exploring are all dealt with here, each within its limit.
Running the plan that comes out, and keeping the question's record, are the loop's job.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from planloom import cancellation
from planloom.artifacts import Artifact
from planloom.engine.execution import runner
from planloom.engine.execution.functions import environment_of
from planloom.engine.options import OnEvent, Options, emit
from planloom.engine.planning.brief import CEILING, MAX_QUESTION, Situation, build_request, build_route_request
from planloom.engine.planning.descriptions import outcome
from planloom.engine.planning.progress import Attempt, Citation, Finding, Progress
from planloom.engine.planning.reply import Move, Unusable, cited_artifacts, read_reply
from planloom.engine.planning.route import Route, read_route
from planloom.engine.plans.check import check
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Event, Run
from planloom.engine.session import Session
from planloom.errors import ClarificationNeeded, LimitError, ModelError, NotFoundError, UsageError
from planloom.models import Meter, Model, RequestRejected, context_window
from planloom.models.protocol import TOO_LONG, declined
from planloom.text_budget import clip

MAX_PLANS = 6
MAX_EXPLORATIONS = 3
MAX_PROBES = 4
MAX_UNUSABLE = 3
# Code and data take about three characters a token, and a quarter of the window is kept for the reply.
_CHARACTERS_PER_TOKEN = 2.25


class Planner:
    """Works on one question, and records in `progress` what it tries. Its spending counts in `meter`.

    With no `answer_id` nothing will be run, so only a plan or a clarification will do. `runs` are those of its
    attempts, which the caller keeps up to date.
    """

    def __init__(
        self,
        session: Session,
        question: str,
        progress: Progress,
        meter: Meter,
        runs: Mapping[str, Run],
        *,
        thread: str | None,
        answer_id: str | None = None,
        on_event: OnEvent | None = None,
    ) -> None:
        self._session, self._progress, self._meter = session, progress, meter
        self._thread, self._on_event = thread, on_event
        self._findings: dict[str, Artifact] = {}
        task = "answer" if answer_id else "plan"
        self._situation = Situation(
            task, question, thread, answer_id, progress, MAX_PLANS, runs, findings=self._findings
        )

    def route(self) -> Move | None:
        """The final move, if the fast model has it. A saved plan that it picks joins `progress.attempts`."""
        progress = self._progress
        if progress.involved is not None or progress.attempts or progress.findings:
            return None
        is_on = self._session.settings.router and not self._session.services.models.fast_is_embedded
        route = self._ask_route() if is_on else Route()
        progress.involved = route.involved
        if route.saved:
            progress.attempts.append(route.saved)
            self.announce(route.saved)
        return route.conclusion

    def next_move(self) -> Move:
        """A plan that has passed the check and is the last of `progress.attempts`, or the final move."""
        progress, model = self._progress, self._session.services.models.planner()
        while True:
            plans_left = MAX_PLANS - sum(not attempt.edited for attempt in progress.attempts)
            explorations_left = MAX_EXPLORATIONS - len(progress.findings) if plans_left else 0
            move = self._ask(
                model, replace(self._situation, plans_left=plans_left, explorations_left=explorations_left)
            )
            if move.kind == "explore":
                progress.findings.append(self._explore(move.text))
            elif move.kind != "plan":
                return move
            elif not plans_left:
                return Move("give_up", f"No answer was reached in {MAX_PLANS} plans.{self.tried()}")
            else:
                progress.attempts.append(self._checked(move.text))
                self.announce(progress.attempts[-1])
                if progress.attempts[-1].is_ready:
                    return move

    def tried(self) -> str:
        """What has been tried, to follow the reason for giving up."""
        attempts, runs = self._progress.attempts, self._situation.runs
        lines = [f"\n{number}. {outcome(each, runs.get(each.run or ''))}" for number, each in enumerate(attempts, 1)]
        return f" What was tried:{''.join(lines)}" if lines else ""

    def announce(self, attempt: Attempt) -> None:
        plan = Plan(attempt.source)
        self._emit("plan_written", source=plan.source, goal=plan.goal, steps=plan.steps, problems=attempt.problems[:])

    def citations(self, text: str) -> tuple[list[Citation], list[str]]:
        """The artifacts that an answer points at, and the identifiers that name none."""
        found, missing = [], []
        for identifier in cited_artifacts(text):
            try:
                artifact = self._session.artifacts.get(identifier, thread=self._thread)
                found.append(Citation(identifier, artifact.version, artifact.thread))
            except (NotFoundError, UsageError):
                missing.append(identifier)
        return found, missing

    def _ask_route(self) -> Route:
        session, model = self._session, self._session.services.models.fast
        cancellation.check()
        request = build_route_request(session, self._situation, _ceiling(model))
        self._emit("model_started", purpose=request.purpose)
        try:
            reply = session.services.dispatcher.complete(model, request, self._meter)
        except LimitError:
            raise
        except Exception:  # The model may be anyone's code, and the planner can do without it.
            reply = None
        cancellation.check()  # A cancellation that was caught above is raised again here.
        return read_route(session, reply, self._thread) if reply else Route()

    def _ask(self, model: Model, situation: Situation) -> Move:
        """One usable move. The model is told what was wrong with each reply that is not."""
        ceiling = _ceiling(model)
        for _ in range(MAX_UNUSABLE):
            cancellation.check()
            request = build_request(self._session, situation, ceiling)
            self._emit("model_started", purpose=request.purpose)
            try:
                reply = self._session.services.dispatcher.complete(model, request, self._meter)
            except RequestRejected as rejection:
                if rejection.may_be_general:
                    raise RequestRejected(f"{rejection} {rejection.FIX}") from None
                raise
            cancellation.check()
            if reply.stop_reason == "refusal":
                return Move("give_up", declined(model, reply))
            if reply.stop_reason == TOO_LONG:
                ceiling = len(request.system) + len(request.prompt) // 2
                fault = "could not be written, as the request is longer than the model's context window"
                continue
            move = read_reply(reply)
            fault = move.reason if isinstance(move, Unusable) else self._objection(move, situation)
            if isinstance(move, Move) and not fault:
                return move
            situation = replace(situation, fault=clip(fault, 300))
        text = f'Model "{model.id}" gave no usable reply in {MAX_UNUSABLE} tries: the last one {fault}.'
        return Move("give_up", f"{text} Ask again, or set model to a stronger one.{self.tried()}")

    def _objection(self, move: Move, situation: Situation) -> str:
        """Why a well-formed reply won't do here, completing "The reply ..."; or nothing."""
        if situation.task == "explore":
            return "used a tag other than <plan> or <answer>" if move.kind in ("explore", "clarify") else ""
        if move.kind == "explore" and not situation.explorations_left:
            return "asked to explore, and no exploration is left"
        if move.kind == "answer" and situation.task == "plan":
            return "was an answer, and a plan is what is wanted"
        # Once only: an answer that is otherwise good is worth having, with a warning.
        if move.kind == "answer" and not situation.fault and (missing := self.citations(move.text)[1]):
            return f"pointed at artifacts that don't exist: {', '.join(missing)}"
        return ""

    def _checked(self, source: str) -> Attempt:
        plan = Plan(source)
        problems = [str(problem) for problem in check(environment_of(self._session), plan, thread=self._thread)]
        if self._situation.task == "answer":
            problems += _without_defaults(plan)
        return Attempt(source, problems)

    def _explore(self, goal: str) -> Finding:
        """The fast model's own short loop of probes, which can't act. Only its report and artifacts are kept."""
        session = self._session
        model = (
            session.services.models.planner()
            if session.services.models.fast_is_embedded
            else session.services.models.fast
        )
        options = replace(self._progress.run_options(self._on_event), actions="deny")
        probing = replace(
            Progress.new(options), involved=self._progress.involved, instructions=self._progress.instructions
        )
        probes: dict[str, Run] = {}
        situation = replace(self._situation, task="explore", progress=probing, runs=probes, goal=clip(goal, 2_000))
        made: dict[str, Artifact] = {}
        report = f"The explorer used its {MAX_PROBES} probes and wrote no report."
        for probes_left in range(MAX_PROBES, -1, -1):
            try:
                move = self._ask(model, replace(situation, plans_left=probes_left))
            except RequestRejected as error:
                move = Move("give_up", str(error))
            if move.kind != "plan":
                report = move.text if move.kind == "answer" else f"Exploring failed. {move.text}"
                break
            if not probes_left:
                break
            plan = Plan(move.text)
            if problems := [
                *map(str, check(environment_of(session), plan, thread=self._thread)),
                *_without_defaults(plan),
            ]:
                probing.attempts.append(Attempt(plan.source, problems))
                continue
            run = runner.start(session, plan, options, thread=self._thread, meter=self._meter, probe=True)
            probes[run.id] = run
            probing.attempts.append(Attempt(plan.source, run=run.id))
            if run.status == "succeeded":
                made |= run.artifacts
        self._findings |= made
        return Finding(goal, report, list(made))

    def _emit(self, kind: str, **data: Any) -> None:
        if self._situation.answer_id:
            emit(self._on_event, Event(kind, self._situation.answer_id, data=data))


def write_plan(session: Session, question: str, *, thread: str | None) -> Plan:
    """A plan that passes the check, written and not run."""
    progress = Progress.new(Options.of({}, session.settings))
    move = Planner(session, question, progress, session.meter(), {}, thread=thread).next_move()
    if move.kind == "clarify":
        raise ClarificationNeeded(move.text)
    if move.kind != "plan":
        raise ModelError(f"No plan was written. {move.text}")
    return Plan(move.text)


def require_question(question: str) -> None:
    if not isinstance(question, str) or not question.strip():
        raise UsageError("A question is text, and not empty.")
    if len(question) > MAX_QUESTION:
        raise UsageError(
            f"The question has {len(question):,} characters, and the most is {MAX_QUESTION:,}. "
            "Put its data in a source or an artifact, and name that in the question."
        )


def _ceiling(model: Model) -> int:
    window = context_window(model)
    return min(CEILING, int(window * _CHARACTERS_PER_TOKEN)) if window else CEILING


def _without_defaults(plan: Plan) -> list[str]:
    """Nobody is there to give a value to a parameter of a plan that the planner runs."""
    return [f'The parameter "{name}" needs a default.' for name, param in plan.params.items() if param.required]
