"""A query made outside any run."""

import logging
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from planloom import cancellation
from planloom.artifacts import Staging
from planloom.data import QueryContext
from planloom.data.doubts import warning_lines
from planloom.engine.session import Session
from planloom.errors import LimitError, UsageError, with_setting
from planloom.values import Table

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger("planloom")


def rows_of(session: Session, sql: str, source: str | None) -> list[dict[str, Any]]:
    settings = session.settings
    staging = Staging(session.repos, None)

    def artifact(identifier: str) -> "pa.Table":
        content = staging.get(identifier)[0].content
        if not isinstance(content, Table):
            raise UsageError(f'The artifact "{identifier}" is text, so it can\'t be queried.')
        return content.arrow

    context = QueryContext(
        artifact=artifact, now=datetime.now(UTC), timezone=settings.timezone, memory_mb=settings.memory_mb
    )
    too_long = LimitError(
        with_setting(f"The query lasted more than {settings.wall_seconds:,g} seconds.", "wall_seconds")
    )
    with cancellation.timeout(settings.wall_seconds, too_long):
        result = session.sources.query(sql, source=source, context=context)
    for warning in (*warning_lines(result.doubts), *result.warnings):
        log.warning("%s", warning)
    return list(Table(result.table, "rows").open())
