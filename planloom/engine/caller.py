"""Who is asking, and how far their access is narrowed.

A caller is stored with the work that it starts, so whoever resumes that work can't widen its access.
"""

import base64
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NotRequired, TypedDict

from planloom.engine.settings import Settings
from planloom.errors import SECRET_NAME, UsageError, redact, without_advice
from planloom.sandbox import Limits
from planloom.values import decode, encode

# The owner of whatever an Engine does outside `as_user`. No user can be given this name.
DEFAULT_OWNER = ""
LIMITS = (*Limits.__dataclass_fields__, "max_model_calls", "max_cost")


class Access(TypedDict):
    """A caller as JSON, in the record of a run or a question."""

    tools: list[str] | None
    sources: list[str] | None
    context: dict[str, str]
    limits: dict[str, Any]
    # The keys of the context that could not be stored.
    withheld: NotRequired[list[str]]
    # Only the role's name, so that work which goes on later is held to what the role is by then.
    role: NotRequired[str | None]
    key_id: NotRequired[str | None]


@dataclass(frozen=True)
class Caller:
    owner: str = DEFAULT_OWNER
    # What tools find in their `ToolContext`.
    context: Mapping[str, Any] = field(default_factory=dict)
    # The names that may be used. None allows all.
    tools: frozenset[str] | None = None
    sources: frozenset[str] | None = None
    # The limits under which resumed work began. One that the Engine sets itself wins, so a spent limit can be raised.
    limits: Mapping[str, Any] = field(default_factory=dict)
    # A server's client, for whom its setting `actions` is a ceiling even at its default.
    is_remote: bool = False
    # With no role, a caller has no role's limits and belongs to none.
    role: str | None = None
    # The server's key with which they asked.
    key_id: str | None = None

    @property
    def can_set_options(self) -> bool:
        """Whoever made the Engine declares its sources and settings. A user that it serves can't."""
        return self.owner == DEFAULT_OWNER

    def shown(self, message: str) -> str:
        """Without advice that this caller can't follow."""
        return message if self.can_set_options else without_advice(message)

    def narrowed(self, tools: Collection[str] | None, sources: Collection[str] | None) -> "Caller":
        """Without the tools and sources that aren't named. None leaves them as they are."""
        return replace(self, tools=_within(self.tools, tools), sources=_within(self.sources, sources))

    def access(self, settings: Settings) -> Access:
        context = {}
        for name, value in self.context.items():
            # Secrets, and objects such as connections, are not stored: whoever resumes supplies them again.
            with suppress(UsageError):
                if _is_storable(name, value):
                    context[name] = base64.b64encode(encode(value)).decode()
        return Access(
            tools=None if self.tools is None else sorted(self.tools),
            sources=None if self.sources is None else sorted(self.sources),
            context=context,
            limits={name: getattr(settings, name) for name in LIMITS},
            withheld=[str(name) for name in self.context if name not in context],
            role=self.role,
            key_id=self.key_id,
        )

    def resuming(self, access: Access) -> "Caller":
        """This caller, held to the access with which some work began. A role that they have now takes its place."""
        context = {name: decode(base64.b64decode(value)) for name, value in access["context"].items()}
        return replace(
            self.narrowed(access["tools"], access["sources"]),
            context={**context, **self.context},
            limits={**access["limits"], **self.limits},
            role=self.role or access.get("role"),
            key_id=self.key_id if self.role else access.get("key_id", self.key_id),
        )


def name_of(owner: str) -> str:
    """For a sentence."""
    return owner or "the workspace's operator"


def _within(allowed: frozenset[str] | None, names: Collection[str] | None) -> frozenset[str] | None:
    if names is None:
        return allowed
    return frozenset(names) if allowed is None else allowed.intersection(names)


def _is_storable(name: object, value: object) -> bool:
    if not isinstance(name, str) or SECRET_NAME.search(name):
        return False
    if isinstance(value, dict):
        return all(_is_storable(str(key), item) for key, item in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return all(_is_storable(name, item) for item in value)
    # Any other object would come back as plain values, which is not what the tools were given.
    is_plain = type(value).__module__ in ("builtins", "datetime", "decimal", "uuid") and not hasattr(value, "__next__")
    return is_plain and (not isinstance(value, str) or redact(value) == value)
