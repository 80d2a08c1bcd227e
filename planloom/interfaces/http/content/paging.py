"""A table a page at a time, in its own order or sorted by a column.

A sort is stable in both directions, and puts missing values last, so pages never overlap or skip a row.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from planloom import Artifact
from planloom.artifacts import Draft
from planloom.artifacts.artifact import unsaved
from planloom.errors import UsageError, suggest
from planloom.interfaces.http import shapes
from planloom.interfaces.http.content.cache import Cache
from planloom.interfaces.http.json_values import Cuts, within
from planloom.values import Table
from planloom.values.tables import cells_of, is_boxed

_CACHE_BYTES = 512 * 2**20
# A page that ends within these rows is read without the rest of the table.
_HEAD_ROWS = 2000
_MOST_COLUMNS, _MOST_CELLS = 1000, 50_000
_PAGE_CHARACTERS, _LEAST_CELL_CHARACTERS = 4_000_000, 200


class RowsColumn(shapes.Column):
    sortable: bool
    unit: str | None = Field(description="What its numbers count, where that is certain. With `%` they are fractions.")


class Rows(shapes.Shape):
    """Part of a table of `total` rows. A very wide one gives fewer rows than were asked for."""

    columns: list[RowsColumn]
    rows: list[list[Any]]
    offset: int
    total: int
    cut: shapes.Cut
    cut_cells: list[tuple[int, int]] = Field(description="The row and column, in this page, of each cell that is cut.")


class Pager:
    def __init__(self) -> None:
        self._cache = Cache(_CACHE_BYTES, lambda kept: kept.get_total_buffer_size())

    def page(
        self, artifact: Artifact, offset: int, limit: int, sort: str | None, descending: bool, units: Mapping[str, str]
    ) -> Rows:
        if artifact.kind == "text":
            raise UsageError(f'The artifact "{artifact.identifier}" is text, so it has no rows. Get or download it.')
        cut, total = Cuts(), artifact.row_count or 0
        columns = cut.first("columns", list(artifact.columns.items()), _MOST_COLUMNS)
        width = max(len(columns), 1)
        count = max(0, min(limit, _MOST_CELLS // width, total - offset))
        if sort is None:
            # With no column, descending is the table's own order from its end.
            start = total - offset - count if descending else offset
            rows = self._cells(self._table(artifact, start + count).slice(max(start, 0), count)) if count else []
            rows = rows[::-1] if descending else rows
        else:
            table, order = self._ordered(artifact, sort, descending)
            # Arrow's `take` would first join the chunks of each whole column.
            picked = [table.slice(row, 1) for row in order.slice(min(offset, total), count).to_pylist()]
            rows = self._cells(pa.concat_tables(picked)) if picked else []
        characters = max(_LEAST_CELL_CHARACTERS, _PAGE_CHARACTERS // (max(count, 1) * width))
        written = [[within(cell, characters, characters) for cell in row] for row in rows]
        cut_cells = [(y, x) for y, row in enumerate(written) for x, (_, has_cut) in enumerate(row) if has_cut]
        return Rows(
            columns=[
                RowsColumn(
                    name=cut("columns", name, shapes.PARAGRAPH),
                    type=kind,
                    sortable=_is_sortable(kind),
                    unit=units.get(name),
                )
                for name, kind in columns
            ],
            rows=[[cell for cell, _ in row] for row in written],
            offset=offset,
            total=total,
            cut=cut.names + ["rows"] * bool(cut_cells),
            cut_cells=cut_cells,
        )

    def sorted(self, artifact: Artifact, sort: str, descending: bool) -> Artifact:
        """The artifact with its rows in the order of its sorted pages."""
        table, order = self._ordered(artifact, sort, descending)
        return replace(artifact, _load=lambda rows: Table(table.take(order), "rows"))

    def _ordered(self, artifact: Artifact, sort: str, descending: bool) -> tuple[pa.Table, pa.Array]:
        _require_sortable(artifact, sort)
        table = self._table(artifact, artifact.row_count or 0)
        return table, self._cache.get((artifact.digest, sort, descending), lambda: _order(table, sort, descending))

    def _table(self, artifact: Artifact, rows: int) -> pa.Table:
        """At least its first `rows`."""
        if rows <= _HEAD_ROWS and self._cache.peek(artifact.digest) is None:
            return artifact._table(rows).arrow
        return self._cache.get(artifact.digest, lambda: artifact._table().arrow)

    @staticmethod
    def _cells(table: pa.Table) -> list[tuple[Any, ...]]:
        indexes = range(min(table.num_columns, _MOST_COLUMNS))
        return list(zip(*(_values(table.field(index), table.column(index)) for index in indexes), strict=True))


def first_rows(table: Table, count: int, units: Mapping[str, str]) -> Rows:
    """The start of a table that is not stored."""
    head = unsaved(Draft.table("preview", "", Table(table.arrow.slice(0, count), "rows")), "", datetime.now(UTC))
    return Pager().page(head, 0, count, None, False, units).model_copy(update={"total": table.arrow.num_rows})


def _values(field: pa.Field, data: pa.ChunkedArray) -> list[Any]:
    try:
        return cells_of(field, data)
    except UsageError:  # A cell that Python can't hold, such as a date past the year 9999.
        if len(data) > 1:
            return [cell for row in range(len(data)) for cell in _values(field, data.slice(row, 1))]
        return [" ".join(data.combine_chunks().to_string(skip_new_lines=True)[1:-1].split())]


def _is_sortable(kind: str) -> bool:
    return not kind.startswith(("list", "dict"))


def _require_sortable(artifact: Artifact, name: str) -> None:
    columns = artifact.columns
    if name not in columns:
        raise UsageError(f'"{artifact.identifier}" has no column "{name:.200}" to sort by.{suggest(name, columns)}')
    if not _is_sortable(columns[name]):
        raise _unsortable(name)


def _unsortable(name: str) -> UsageError:
    return UsageError(f'The values of "{name:.200}", such as lists or dicts, have no order. Sort by another column.')


def _order(table: pa.Table, name: str, descending: bool) -> pa.Array:
    field, data = table.field(name), table[name]
    if is_boxed(field):
        cells = cells_of(field, data)
        try:
            is_missing = [cell is None or cell != cell for cell in cells]
            present = [row for row, missing in enumerate(is_missing) if not missing]
            present.sort(key=cells.__getitem__, reverse=descending)
        except (TypeError, ArithmeticError):
            raise _unsortable(name) from None
        return pa.array(present + [row for row, missing in enumerate(is_missing) if missing], pa.uint32())
    if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
        data = _alphabetical_ranks(data)
    if field.type == pa.uuid():
        data = pa.chunked_array([chunk.storage for chunk in data.chunks], field.type.storage_type)
    return pc.array_sort_indices(data, order="descending" if descending else "ascending").cast(pa.uint32())


def _alphabetical_ranks(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each text's place in Unicode's default order, which is a dictionary's: "Émile" comes before "zoe"."""
    import duckdb

    with duckdb.connect(
        config={"threads": 1, "temp_directory": "", "autoinstall_known_extensions": False}
    ) as connection:
        connection.register("texts", pa.table({"text": pc.unique(texts).drop_null()}))
        ordered = connection.sql("FROM texts ORDER BY text COLLATE en, encode(text)").to_arrow_table()["text"]
    return pc.index_in(texts, value_set=ordered.cast(texts.type).combine_chunks())
