"""All that `interfaces` and `evals` may use of the engine, besides its public calls. import-linter holds them to it.

Nothing here is public, so it may change in any release.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from planloom.artifacts.artifact import Artifact, stored
from planloom.data import Sources
from planloom.data.access.rules import marks_in
from planloom.engine.doctor.diagnosis import in_force, problems
from planloom.engine.engine import Engine
from planloom.engine.execution import runner
from planloom.engine.execution.diff import records as diff_records
from planloom.engine.execution.effects import Effects, effects_of
from planloom.engine.execution.functions import environment_of
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.rules import Rules, second_person_notice
from planloom.engine.execution.runner import checked_params
from planloom.engine.jobs import commands
from planloom.engine.jobs.attempt import UNEXPECTED
from planloom.engine.jobs.queue import JobQueue, QueueClosed, QueueFull
from planloom.engine.jobs.schedules.api import Delivery, Occurrence, Schedule, Schedules
from planloom.engine.jobs.service import JobService
from planloom.engine.jobs.watchers import Watch
from planloom.engine.options import OnEvent, Options, emit, stricter
from planloom.engine.planning import descriptions
from planloom.engine.planning.answers import CANCELLED
from planloom.engine.planning.planner import require_question
from planloom.engine.planning.reply import cited_artifacts
from planloom.engine.planning.review import estimate_review
from planloom.engine.planning.templates import as_data, render
from planloom.engine.plans.drift import harmless_changes
from planloom.engine.plans.params import Param
from planloom.engine.plans.plan import Plan, Problem, as_plan, step_lines, syntax_tree
from planloom.engine.records import AnswerStatus, Estimate, Event, Run, RunStatus
from planloom.engine.roles import role_for_groups
from planloom.engine.session import LocalRunner
from planloom.engine.settings import FILE_NAME, Actions, Settings, known_zone, read_settings
from planloom.engine.wiring import extended_tools
from planloom.engine.workspace import sharing
from planloom.engine.workspace.corrections import (
    CallRow,
    Correction,
    asked_in,
    closest_candidates,
    row_errors,
    standing_corrections,
)
from planloom.engine.workspace.inbox import Inbox
from planloom.engine.workspace.notes import Note
from planloom.engine.workspace.saved_plans import require_name
from planloom.engine.workspace.sharing import Share
from planloom.engine.workspace.threads import PastTurn, ThreadHistory
from planloom.engine.workspace.units import units_of
from planloom.models import Meter
from planloom.primitives import PrimitiveCall
from planloom.storage.database import new_id
from planloom.storage.experiments import ExperimentRow
from planloom.storage.jobs import JobRow, Numbered
from planloom.storage.keys import Key, Keys, key_digest
from planloom.tools import Toolbox

__all__ = [
    "CANCELLED",
    "FILE_NAME",
    "UNEXPECTED",
    "Actions",
    "AnswerStatus",
    "Correction",
    "Delivery",
    "Engine",
    "Estimate",
    "Event",
    "ExperimentRow",
    "Internals",
    "JobQueue",
    "JobRow",
    "JobService",
    "Key",
    "LocalRunner",
    "Note",
    "Numbered",
    "Occurrence",
    "OnEvent",
    "Options",
    "Param",
    "PastTurn",
    "Plan",
    "Problem",
    "QueueClosed",
    "QueueFull",
    "Rules",
    "Run",
    "RunStatus",
    "Schedule",
    "Settings",
    "Share",
    "Watch",
    "as_data",
    "as_plan",
    "checked_params",
    "cited_artifacts",
    "commands",
    "descriptions",
    "diff_records",
    "emit",
    "extended_tools",
    "key_digest",
    "known_zone",
    "new_id",
    "read_settings",
    "render",
    "require_name",
    "require_question",
    "role_for_groups",
    "second_person_notice",
    "step_lines",
    "stricter",
    "syntax_tree",
]


class Internals:
    """The rest of one Engine or view. Like its public calls, all of this but `keys` is bound to its owner."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._session = session = engine._session
        self.caller, self.may_act_for, self.meter = session.caller, session.may_act_for, session.meter
        self.models, self.dispatcher = session.services.models, session.services.dispatcher
        self.shared_notes = session.services.notes
        self.runs, self.threads = RunHistory.of(session), ThreadHistory(session)
        self.inbox = Inbox(session)
        self.jobs, self.experiments = session.repos.jobs, session.repos.experiments
        self.schedules = Schedules(session, only_own=True)
        self.description = descriptions.WorkspaceDescription(session)
        self.keys = Keys(session.services.store.database)

    @property
    def sources(self) -> Sources:
        return self._session.sources

    @property
    def tools(self) -> Toolbox:
        return self._session.tools

    def in_force(self) -> dict[str, Any]:
        """As `diagnose`, without its checks."""
        return in_force(self._session)

    def problems(self) -> dict[str, Any]:
        """Even for a caller in a role, from whom `diagnose` keeps them."""
        return problems(self._session)

    def context_notice(self, role: str) -> str:
        """Empty unless the role's filters need a context, which only Python can give."""
        marks = [f":{name}" for name in marks_in(self._session.settings.roles[role].rows) if name != "owner"]
        notice = f"The role's filters need {', '.join(marks)} from as_user(context=...). A key has no context."
        return notice if marks else ""

    def with_key(self, key: Key) -> Engine:
        return self._engine._view(self._session.with_key(key.owner, key.role, key.id))

    def reading(self, record_id: str) -> Engine | None:
        """For reading a thread that is shared with this caller, or a run or an answer in it, and nothing else."""
        session = sharing.reading(self._session, record_id)
        return self._engine._view(session) if session.is_shared else None

    def audiences(self) -> list[str]:
        return sharing.audiences_of(self._session)

    def run(self, command: commands.Command[commands.Result], on_event: OnEvent | None) -> commands.Result:
        return command.run(self._session, on_event)

    def probe(self, plan: Plan, meter: Meter) -> Run:
        """Runs a plan that can't act or publish, within the meter's budget."""
        return runner.start(self._session, plan, Options.of({}, self._session.settings), meter=meter, probe=True)

    def estimate_review(self, answer_id: str, edited: Plan | None = None) -> Estimate | None:
        return estimate_review(self._session, answer_id, edited)

    def job_service(self, workers: int, max_queued: int, keep_days: float, to_json: Callable[[Any], Any]) -> JobService:
        return JobService(self._session, workers, max_queued, keep_days, to_json)

    def with_services(self, **changes: Any) -> Engine:
        """A view in which these fields of `Services` are replaced."""
        return self._engine._view(replace(self._session, services=replace(self._session.services, **changes)))

    def hold(self, work_id: str) -> AbstractContextManager[None]:
        return self._session.services.store.locks.hold(work_id)

    def is_held(self, work_id: str) -> bool:
        return self._session.services.store.locks.is_held(work_id)

    def asked_in(self, call_id: str) -> tuple[PrimitiveCall, list[CallRow]]:
        return asked_in(self._session.repos, call_id)

    def row_errors(self, call_id: str, rows: list[CallRow]) -> list[str | None]:
        return row_errors(self._session.repos, call_id, rows)

    def standing_corrections(self, call: PrimitiveCall, rows: list[CallRow]) -> list[Correction | None]:
        return standing_corrections(self._session.repos, call, rows)

    def closest_candidates(self, call: PrimitiveCall, like: Any) -> dict[int, Any]:
        return closest_candidates(call, like)

    def effects(self, run_id: str, offset: int, limit: int) -> Effects:
        return effects_of(self._session.repos, run_id, offset, limit)

    def units(self, artifact: Artifact) -> dict[str, str]:
        return units_of(self._session, artifact)

    def uploaded_in_threads(self) -> list[Artifact]:
        """The latest version of each file that was uploaded to a thread. The newest comes first."""
        repos = self._session.repos
        return [stored(row, repos.blobs) for row in repos.artifacts.imported_to_threads()]

    def harmless_changes(self, plan: Plan) -> set[Problem]:
        """Of the problems that `check` gives, those that don't keep a saved plan from running."""
        return set(harmless_changes(environment_of(self._session), plan))

    def was_plan_saved(self, name: str) -> bool:
        return self._session.repos.plans.was_ever_saved(name)
