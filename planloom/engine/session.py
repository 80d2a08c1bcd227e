"""Who is calling, and everything that their work may reach. `Engine` builds one; the rest of the engine takes it."""

import asyncio
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from planloom.artifacts import Artifacts
from planloom.data import Sources
from planloom.data.files.importing import read_table
from planloom.engine.options import OnEvent
from planloom.engine.records import Run
from planloom.engine.settings import Settings
from planloom.models import Dispatcher, Meter, Models, Usage
from planloom.sandbox import Sandbox
from planloom.storage import Store
from planloom.tools import Toolbox
from planloom.tools.mcp import Servers

# The owner of whatever an Engine does outside `as_user`. No user can be given this name.
DEFAULT_OWNER = ""

# Takes hold of one run and executes it, wherever it is called. With a meter, the run is part of that budget.
Work = Callable[["Scope", OnEvent | None, Meter | None], Run]


class Runner(Protocol):
    """Where runs execute."""

    @property
    def slots(self) -> int:
        """How many runs keep it busy, just now."""

    def execute(
        self, scope: "Scope", run_id: str, work: Work, on_event: OnEvent | None, meter: Meter | None
    ) -> Run: ...

    def close(self) -> None: ...


class LocalRunner:
    """Executes a run on its caller's thread."""

    # Runs mostly wait for calls, but each may also take `memory_mb`.
    slots = min(2 * (os.cpu_count() or 1), 16)

    def execute(self, scope: "Scope", run_id: str, work: Work, on_event: OnEvent | None, meter: Meter | None) -> Run:
        return work(scope, on_event, meter)

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Scope:
    settings: Settings
    store: Store
    sandbox: Sandbox
    dispatcher: Dispatcher
    models: Models
    sources: Sources
    tools: Toolbox
    servers: Servers
    notes: str
    runner: Runner = field(default_factory=LocalRunner)
    owner: str = DEFAULT_OWNER
    context: Mapping[str, Any] = field(default_factory=dict)
    # The names that `as_user` allowed. None where it allowed all.
    only_tools: frozenset[str] | None = None
    only_sources: frozenset[str] | None = None
    # Where async tools run. Set by the `_async` calls.
    loop: asyncio.AbstractEventLoop | None = None
    # Called several times a second while work goes on, though never inside an action. It breaks it off by raising.
    poll: Callable[[], None] = field(default=lambda: None)

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self.store, self.owner, read_table)

    def meter(self, spent: Usage | None = None) -> Meter:
        """The budget of one run or question."""
        settings = self.settings
        return Meter(settings.max_model_calls, settings.max_cost, settings.prices, spent or Usage())

    def close(self) -> None:
        for part in (self.sandbox, self.servers, self.dispatcher, self.runner, self.models, self.sources, self.store):
            part.close()

    def narrowed(self, tools: Collection[str] | None, sources: Collection[str] | None) -> "Scope":
        """This scope, less the tools and sources that aren't named. None leaves them all."""
        scope = self
        if tools is not None:
            scope = replace(scope, tools=self.tools.only(tools), only_tools=_within(self.only_tools, tools))
        if sources is not None:
            visible = self.sources.only([name for name in self.sources.names if name in sources])
            scope = replace(scope, sources=visible, only_sources=_within(self.only_sources, sources))
        return scope


def _within(allowed: frozenset[str] | None, names: Collection[str]) -> frozenset[str]:
    return frozenset(names) if allowed is None else allowed.intersection(names)
