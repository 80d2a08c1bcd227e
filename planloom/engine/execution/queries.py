"""A query made outside any run."""

import logging
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from planloom.artifacts import Staging
from planloom.cancellation import Token
from planloom.data import QueryContext
from planloom.engine.session import Scope
from planloom.errors import LimitError, UsageError
from planloom.values import Table

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger("planloom")


def rows_of(scope: Scope, sql: str, source: str | None) -> list[dict[str, Any]]:
    settings = scope.settings
    deadline = time.monotonic() + settings.wall_seconds
    staging = Staging(scope.store, scope.owner, None)

    def artifact(identifier: str) -> "pa.Table":
        content = staging.get(identifier)[0].content
        if not isinstance(content, Table):
            raise UsageError(f'The artifact "{identifier}" is text, so it can\'t be queried.')
        return content.arrow

    def poll() -> None:
        if time.monotonic() > deadline:
            raise LimitError(f"The query lasted more than {settings.wall_seconds:,g} seconds. Raise wall_seconds.")

    context = QueryContext(
        artifact=artifact, now=datetime.now(UTC), timezone=settings.timezone, memory_mb=settings.memory_mb
    )
    with Token(poll):
        result = scope.sources.query(sql, source=source, context=context)
    for warning in result.warnings:
        log.warning("%s", warning)
    return list(Table(result.table, "rows").open())
