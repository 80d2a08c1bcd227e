"""Who is calling, and everything that their work may reach. `Engine` builds one; the rest of the engine takes it."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from planloom.artifacts import Artifacts
from planloom.engine.settings import Settings
from planloom.models import Dispatcher, Meter, Models, Usage
from planloom.sandbox import Sandbox
from planloom.storage import Store
from planloom.tools import Toolbox
from planloom.tools.mcp import Servers
from planloom.tools.sources import Sources
from planloom.tools.sources.importing import read_table

# The owner of whatever an Engine does outside `as_user`. No user can be given this name.
DEFAULT_OWNER = ""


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
