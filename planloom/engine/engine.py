"""The Engine wires the parts together, and holds no logic of its own."""

import copy
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, Unpack

from planloom import interrupts
from planloom.artifacts import Artifacts
from planloom.data.catalog import Catalog
from planloom.engine.async_api import async_version
from planloom.engine.doctor.diagnosis import diagnosis
from planloom.engine.doctor.live import check_models
from planloom.engine.execution import batch, decisions, queries
from planloom.engine.execution.audit import export_audit
from planloom.engine.execution.estimate import estimate
from planloom.engine.execution.functions import environment_of
from planloom.engine.execution.replay.recordings import replay_run
from planloom.engine.jobs import commands
from planloom.engine.jobs.schedules.api import Schedules
from planloom.engine.options import OnEvent, OptionKeywords, Options
from planloom.engine.planning.answers import cancel_answer
from planloom.engine.plans.check import check
from planloom.engine.plans.plan import Plan, Problem, as_plan
from planloom.engine.records import Answer, Estimate, Run
from planloom.engine.session import Session
from planloom.engine.settings import Settings
from planloom.engine.wiring import open_services
from planloom.engine.workspace import upkeep
from planloom.engine.workspace.corrections import Correction, Corrections, correct
from planloom.engine.workspace.inbox import Inbox
from planloom.engine.workspace.notes import Notes
from planloom.engine.workspace.runs import Runs
from planloom.engine.workspace.saved_plans import Plans
from planloom.engine.workspace.sharing import Share, shares_of
from planloom.engine.workspace.threads import Threads
from planloom.paths import as_path
from planloom.tools import Tool

AnyPlan = Plan | str | Path


@interrupts.deferring
class Engine:
    """Answers questions and runs plans in one workspace. It is safe to share between threads, and to fork.

    A source is a path, a URL, a frame or a `Source`. A tool is a function marked `@tool` or `@action`, or the
    path of a file of them. `notes` is your own knowledge, as text. `views` names DuckDB queries, which plans read as
    `views.NAME`: each is SQL, or a dict with `sql` and `description`. Any setting may be given as a keyword.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        sources: Mapping[str, Any] | None = None,
        tools: Iterable[Tool | str | os.PathLike[str]] | None = None,
        notes: str | None = None,
        relationships: Sequence[str] | None = None,
        views: Mapping[str, str | Mapping[str, str]] | None = None,
        **settings: Any,
    ) -> None:
        folder = as_path(workspace, "workspace").resolve()
        tools = list(tools) if isinstance(tools, Iterator) else tools
        services = open_services(folder, sources, tools, notes, relationships, views, settings)
        if services.settings.runner == "ray":
            from planloom.engine.cluster import EngineSpec, on_cluster

            spec = EngineSpec.of(folder, sources, tools, notes, relationships, views, services.settings)
            services = on_cluster(services, spec)
        self._session, self._is_view = Session(services), False

    def ask(
        self, question: str, *, thread: str | None = None, review: bool = False, **options: Unpack[OptionKeywords]
    ) -> Answer:
        """Plans, runs and answers. No `thread` starts a new one. With `review`, it stops before running a plan."""
        chosen = Options.of(options, self.settings)
        return commands.Ask(question, review, chosen, thread=thread).run(self._session, chosen.on_event)

    def continue_answer(
        self, answer_id: str, *, plan: AnyPlan | None = None, on_event: OnEvent | None = None
    ) -> Answer:
        """Resumes a question after a review, with an edited `plan` if one is given, or after an approval."""
        edited = None if plan is None else as_plan(plan).source
        return commands.Continue(edited, answer_id=answer_id).run(self._session, on_event)

    def amend(
        self,
        id: str,
        *,
        plan: AnyPlan | None = None,
        params: Mapping[str, Any] | None = None,
        on_event: OnEvent | None = None,
    ) -> Run | Answer:
        """Runs an edited plan, or other parameters, in place of an answer's or a run's, and gives a new one of those.

        Whatever the original waited for is withdrawn, and no action that was completed is made again.
        """
        source = None if plan is None else as_plan(plan).source
        return commands.Amend(str(id), source, params).run(self._session, on_event)

    def plan(self, question: str, *, thread: str | None = None) -> Plan:
        """Writes a plan without running it. It may explore, never acts, and may raise `ClarificationNeeded`."""
        return commands.WritePlan(question, thread=thread).run(self._session)

    def revise(self, plan: AnyPlan, feedback: str | None = None, *, thread: str | None = None) -> Plan:
        """The smallest change that fits the feedback. With none, it brings the code in line with edited prose."""
        return commands.Revise(as_plan(plan).source, feedback, thread=thread).run(self._session)

    def plan_from(self, answer: Answer | str) -> Plan:
        """One self-contained plan that does the answer's whole job from the sources."""
        return commands.PlanFrom(answer_id=answer.id if isinstance(answer, Answer) else answer).run(self._session)

    def check(self, plan: AnyPlan, *, thread: str | None = None) -> list[Problem]:
        """What would stop the plan, as far as can be told without running anything."""
        return check(environment_of(self._session), as_plan(plan), thread=thread)

    def estimate(
        self, plan: AnyPlan, *, params: Mapping[str, Any] | None = None, thread: str | None = None, cache: bool = True
    ) -> Estimate:
        """What a run would spend on the model. It calls the plan's queries and tools, but no model and no action."""
        return estimate(self._session, as_plan(plan), params, thread, Options.of({"cache": cache}, self.settings))

    def run(
        self,
        plan: AnyPlan,
        *,
        params: Mapping[str, Any] | None = None,
        thread: str | None = None,
        seed: int | None = None,
        **options: Unpack[OptionKeywords],
    ) -> Run:
        """Runs a plan. Its failure is a status, which `raise_for_status` turns into an exception."""
        chosen = Options.of(options, self.settings)
        return commands.StartRun(as_plan(plan), params, seed, chosen, thread=thread).run(self._session, chosen.on_event)

    def run_many(
        self, plan: AnyPlan, params_list: Iterable[Mapping[str, Any]], **options: Unpack[OptionKeywords]
    ) -> list[Run]:
        """A run for each set of parameters, in order. Each has its own budget and commit."""
        return batch.run_many(self._session, as_plan(plan), params_list, Options.of(options, self.settings))

    def replay(self, run_id_or_bundle_path: str | os.PathLike[str]) -> Run:
        """Re-executes a run from its journal, and raises `ReplayError` at any difference. It changes nothing."""
        return replay_run(self._session, run_id_or_bundle_path)

    def approve(
        self,
        run_id: str,
        *,
        calls: Collection[str] | None = None,
        by: str | None = None,
        further: int = 0,
        on_event: OnEvent | None = None,
    ) -> Run:
        """Makes the pending actions and resumes the run. If `calls` is not what is pending, nothing runs.

        `further` also allows up to so many more calls of the same actions in this run, whatever their arguments.
        It covers only the actions that are yours to approve, by the setting `approvals`.
        """
        return commands.Approve(calls, further, by=by, run_id=run_id).run(self._session, on_event)

    def reject(
        self, run_id: str, *, calls: Collection[str] | None = None, reason: str | None = None, by: str | None = None
    ) -> Run:
        """Ends a run that waits for approval, without making its pending actions. `calls` is as for `approve`."""
        rejected = (inbox := Inbox(self._session)).reject(run_id, calls, reason, by)
        inbox.finish_question(run_id)
        return rejected

    def resume(self, run_id: str, *, on_event: OnEvent | None = None) -> Run:
        """Resumes an interrupted or failed run, retrying only the read or primitive whose failure ended it."""
        return commands.Resume(run_id=run_id).run(self._session, on_event)

    def resolve(
        self, run_id: str, *, happened: bool, result: Any = None, by: str | None = None, on_event: OnEvent | None = None
    ) -> Run:
        """Settles the action that left a run in doubt: True records `result`, and False makes the call now."""
        return commands.Resolve(happened, result, by=by, run_id=run_id).run(self._session, on_event)

    def cancel(self, run_id: str) -> Run | Answer:
        """Stops a run, or a question, from any thread or process. An action that has begun is allowed to finish."""
        if str(run_id).startswith("answer_"):
            return cancel_answer(self._session, run_id)
        return decisions.cancel(self._session, run_id)

    def report(self, id: str, path: str | os.PathLike[str]) -> Path:
        """Writes a run or an answer as one file: a page (.html), or a workbook with a sheet for each table (.xlsx)."""
        from planloom.engine.workspace.reports import write_report  # It loads Arrow.

        return write_report(self._session, id, as_path(path, "path"))

    def shares(self) -> list[Share]:
        """The plans and threads that you share, and those that are shared with you. The newest comes first."""
        return shares_of(self._session)

    def correct(self, call_id: str, value: Any, *, row: int | None = None, by: str | None = None) -> Correction:
        """Fixes one answer of a primitive's call. Later runs use it, and old runs still replay as they were."""
        return correct(self._session.repos, call_id, value, row, by)

    def as_user(
        self,
        owner: str,
        *,
        role: str | None = None,
        context: Mapping[str, Any] | None = None,
        tools: Iterable[Tool | str] | None = None,
        sources: Iterable[str] | None = None,
    ) -> "Engine":
        """A cheap view for one owner, which can only narrow access. Tools find `context` in their `ToolContext`.

        `role` is one of the setting `roles`. It limits what they reach, and says what they may approve.
        """
        return self._view(self._session.as_user(owner, context, tools, sources, role))

    def sql(self, query: str, *, source: str | None = None) -> list[dict[str, Any]]:
        """The rows of one read-only query, as a plan's `run_sql` would give them."""
        return queries.rows_of(self._session, query, source)

    def catalog(self, *, refresh: bool = False) -> Catalog:
        """What the planner can know of the sources."""
        return self._session.sources.catalog(refresh=refresh)

    def gc(self, *, cache: bool = False, older_than: float | timedelta | None = None) -> dict[str, int]:
        """Erases the stored data that nothing refers to, and gives how many `files` and `bytes` that was.

        With `cache`, it also forgets this owner's paid answers of the primitives. With `older_than`, in days, it drops
        the recorded data of the `runs` that ended longer ago, but never a current artifact, an action or waiting work.
        """
        return upkeep.clean(self._session, cache, older_than)

    def backup(self, path: str | os.PathLike[str]) -> dict[str, int]:
        """Copies the workspace, as of one moment, to a new folder. Gives how many `runs`, `files` and `bytes`."""
        return upkeep.back_up(self._session, path)

    def restore(self, path: str | os.PathLike[str]) -> dict[str, int]:
        """Fills this empty workspace from a backup. Each further action of the work in it is in doubt at first."""
        return upkeep.restore(self._session, path)

    def audit(self, path: str | os.PathLike[str]) -> Path:
        """Writes who asked for each run and who decided on it, for all owners, as .csv, .json or another table."""
        return export_audit(self._session, as_path(path, "path"))

    def diagnose(self, *, live: bool = False) -> dict[str, Any]:
        """What is in force, as `planloom doctor` shows it. `live` also pays for one small request of each kind."""
        return diagnosis(self._session) | ({"live": check_models(self._session)} if live else {})

    ask_async = async_version(ask)
    continue_answer_async = async_version(continue_answer)
    amend_async = async_version(amend)
    plan_async = async_version(plan)
    revise_async = async_version(revise)
    plan_from_async = async_version(plan_from)
    estimate_async = async_version(estimate)
    run_async = async_version(run)
    run_many_async = async_version(run_many)
    replay_async = async_version(replay)
    approve_async = async_version(approve)
    resume_async = async_version(resume)
    resolve_async = async_version(resolve)
    sql_async = async_version(sql)
    catalog_async = async_version(catalog)

    @property
    def settings(self) -> Settings:
        return self._session.settings

    @property
    def artifacts(self) -> Artifacts:
        return self._session.artifacts

    @property
    def runs(self) -> Runs:
        return Runs(self._session)

    @property
    def plans(self) -> Plans:
        return Plans(self._session)

    @property
    def schedules(self) -> Schedules:
        return Schedules(self._session)

    @property
    def corrections(self) -> Corrections:
        return Corrections(self._session.repos)

    @property
    def notes(self) -> Notes:
        return Notes(self._session.repos)

    @property
    def threads(self) -> Threads:
        return Threads(self._session)

    def close(self) -> None:
        """Ends what is running and frees connections. Closing a view does nothing: its Engine owns them."""
        if not self._is_view:
            self._session.services.close()

    def _view(self, session: Session) -> Self:
        view = copy.copy(self)
        view._session, view._is_view = session, True
        return view

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
