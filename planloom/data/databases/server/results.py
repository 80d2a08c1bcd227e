"""A server's rows as a table of Planloom's values, read no further than the memory limit."""

from contextlib import closing
from sys import getsizeof
from typing import Any

import pyarrow as pa

from planloom.data.databases.server.driver import Rows
from planloom.data.naming import unique
from planloom.data.records import QueryContext
from planloom.values import tables


def collect(found: Rows, context: QueryContext, what: str) -> tuple[pa.Table, list[str]]:
    """The table and its warnings."""
    names, warnings = unique([field.name for field in found.fields])
    columns: list[list[Any]] = [[] for _ in names]
    size = 0
    with closing(found.rows) as rows:
        for row in rows:
            for cells, cell in zip(columns, row, strict=True):
                cells.append(bytes(cell) if type(cell) is memoryview else cell)
                size += _size(cells[-1])
            context.require_room(size, what)
    return tables.assemble(list(map(_column, names, found.fields, columns))), warnings


def _column(name: str, field: pa.Field, cells: list[Any]) -> tables.Column:
    if all(cell is None for cell in cells):
        return pa.field(name, field.type), pa.nulls(len(cells), field.type)
    return tables.column(name, cells)


def _size(cell: Any) -> int:
    if isinstance(cell, dict):
        return getsizeof(cell) + sum(map(_size, cell.items()))
    return getsizeof(cell) + (sum(map(_size, cell)) if isinstance(cell, list | tuple) else 0)
