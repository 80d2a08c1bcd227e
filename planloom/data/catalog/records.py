"""What is known about a source, a table, a column and a link. Every field is plain JSON data."""

from dataclasses import dataclass, field

from planloom.data.catalog.names import quoted

Sample = str | int | float | bool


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
