"""Records as a table: every page of them, flat, and typed from the describe even where there are none."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from planloom.data.backend import MAX_ROWS
from planloom.data.databases.salesforce.client import Record, SalesforceClient
from planloom.data.databases.salesforce.selection import SelectedColumn
from planloom.data.records import QueryContext
from planloom.errors import ToolError
from planloom.text import short_repr
from planloom.values.tables import from_columns

_DECIMALS = ("currency", "double", "percent")
_UNTYPED = ("anyType", "address", "location", "complexvalue", "json")
_TYPES: dict[str, tuple[Callable[[Any], Any], pa.DataType]] = {
    "boolean": (bool, pa.bool_()),
    "int": (int, pa.int64()),
    "long": (int, pa.int64()),
    "float": (float, pa.float64()),
    "date": (date.fromisoformat, pa.date32()),
    "datetime": (datetime.fromisoformat, pa.timestamp("us", "UTC")),
    "time": (lambda text: time.fromisoformat(text.removesuffix("Z")), pa.time64("us")),
}
_CELL_BYTES = 64


class RecordReader:
    """Reads one result."""

    def __init__(self, client: SalesforceClient, context: QueryContext) -> None:
        self._client = client
        self._context = context
        self._size = 0

    def table(self, page: Record, columns: Sequence[SelectedColumn], names: Sequence[str]) -> pa.Table:
        if page["totalSize"] > MAX_ROWS:
            raise ToolError(
                f"This query needs more than {MAX_ROWS:,} records, the most that are copied out of Salesforce. "
                "Filter or aggregate in SOQL, with `source`."
            )
        rows = self._rows(page, columns)
        fields, arrays = [], []
        for position, (name, column) in enumerate(zip(names, columns, strict=True)):
            cells = [row[position] for row in rows]
            kind = _arrow_type(column, cells)
            part = from_columns({name: cells}) if kind is None else pa.table({name: pa.array(cells, kind)})
            fields.append(part.field(0))
            arrays.append(part.column(0))
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    def _rows(self, page: Record, columns: Sequence[SelectedColumn]) -> list[list[Any]]:
        rows = []
        for record in self._client.records(page):
            rows.append([self._cell(_value(record, column.name), column) for column in columns])
            self._context.require_room(self._size, "The result")
        return rows

    def _cell(self, value: Any, column: SelectedColumn) -> Any:
        self._size += _CELL_BYTES + (len(value) if isinstance(value, str) else 0)
        if column.children:
            names = [child.name for child in column.children]
            return [dict(zip(names, row, strict=True)) for row in self._rows(value, column.children)] if value else []
        kind = column.field.type
        if value is None or kind in _UNTYPED:
            return value
        try:
            return Decimal(value) if kind in _DECIMALS else _TYPES[kind][0](value) if kind in _TYPES else str(value)
        except (ValueError, TypeError, ArithmeticError):
            raise ToolError(f"Salesforce gave {short_repr(value)} for {column.name}, which is no {kind}.") from None


def _value(record: Record, path: str) -> Any:
    steps = path.split(".")
    # An aggregate's record is flat: Account.Name comes as Name.
    if record["attributes"]["type"] == "AggregateResult":
        steps = steps[-1:]
    value: Any = record
    for step in steps:
        if value is None:
            break
        key = step if step in value else next((key for key in value if key.lower() == step.lower()), None)
        value = value.get(key)
    return value


def _arrow_type(column: SelectedColumn, cells: Sequence[Any]) -> pa.DataType | None:
    """None where it is for the values to decide."""
    kind = column.field.type
    if kind in _UNTYPED:
        return None
    if kind not in _DECIMALS:
        return _TYPES[kind][1] if kind in _TYPES else pa.string()
    # The API stores more decimal places than a field declares, if it is given them.
    numbers = [cell for cell in cells if cell is not None]
    scale = max([column.field.scale, *(-number.as_tuple().exponent for number in numbers)])
    digits = scale + max([1, *(number.adjusted() + 1 for number in numbers)])
    return pa.decimal128(38, scale) if digits <= 38 else None
