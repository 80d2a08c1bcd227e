"""An owner's view of an Engine, and an operator's."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from planloom.engine.execution.run_config import library_versions
from planloom.engine.session import Scope
from planloom.errors import UsageError, suggest
from planloom.tools import Tool


def scope_for(
    scope: Scope,
    owner: str,
    context: Mapping[str, Any] | None,
    tools: Iterable[Tool | str] | None,
    sources: Iterable[str] | None,
    *,
    is_view: bool,
) -> Scope:
    if not (isinstance(owner, str) and owner.strip() and owner.isprintable()):
        raise UsageError(f"An owner is printable text that identifies a user, not {owner!r}.")
    if is_view and owner != scope.owner:
        raise UsageError(f'This view belongs to "{scope.owner}", and can only be narrowed. Call as_user on the Engine.')
    if not isinstance(context, Mapping | None):
        raise UsageError(f"context is a dict, not {type(context).__name__}.")
    narrowed = scope.narrowed(_among("tool", tools, scope.tools), _among("source", sources, scope.sources.names))
    return replace(narrowed, owner=owner, context={**scope.context, **(context or {})})


def _among(what: str, items: Iterable[Tool | str] | None, known: Collection[str]) -> list[str] | None:
    if items is None:
        return None
    names = [item.name if isinstance(item, Tool) else item for item in ([items] if isinstance(items, str) else items)]
    for name in names:
        if name not in known:
            hint = suggest(str(name), known)
            raise UsageError(f'A view can only narrow access, and there is no {what} "{name}".{hint}')
    return names


def diagnosis(scope: Scope) -> dict[str, Any]:
    versions = library_versions()
    return {
        "version": versions["planloom"],
        "python": versions["python"],
        "workspace": str(scope.store.folder.parent),
        "database": scope.store.database.place,
        "blobs": scope.store.blobs.place,
        "isolation": scope.sandbox.isolation,
        "isolation_reason": scope.sandbox.reason,
        "model": scope.models.planner().id if scope.models.configured else None,
        "fast_model": scope.models.fast.id,
        "sources": list(scope.sources.names),
        "tools": list(scope.tools),
    }
