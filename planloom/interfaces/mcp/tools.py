"""The tools that the assistant sees. Their docstrings and fields are written for it.

None approves, resumes or resolves a run, or chooses how its actions are treated.
"""

import itertools
import time
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import anyio
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from planloom import Plan
from planloom.engine.internal import as_plan
from planloom.errors import ConflictError
from planloom.interfaces.mcp import guide, pages
from planloom.interfaces.mcp.connection import Connection
from planloom.interfaces.mcp.report import problems, report
from planloom.interfaces.mcp.running import BackgroundRuns
from planloom.interfaces.mcp.text import joined

T = TypeVar("T")

Source = Annotated[str | None, Field(description="The plan's whole Python source. Give this or `name`.")]
Name = Annotated[str | None, Field(description="A saved plan's name. Give this or `source`.")]
Version = Annotated[int | None, Field(ge=1, description="An earlier version, if not the latest.")]
Query = Annotated[
    str, Field(max_length=12_000, description="The user's question, or key words. The nearest come first.")
]
Offset = Annotated[int, Field(ge=0, lt=2**53, description="How many to skip. The previous page gives the next offset.")]
RunId = Annotated[str, Field(description="The id that run_plan gave.")]
Wait = Annotated[float, Field(ge=0, le=3600, description="The longest to wait. Many clients give up after 60.")]

_POLL_SECONDS = 0.25


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    """Off the event loop. A cancelled request, or a client that has gone, doesn't wait for it."""
    return await anyio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)


class Tools:
    def __init__(self, connection: Connection, runs: BackgroundRuns) -> None:
        self._connection, self._engine, self._runs = connection, connection.engine, runs

    async def get_guide(self, query: Query = "") -> str:
        """How to write a plan: the rules, an example, and the signatures of the functions, tools and actions that it
        can call. Read it before your first plan. `query` matters only where there are too many tools to list."""
        return await in_thread(guide.guide, self._connection, query)

    async def get_catalog(
        self,
        query: Query = "",
        tables: Annotated[
            list[str] | None, Field(max_length=50, description="Show just these tables, and how to join them.")
        ] = None,
        refresh: Annotated[bool, Field(description="Read the sources again, if their tables have changed.")] = False,
    ) -> str:
        """The data that plans can query: tables, columns, sample values and join paths, with the user's notes on what
        their terms mean. Call it with the question before you write SQL. Of a large catalog it gives the part that
        bears on `query`, and says what it left out."""
        return await in_thread(guide.catalog, self._connection, query, tables or [], refresh)

    async def check_plan(self, source: Source = None, name: Name = None, version: Version = None) -> str:
        """Find a plan's problems without running it: syntax, imports, names, arguments, tables and columns. run_plan
        makes the same check first, so use this for a plan that is not to run yet."""
        plan = await in_thread(self._plan, source, name, version)
        found = await in_thread(lambda: self._engine.check(plan, thread=self._connection.thread))
        return joined("The check found this:", problems(found)) if found else "The check found no problem."

    async def run_plan(
        self,
        context: Context[Any, Any],
        source: Source = None,
        name: Name = None,
        version: Version = None,
        params: Annotated[dict[str, Any] | None, Field(description="Values for the plan's param(...) calls.")] = None,
        wait_seconds: Wait = 45,
    ) -> str:
        """Check a plan and run it in the sandbox. Gives the run's id and status, what it printed, any error and a
        preview of each artifact. A run that outlasts `wait_seconds` goes on, and get_run gives its outcome. One that
        needs a person's approval pauses, and the result says what to tell them. Each call is a new run."""
        plan = await in_thread(self._plan, source, name, version)
        await in_thread(self._require_sound, plan)
        started, count = self._runs.start(plan, params or {}), itertools.count(1)
        await started.follow(wait_seconds, lambda text: context.report_progress(next(count), message=text))
        if not started.task.done():
            return await self.get_run(started.id)
        run = started.task.result()
        text = await in_thread(report, self._connection, run)
        if run.status == "failed":
            raise ToolError(text)
        return text

    async def get_run(self, run_id: RunId, wait_seconds: Wait = 0) -> str:
        """A run's present state, as run_plan gives it. Use it after a person has approved or rejected its actions, or
        for a long run. With `wait_seconds`, it waits while the run is going or waits for approval."""
        deadline = time.monotonic() + wait_seconds
        run = await in_thread(self._engine.runs.get, run_id)
        while run.status in ("running", "needs_approval") and time.monotonic() < deadline:
            await anyio.sleep(_POLL_SECONDS)
            run = await in_thread(self._engine.runs.get, run_id)
        return await in_thread(report, self._connection, run)

    async def cancel_run(self, run_id: RunId) -> str:
        """Stop a run of yours that is going, or withdraw one that waits for approval. Actions that have happened are
        not undone."""
        run = await in_thread(self._engine.runs.get, run_id)
        if not self._runs.has_started(run.id):
            command = self._connection.command("cancel", run.id)
            raise ToolError(f"{run.id} was not started over this connection. The user can stop it with: {command}")
        # Cancelling one that is in doubt would settle it, and that is a person's to do.
        if run.status in ("running", "needs_approval"):
            await in_thread(self._engine.cancel, run.id)
        return await self.get_run(run.id)

    async def list_plans(self, query: Query = "", offset: Offset = 0) -> str:
        """The saved plans, with their goals and parameters. run_plan runs one by its name."""
        return await in_thread(pages.plans, self._connection, query, offset)

    async def get_plan(self, name: str, version: Version = None, offset: Offset = 0) -> str:
        """A saved plan's source. `offset` counts characters."""
        return pages.plan(await in_thread(self._plan, None, name, version), offset)

    async def save_plan(
        self,
        name: Annotated[str, Field(description='A new name of letters, digits, "_" and "-", such as weekly-sales.')],
        source: Annotated[str, Field(description="The plan's whole Python source.")],
    ) -> str:
        """Check a plan and save it, when the user wants to run it again later. It must work from the sources, not from
        your earlier artifacts. The name must be new: only a person can replace a saved plan."""
        command = self._connection.command
        try:
            saved = await in_thread(self._connection.save, name, self._plan(source, None, None).source)
        except ConflictError as error:
            raise ToolError(
                f"{error} Save yours under a new name. If it is to replace that one, give the user these commands, "
                f"and don't run them yourself. They read the file before the second:\n"
                f"{command('plans', 'show', 'NEW_NAME')} > NEW_NAME.py\n{command('plans', 'save', name, 'NEW_NAME.py')}"
            ) from None
        return f"Saved as {name}, version {saved.version}. The user can run it with: {command('run', name)}"

    async def list_artifacts(self, query: Query = "", offset: Offset = 0) -> str:
        """The tables, texts and charts that plans can read: those of your runs, which are in a thread, then the
        workspace's."""
        return await in_thread(pages.artifacts, self._connection, query, offset)

    async def read_artifact(
        self,
        identifier: str,
        offset: Offset = 0,
        limit: Annotated[int, Field(ge=1, le=500, description="The most rows to give.")] = 50,
        columns: Annotated[list[str] | None, Field(description="Just these columns.")] = None,
        version: Version = None,
        run_id: Annotated[str | None, Field(description="Read it as this run stored it, even if it failed.")] = None,
    ) -> str:
        """A page of an artifact: rows of a table or a chart, or characters of a text. To filter, sort or total a long
        table, don't page through it: run a plan that queries `artifacts.identifier`."""
        found = await in_thread(pages.find_artifact, self._connection, identifier, version, run_id)
        return await in_thread(pages.artifact, found, offset, limit, columns or [])

    def _plan(self, source: str | None, name: str | None, version: int | None) -> Plan:
        # Some clients fill every optional field with an empty string.
        if name and not source:
            return self._engine.plans.get(name, version=version)
        if source and source.strip() and not name and version is None:
            return as_plan(source)
        raise ToolError("Give either `source`, a plan's Python, or `name` and perhaps `version`, for a saved plan.")

    def _require_sound(self, plan: Plan) -> None:
        harmless = self._connection.internals.harmless_changes(plan)
        if found := [each for each in self._engine.check(plan, thread=self._connection.thread) if each not in harmless]:
            advice = "Fix it and send all of it again. get_catalog gives the tables, and get_guide the functions."
            raise ToolError(joined("The plan did not pass the check, so none of it ran.", problems(found), advice))
