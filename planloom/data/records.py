"""A source as the user declares it, and what goes into and comes out of a query."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from planloom import cancellation
from planloom.errors import NotFoundError, ToolError, UsageError, redact

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True, repr=False, eq=False)
class Source:
    """A database, file, folder or frame, with what plans may do to it.

    `url` is a path, a URL or a frame. `writable` lets `write_sql` change it. `tables` names the only tables and
    views that queries can reach. `description` is shown to the planner. With `sample=False` the catalog holds none
    of its values. `refresh_seconds` is the age at which the catalog reads it again, even if no change was noticed.
    """

    url: str | os.PathLike[str] | pd.DataFrame | pa.Table
    _: KW_ONLY
    writable: bool = False
    tables: Sequence[str] | None = None
    description: str | None = None
    sample: bool = True
    refresh_seconds: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.writable, bool):
            raise UsageError(f"A source's `writable` is true or false, not {self.writable!r}.")
        if not isinstance(self.sample, bool):
            raise UsageError(f"A source's `sample` is true or false, not {self.sample!r}.")
        seconds = self.refresh_seconds
        if seconds is not None and (
            isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0
        ):
            raise UsageError(f"A source's `refresh_seconds` is a number above 0, not {seconds!r}.")
        if not isinstance(self.description, str | None):
            raise UsageError(f"A source's `description` is text, not {self.description!r}.")
        if self.tables is not None:
            listed = isinstance(self.tables, list | tuple | set | frozenset)
            if not listed or not all(isinstance(table, str) for table in self.tables):
                raise UsageError(f'A source\'s `tables` is a list of names, such as ["orders"], not {self.tables!r}.')
            object.__setattr__(self, "tables", tuple(self.tables))

    def __repr__(self) -> str:
        located = isinstance(self.url, str | os.PathLike)
        url = repr(redact(str(self.url))) if located else f"<{type(self.url).__name__}>"
        return f"Source({url}, writable={self.writable}, tables={self.tables!r}, description={self.description!r})"


def _no_artifact(identifier: str) -> pa.Table:
    raise NotFoundError(f'No artifact "{identifier}".')


@dataclass(frozen=True)
class QueryContext:
    """The run on whose behalf a query is made."""

    artifact: Callable[[str], pa.Table] = _no_artifact
    """Gives the table that `artifacts.identifier` means."""
    now: datetime | None = None
    timezone: str = "UTC"
    seed: int = 0
    poll: Callable[[], None] = cancellation.check
    """Called on the calling thread while a query runs. What it raises stops the query and reaches the caller."""
    memory_mb: int = 4096

    def require_room(self, size: int, what: str) -> None:
        if size > self.memory_mb * 2**20:
            raise ToolError(
                f"{what} is larger than the limit of {self.memory_mb:,} MB (memory_mb). "
                "Select fewer columns, or filter or aggregate in SQL."
            )


@dataclass(frozen=True)
class QueryResult:
    table: pa.Table
    warnings: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    """What was read: "source.table", or "source" for a file or a frame. Artifacts are not listed."""
