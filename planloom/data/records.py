"""A source as the user declares it, a query's context and result, and what is known about a source's tables."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, cast

from planloom.data.dialects import is_metered
from planloom.data.names import quoted
from planloom.errors import NotFoundError, ToolError, UsageError, redact, with_setting

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
Sample = str | int | float | bool
VIEWS = "views"
NO_DIALECT = ""
"""That of a database in which this caller can't run a query."""


class _UnlessMetered(int):
    """The default of `sample`: true, yet not the `True` of someone who asks for samples."""

    def __repr__(self) -> str:
        return "True"


_UNLESS_METERED = cast(bool, _UnlessMetered(True))


@dataclass(frozen=True, repr=False, eq=False)
class Source:
    """A database, file, folder or frame, with what plans may do to it.

    `url` is a path, a URL or a frame. `writable` lets `write_sql` change it. `tables` names the only tables and
    views that queries can reach. `description` is shown to the planner. With `sample=False` the catalog holds none
    of its values, and a metered warehouse is sampled only if you pass `sample=True`. `refresh_seconds` is the age at
    which the catalog reads it again, even if no change was noticed.
    """

    url: str | os.PathLike[str] | pd.DataFrame | pa.Table
    _: KW_ONLY
    writable: bool = False
    tables: Sequence[str] | None = None
    description: str | None = None
    sample: bool = _UNLESS_METERED
    refresh_seconds: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.writable, bool):
            raise UsageError(f"A source's `writable` is true or false, not {self.writable!r}.")
        if self.sample is _UNLESS_METERED:
            object.__setattr__(self, "sample", not (isinstance(self.url, str) and is_metered(self.url)))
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


@dataclass(frozen=True)
class View:
    """A named DuckDB query, as the user declares it."""

    name: str
    sql: str
    description: str | None
    digest: str
    """Of the query, whatever its layout and comments."""

    @property
    def label(self) -> str:
        return f"{VIEWS}.{self.name}"


def _no_artifact(identifier: str) -> pa.Table:
    raise NotFoundError(f'No artifact "{identifier}".')


class TooLarge(ToolError):
    """A query needs more rows or memory than it may have. The message quotes no data."""


@dataclass(frozen=True)
class QueryContext:
    """The run on whose behalf a query is made."""

    artifact: Callable[[str], pa.Table] = _no_artifact
    """Gives the table that `artifacts.identifier` means."""
    now: datetime | None = None
    timezone: str = "UTC"
    seed: int = 0
    memory_mb: int = 4096

    def require_room(self, size: int, what: str) -> None:
        if size > self.memory_mb * 2**20:
            fix = "Select fewer columns, or filter or aggregate in SQL."
            said = f"{what} is larger than the limit of {self.memory_mb:,} MB. {fix}"
            raise TooLarge(with_setting(said, "memory_mb"))


@dataclass(frozen=True)
class Doubt:
    """A way in which a table may differ from what its reader assumes. It warns each query that it bears on."""

    kind: str
    """A short plural phrase that heads the one line for several of its kind, such as "Total rows were set aside"."""
    text: str
    """What was found and what was done, in whole sentences, with no advice."""
    column: str | None = None
    """Only a query that uses this column is warned. None warns every query of the table."""
    advice: str | None = None
    """The option that would settle it. It is for whoever declares the source, never for the planner."""
    table: str | None = None
    """The table's label, which its back end fills in."""


@dataclass(frozen=True)
class QueryResult:
    table: pa.Table
    warnings: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    """What was read: "source.table", or "source" for a file or a frame. Artifacts are not listed."""
    doubts: tuple[Doubt, ...] = ()
    views: tuple[View, ...] = ()
    """The declared views that were read, directly or not. `tables` has those that they are made from."""


@dataclass(frozen=True)
class ColumnInfo:
    name: str
    type: str
    values: tuple[Sample, ...] = ()
    """Every value in the table's sampled rows, where there are only a few."""
    samples: tuple[Sample, ...] = ()
    """Otherwise, a few of them, shortened."""
    comment: str | None = None
    has_nulls: bool | None = None
    """Whether it is NULL in a sampled row. None where no row was sampled."""
    range: tuple[Sample, ...] = ()
    """The least and the greatest number or date in the sampled rows."""
    is_unique: bool | None = None
    """Whether no value repeats in the sampled rows. None where there are too few to tell."""
    unit: str | None = None
    """What its numbers count, as the file marks them: "USD", "$", "%" or "thousands"."""
    nulls: int | None = None
    """How many of the sampled rows are NULL. None where no row was sampled."""
    text_because: str | None = None
    """The cell that kept a column of mostly numbers or dates as text."""
    _vocabulary: tuple[str, ...] = field(default=(), repr=False)
    """Short texts that it holds, to be looked up by a question's words."""
    _sketch: tuple[int, ...] = field(default=(), repr=False)
    """The least hashes of its values, in order, from which its overlap with another column is estimated."""


@dataclass(frozen=True)
class TableInfo:
    name: str
    sql_name: str
    """How a query with no `source` spells it: `shop.Invoice`, or `orders` for a file."""
    columns: tuple[ColumnInfo, ...] = ()
    primary_key: tuple[str, ...] = ()
    row_count: int | None = None
    """None where counting would take too long."""
    sampled_rows: int = 0
    is_view: bool = False
    problem: str | None = None
    """Why it could not be read."""
    comment: str | None = None
    notes: tuple[str, ...] = ()
    """What is certain: the titles and footnotes around a file's table, and how it was read."""
    doubts: tuple[str, ...] = ()
    """What is not: each query that one bears on is warned."""
    family: str | None = None
    """The `sql_name` of the table that unites this file with its like-shaped siblings."""
    sql: str | None = None
    """The query of a declared view."""
    _advice: tuple[str, ...] = field(default=(), repr=False)
    """The options that would settle its doubts, for `planloom catalog`."""
    _rows: tuple[str, ...] = field(default=(), repr=False)
    """Each row as JSON, if the table is tiny."""


@dataclass(frozen=True)
class SourceInfo:
    name: str
    kind: str
    dialect: str
    description: str | None
    writable: bool
    tables: tuple[TableInfo, ...] = ()
    problem: str | None = None
    """Why it could not be read."""
    skipped: tuple[str, ...] = ()
    """The files of a folder that are not read, each with the reason."""


@dataclass(frozen=True)
class Relationship:
    """`columns` of `table` refer to `target_columns` of `target`. Tables go by their `sql_name`."""

    table: str
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]
    origin: str
    """`declared` by the database, stated by the `user`, or `inferred` from names and values."""

    @property
    def condition(self) -> str:
        pairs = zip(self.columns, self.target_columns, strict=True)
        return " AND ".join(f"{self.table}.{quoted(ours)} = {self.target}.{quoted(theirs)}" for ours, theirs in pairs)
