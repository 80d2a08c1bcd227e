"""The Engine wires the parts together, and holds no logic of its own."""

import copy
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from planloom.artifacts import Artifacts
from planloom.data.catalog import Catalog
from planloom.engine import planning, views
from planloom.engine.async_api import async_version
from planloom.engine.execution import batch, decisions, queries, runner
from planloom.engine.execution.history import Runs
from planloom.engine.execution.replay import recordings
from planloom.engine.options import OnEvent, OptionKeywords, Options
from planloom.engine.planning import revise
from planloom.engine.plans.check import check
from planloom.engine.plans.plan import Plan, as_plan
from planloom.engine.records import Answer, Problem, Run
from planloom.engine.session import Scope
from planloom.engine.settings import Settings
from planloom.engine.wiring import open_scope
from planloom.engine.workspace.notes import Notes
from planloom.engine.workspace.saved_plans import Plans
from planloom.engine.workspace.threads import Threads
from planloom.storage.files import as_path
from planloom.tools import Tool

if TYPE_CHECKING:
    from planloom.engine.workspace.corrections import Correction, Corrections

AnyPlan = Plan | str | Path


class Engine:
    """Answers questions and runs plans in one workspace. It is safe to share between threads.

    A source is a path, a URL, a frame or a `Source`. A tool is a function marked `@tool` or `@action`, or the
    path of a file of them. `notes` is your own knowledge, as text. Any setting may be given as a keyword.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        sources: Mapping[str, Any] | None = None,
        tools: Iterable[Tool | str | os.PathLike[str]] | None = None,
        notes: str | None = None,
        relationships: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        folder = as_path(workspace, "workspace").resolve()
        tools = list(tools) if isinstance(tools, Iterator) else tools
        self._scope: Scope = open_scope(folder, sources, tools, notes, relationships, settings)
        if self.settings.runner == "ray":
            from planloom.engine.cluster import EngineSpec, on_cluster

            spec = EngineSpec.of(folder, sources, tools, notes, relationships, self.settings)
            self._scope = on_cluster(self._scope, spec)
        self._is_view = False

    def ask(
        self, question: str, *, thread: str | None = None, review: bool = False, **options: Unpack[OptionKeywords]
    ) -> Answer:
        """Plans, runs and answers. No `thread` starts a new one. With `review`, it stops before running a plan."""
        return planning.ask(self._scope, question, Options.of(options, self.settings), thread=thread, review=review)

    def continue_answer(
        self, answer_id: str, *, plan: AnyPlan | None = None, on_event: OnEvent | None = None
    ) -> Answer:
        """Carries a question on after a review, with an edited `plan` if one is given, or after an approval."""
        edited = None if plan is None else as_plan(plan)
        return planning.continue_answer(self._scope, answer_id, plan=edited, on_event=on_event)

    def plan(self, question: str, *, thread: str | None = None) -> Plan:
        """Writes a plan without running it. It may explore, never acts, and may raise `ClarificationNeeded`."""
        return planning.write_plan(self._scope, question, thread=thread)

    def revise(self, plan: AnyPlan, feedback: str | None = None, *, thread: str | None = None) -> Plan:
        """The smallest change that fits the feedback. With none, it brings the code in line with edited prose."""
        return revise.revise(self._scope, as_plan(plan), feedback, thread=thread)

    def plan_from(self, answer: Answer | str) -> Plan:
        """One self-contained plan that does the answer's whole job from the sources."""
        return revise.plan_from(self._scope, answer.id if isinstance(answer, Answer) else answer)

    def check(self, plan: AnyPlan, *, thread: str | None = None) -> list[Problem]:
        """What would stop the plan, as far as can be told without running anything."""
        return check(self._scope, as_plan(plan), thread=thread)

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
        return runner.start(self._scope, as_plan(plan), chosen, params=params, thread=thread, seed=seed)

    def run_many(
        self, plan: AnyPlan, params_list: Iterable[Mapping[str, Any]], **options: Unpack[OptionKeywords]
    ) -> list[Run]:
        """A run for each set of parameters, in order. Each has its own budget and commit."""
        return batch.run_many(self._scope, as_plan(plan), params_list, Options.of(options, self.settings))

    def replay(self, run_id_or_bundle_path: str | os.PathLike[str]) -> Run:
        """Re-executes a run from its journal, and raises `ReplayError` at any difference. It changes nothing."""
        return recordings.replay_run(self._scope, run_id_or_bundle_path)

    def approve(
        self,
        run_id: str,
        *,
        calls: Collection[str] | None = None,
        by: str | None = None,
        on_event: OnEvent | None = None,
    ) -> Run:
        """Makes the pending actions and carries on. If `calls` is not what is pending, nothing runs."""
        return decisions.approve(self._scope, run_id, calls, by, on_event)

    def reject(self, run_id: str, *, reason: str | None = None, by: str | None = None) -> Run:
        """Ends a run that waits for approval, without making its pending actions."""
        return decisions.reject(self._scope, run_id, reason, by)

    def resume(self, run_id: str, *, on_event: OnEvent | None = None) -> Run:
        """Takes an interrupted or failed run on, retrying only the read or primitive whose failure ended it."""
        return decisions.resume(self._scope, run_id, on_event)

    def resolve(
        self, run_id: str, *, happened: bool, result: Any = None, by: str | None = None, on_event: OnEvent | None = None
    ) -> Run:
        """Settles the action that left a run in doubt: True records `result`, and False makes the call now."""
        return decisions.resolve(self._scope, run_id, happened, result, by, on_event)

    def cancel(self, run_id: str) -> Run | Answer:
        """Stops a run, or a question, from any thread or process. An action that has begun is allowed to finish."""
        if str(run_id).startswith("answer_"):
            return planning.cancel_answer(self._scope, run_id)
        return decisions.cancel(self._scope, run_id)

    def correct(self, call_id: str, value: Any, *, row: int | None = None, by: str | None = None) -> "Correction":
        """Fixes one answer of a primitive's call. Later runs use it, and old runs still replay as they were."""
        from planloom.engine.workspace.corrections import correct

        return correct(self._scope, call_id, value, row, by)

    def as_user(
        self,
        owner: str,
        *,
        context: Mapping[str, Any] | None = None,
        tools: Iterable[Tool | str] | None = None,
        sources: Iterable[str] | None = None,
    ) -> "Engine":
        """A cheap view for one owner, which can only narrow access. Tools find `context` in their `ToolContext`."""
        view = copy.copy(self)
        view._scope = views.scope_for(self._scope, owner, context, tools, sources, is_view=self._is_view)
        view._is_view = True
        return view

    def sql(self, query: str, *, source: str | None = None) -> list[dict[str, Any]]:
        """The rows of one read-only query, as a plan's `run_sql` would give them."""
        return queries.rows_of(self._scope, query, source)

    def catalog(self, *, refresh: bool = False) -> Catalog:
        """What the planner can know of the sources."""
        return self._scope.sources.catalog(refresh=refresh)

    def gc(self, *, cache: bool = False) -> dict[str, int]:
        """Erases the stored data that nothing refers to, and gives how many `files` and `bytes` that was.

        With `cache`, it also forgets this owner's paid answers of the primitives.
        """
        from planloom.storage.garbage import collect

        return collect(self._scope.store, cache_of=self._scope.owner if cache else None)

    def diagnose(self) -> dict[str, Any]:
        """What is in force, as `planloom doctor` shows it."""
        return views.diagnosis(self._scope)

    ask_async = async_version(ask)
    continue_answer_async = async_version(continue_answer)
    plan_async = async_version(plan)
    revise_async = async_version(revise)
    plan_from_async = async_version(plan_from)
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
        return self._scope.settings

    @property
    def artifacts(self) -> Artifacts:
        return self._scope.artifacts

    @property
    def runs(self) -> Runs:
        return Runs(self._scope)

    @property
    def plans(self) -> Plans:
        return Plans(self._scope)

    @property
    def corrections(self) -> "Corrections":
        from planloom.engine.workspace.corrections import Corrections

        return Corrections(self._scope)

    @property
    def notes(self) -> Notes:
        return Notes(self._scope)

    @property
    def threads(self) -> Threads:
        return Threads(self._scope)

    def close(self) -> None:
        """Ends what is running and frees connections. Closing a view does nothing: its Engine owns them."""
        if not self._is_view:
            self._scope.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
