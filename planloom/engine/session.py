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
from planloom.data import RoleRules, Sources
from planloom.data.files.importing import read_table
from planloom.engine.caller import DEFAULT_OWNER, Access, Caller, name_of
from planloom.engine.options import OnEvent, stricter
from planloom.engine.plans.saved import SavedPlans
from planloom.engine.records import Run
from planloom.engine.roles import EVERYONE, Role, require_declared, role_named
from planloom.engine.settings import Actions, Settings
from planloom.errors import ForbiddenError, UsageError, suggest
from planloom.models import Dispatcher, Meter, Models, Usage
from planloom.sandbox import Sandbox
from planloom.storage import Repositories, Store
from planloom.storage.keys import Keys
from planloom.tools import Tool, Toolbox
from planloom.tools.mcp import Servers
from planloom.values import fingerprint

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
    # Whether someone else is reading, through it, a thread that the caller has shared.
    is_shared: bool = False

    @cached_property
    def settings(self) -> Settings:
        own = self.services.settings
        limits = {name: value for name, value in self.caller.limits.items() if name not in own.model_fields_set}
        return own.model_copy(update=limits) if limits else own

    @cached_property
    def role(self) -> Role:
        """As it is declared now. A caller with no role gets one that limits nothing."""
        return Role() if self.caller.role is None else role_named(self.caller.role, self.settings.roles)

    @cached_property
    def rules(self) -> RoleRules | None:
        """The role's hidden columns and row filters, with this caller's values. None if it has neither."""
        role, caller = self.role, self.caller
        values = {**caller.context, "owner": caller.owner}
        return RoleRules(str(caller.role), role.hide, role.rows, values) if role.hide or role.rows else None

    @cached_property
    def rights(self) -> str | None:
        """Differs whenever the role lets this caller read something else. None if it doesn't limit their reading."""
        role = self.role
        if role.sources is None and self.rules is None:
            return None
        return fingerprint([role.sources and sorted(role.sources), self.rules and self.rules.identity])[:16]

    @cached_property
    def sources(self) -> Sources:
        sources = self.services.sources
        require_declared(self.caller.role, "source", self.role.sources, sources.names)
        sources = sources if self.role.sources is None else sources.only(self.role.sources)
        sources = sources if self.rules is None else sources.limited(self.rules)
        allowed = self.caller.sources
        return sources if allowed is None else sources.only([name for name in sources.names if name in allowed])

    @cached_property
    def tools(self) -> Toolbox:
        tools = self.services.tools
        if tools.is_whole:  # Otherwise the name may be that of a server's tool.
            require_declared(self.caller.role, "tool", self.role.tools, tools)
        allowed = self.caller.narrowed(self.role.tools, None).tools
        return tools if allowed is None else tools.only(allowed)

    @cached_property
    def repos(self) -> Repositories:
        return Repositories(self.services.store, self.caller.owner)

    @cached_property
    def audiences(self) -> tuple[str, ...]:
        """What is shared with any of these is shared with the caller. A role that is gone raises."""
        roles = [self.caller.role] if self.role and self.caller.role else []
        return (EVERYONE, *roles) if self.settings.sharing else ()

    @property
    def saved_plans(self) -> SavedPlans:
        return SavedPlans(self.repos, self.audiences)

    @property
    def shared_notice(self) -> str | None:
        owner = name_of(self.caller.owner)
        notice = f"This was shared by {owner}, and shows the rows that {owner} can see, which may not be yours."
        return notice if self.is_shared else None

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

    def acting_for(self, owner: str, access: Access, *, never_ends: bool = False) -> "Session":
        """For going on with someone's work in their absence: it has their present rights, and none of this caller's."""
        absent = replace(self, caller=Caller(owner, is_remote=self.caller.is_remote)).held_to(access)
        return absent.with_present_role(never_ends=never_ends)

    def with_present_role(self, *, never_ends: bool = False) -> "Session":
        """Work lasts as long as the key that asked for it, and then takes the role of its owner's newest valid key.

        What a plain key with no role asked for is finished even so, unless it `never_ends`.
        """
        caller = self.caller
        keys = Keys(self.services.store.database).find(caller.owner) if caller.key_id else []
        asked = next((key for key in keys if key.id == caller.key_id), None)
        if asked is None or not (caller.role or asked.single_sign_on or never_ends):
            return self
        needs_role = bool(caller.role or (asked.single_sign_on and self.settings.roles))
        for key in (asked, *(key for key in keys if not key.saved_plans_only)):
            if key.is_valid and (key.role or not needs_role):
                return replace(self, caller=replace(caller, role=key.role, key_id=key.id))
        lack = "a key with a role" if needs_role else "a valid key"
        raise ForbiddenError(f'"{name_of(caller.owner)}" no longer has {lack}, so their work can\'t go on.')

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
        role: str | None = None,
    ) -> "Session":
        if not (isinstance(owner, str) and owner.strip() and owner.isprintable()):
            raise UsageError(f"An owner is printable text that identifies a user, not {owner!r}.")
        if not self.may_act_for(owner):
            raise UsageError(
                f'This view belongs to "{self.caller.owner}", and can only be narrowed. Call as_user on the Engine.'
            )
        if not isinstance(context, Mapping | None):
            raise UsageError(f"context is a dict, not {type(context).__name__}.")
        if role is not None and role != self.caller.role:
            if not self.caller.can_set_options:
                raise ForbiddenError("A role gives rights too, so a view can't take one. Call as_user on the Engine.")
            role_named(role, self.settings.roles)
        if self.caller.role and {**self.caller.context, **(context or {})} != self.caller.context:
            raise ForbiddenError("A role's filters read the context, so a view that has a role can't change it.")
        for name, source in sources.items() if isinstance(sources, Mapping) else ():
            if name in self.sources.names and not self.sources.is_declared_as(name, source):
                raise UsageError(
                    f'A view can only choose among the Engine\'s sources, and "{name}" is another there. '
                    "Give a list of names. For a user's own connection, make an Engine with it."
                )
        user = replace(self.caller, owner=owner, context={**self.caller.context, **(context or {})})
        user = replace(user, role=role or user.role)
        if tools is not None or sources is not None:
            user = user.narrowed(_among("tool", tools, self.tools), _among("source", sources, self.sources.names))
        return replace(self, caller=user)

    def with_key(self, owner: str, role: str | None, key_id: str | None) -> "Session":
        """As the holder of one of a server's keys. The role is not looked up until it is needed."""
        session = self if owner == self.caller.owner else self.as_user(owner)
        if self.caller.role is not None:
            if role not in (None, self.caller.role):
                raise ForbiddenError(f'This server works in the role "{self.caller.role}", and the key has another.')
            return session
        return replace(session, caller=replace(session.caller, role=role, key_id=key_id))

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
