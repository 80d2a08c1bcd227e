"""The `Services` that an Engine makes once, and the `Session` through which one `Caller` uses them.

A session is the only place where a caller's access is applied: its sources, tools, limits and repositories are
already narrowed, so the code that takes one has nothing to check.
"""

import asyncio
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

from planloom.artifacts import Artifacts
from planloom.data import Sources
from planloom.data.files.importing import read_table
from planloom.engine.caller import DEFAULT_OWNER, Access, Caller
from planloom.engine.options import OnEvent, stricter
from planloom.engine.records import Run
from planloom.engine.settings import Actions, Settings
from planloom.errors import UsageError, suggest
from planloom.models import Dispatcher, Meter, Models, Usage
from planloom.sandbox import Sandbox
from planloom.storage import Repositories, Store
from planloom.tools import Tool, Toolbox
from planloom.tools.mcp import Servers

# Takes hold of one run and executes it, wherever it is called. With a meter, the run is part of that budget.
RunWork = Callable[["Session", OnEvent | None, Meter | None], Run]


class Runner(Protocol):
    """Where runs execute."""

    @property
    def slots(self) -> int:
        """How many runs keep it busy, just now."""

    def execute(
        self, session: "Session", run_id: str, work: RunWork, on_event: OnEvent | None, meter: Meter | None
    ) -> Run: ...

    def close(self) -> None: ...


class LocalRunner:
    """Executes a run on its caller's thread."""

    # Runs mostly wait for calls, but each may also take `memory_mb`.
    slots = min(2 * (os.cpu_count() or 1), 16)

    def execute(
        self, session: "Session", run_id: str, work: RunWork, on_event: OnEvent | None, meter: Meter | None
    ) -> Run:
        return work(session, on_event, meter)

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Services:
    """Shared by all of an Engine's callers."""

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

    def close(self) -> None:
        for part in (self.sandbox, self.servers, self.dispatcher, self.runner, self.models, self.sources, self.store):
            part.close()


@dataclass(frozen=True)
class Session:
    services: Services
    caller: Caller = field(default_factory=Caller)
    # Where async tools run. Set by the `_async` calls.
    loop: asyncio.AbstractEventLoop | None = None

    @cached_property
    def settings(self) -> Settings:
        own = self.services.settings
        limits = {name: value for name, value in self.caller.limits.items() if name not in own.model_fields_set}
        return own.model_copy(update=limits) if limits else own

    @cached_property
    def sources(self) -> Sources:
        sources, allowed = self.services.sources, self.caller.sources
        return sources if allowed is None else sources.only([name for name in sources.names if name in allowed])

    @cached_property
    def tools(self) -> Toolbox:
        return self.services.tools if self.caller.tools is None else self.services.tools.only(self.caller.tools)

    @cached_property
    def repos(self) -> Repositories:
        return Repositories(self.services.store, self.caller.owner)

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self.repos, partial(read_table, settings=self.services.sources.reading))

    def meter(self, spent: Usage | None = None) -> Meter:
        """The budget of one run or question."""
        settings = self.settings
        return Meter(settings.max_model_calls, settings.max_cost, settings.prices, spent or Usage())

    def access(self) -> Access:
        return self.caller.access(self.settings)

    def held_to(self, access: Access) -> "Session":
        return replace(self, caller=self.caller.resuming(access))

    def resuming(self, access: Access, work_id: str) -> "Session":
        """For going on with a run or a question, which must have all of the context that it began with."""
        if missing := [name for name in access.get("withheld", ()) if name not in map(str, self.caller.context)]:
            raise UsageError(
                f"{work_id} began with {', '.join(map(repr, missing))} in its context. Objects, and keys named like a "
                "secret, are never stored, so pass them again: as_user(owner, context={...})."
            )
        return self.held_to(access)

    def tightened(self, mode: Actions) -> Actions:
        """The mode in which this caller goes on with work that began in another. A mere default tightens nothing."""
        own = self.services.settings
        return stricter(mode, own.actions) if self.caller.is_remote or "actions" in own.model_fields_set else mode

    def as_user(
        self,
        owner: str,
        context: Mapping[str, Any] | None = None,
        tools: Iterable[Tool | str] | None = None,
        sources: Iterable[str] | None = None,
    ) -> "Session":
        if not (isinstance(owner, str) and owner.strip() and owner.isprintable()):
            raise UsageError(f"An owner is printable text that identifies a user, not {owner!r}.")
        if not self.may_act_for(owner):
            raise UsageError(
                f'This view belongs to "{self.caller.owner}", and can only be narrowed. Call as_user on the Engine.'
            )
        if not isinstance(context, Mapping | None):
            raise UsageError(f"context is a dict, not {type(context).__name__}.")
        for name, source in sources.items() if isinstance(sources, Mapping) else ():
            if name in self.sources.names and not self.sources.is_declared_as(name, source):
                raise UsageError(
                    f'A view can only choose among the Engine\'s sources, and "{name}" is another there. '
                    "Give a list of names. For a user's own connection, make an Engine with it."
                )
        caller = self.caller.narrowed(_among("tool", tools, self.tools), _among("source", sources, self.sources.names))
        return replace(self, caller=replace(caller, owner=owner, context={**caller.context, **(context or {})}))

    def may_act_for(self, owner: str) -> bool:
        return self.caller.owner in (owner, DEFAULT_OWNER)


def _among(what: str, items: Iterable[Tool | str] | None, known: Collection[str]) -> list[str] | None:
    if items is None:
        return None
    names = [item.name if isinstance(item, Tool) else item for item in ([items] if isinstance(items, str) else items)]
    for name in names:
        if name not in known:
            hint = suggest(str(name), known)
            raise UsageError(f'A view can only narrow access, and there is no {what} "{name}".{hint}')
    return names
