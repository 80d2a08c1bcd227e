"""The limits under which work was started. They are stored with it, so whoever carries it on can't widen them."""

import base64
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict

from planloom.engine.session import Scope
from planloom.errors import SECRET_NAME, UsageError, redact
from planloom.sandbox import Limits
from planloom.values import decode, encode

LIMITS = (*Limits.__dataclass_fields__, "max_model_calls", "max_cost")


class Access(TypedDict):
    tools: list[str] | None
    sources: list[str] | None
    context: dict[str, str]
    limits: dict[str, Any]


def access_of(scope: Scope) -> Access:
    context = {}
    for name, value in scope.context.items():
        # Secrets, and objects such as connections, are not stored: the view that carries on supplies them again.
        with suppress(UsageError):
            if _is_storable(name, value):
                context[name] = base64.b64encode(encode(value)).decode()
    return Access(
        tools=None if scope.only_tools is None else sorted(scope.only_tools),
        sources=None if scope.only_sources is None else sorted(scope.only_sources),
        context=context,
        limits={name: getattr(scope.settings, name) for name in LIMITS},
    )


def restored(scope: Scope, access: Access) -> Scope:
    """`scope`, under the stored limits. One that this Engine sets itself wins, so a spent limit can be raised."""
    limits = {name: value for name, value in access["limits"].items() if name not in scope.settings.model_fields_set}
    context = {name: decode(base64.b64decode(value)) for name, value in access["context"].items()}
    return replace(
        scope.narrowed(access["tools"], access["sources"]),
        settings=scope.settings.model_copy(update=limits),
        context={**context, **scope.context},
    )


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
