"""Copies the needed part of a server's table into Arrow, for a DuckDB query.

A condition is passed on only in a form that keeps every row which DuckDB would keep. So the order of text, which
depends on a collation, never is, and bounds on fractions and on moments are widened.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from planloom.data.backend import Condition, Scan, ScanRequest, require_copyable, scan_of
from planloom.data.databases.server.comparisons import special_columns, with_doubts
from planloom.data.databases.server.driver import Driver, Relation, collect, typed
from planloom.data.records import QueryContext
from planloom.data.sql.statement import Statement

_MAX_PUSHED_VALUES = 1000
_INTEGERS = {"smallint", "integer", "int", "bigint"}
_NUMBERS = {*_INTEGERS, "numeric", "decimal", "real", "float", "double"}
_TEXTS = {"text", "character", "varchar", "nvarchar", "varchar2", "string"}
_MOMENTS = {"date", "timestamp", "datetime"}


def pull(
    driver: Driver,
    connection: sa.Connection,
    relation: Relation,
    label: str,
    request: ScanRequest,
    context: QueryContext,
    origin: Statement | None = None,
) -> Scan:
    """`origin` is what to read in place of the whole table."""
    columns = {column.name: column for column in driver.columns(connection, relation)}
    origin = where(
        origin or driver.origin(connection, relation),
        request.conditions,
        {name: (driver.quoted(connection, name), column.type) for name, column in columns.items()},
    )
    selected = [driver.selected(driver.quoted(connection, name), columns[name]) for name in request.columns]
    sql = driver.select(selected, origin.sql, request.most_rows)
    table, _ = collect(
        driver.read(connection, Statement(sql, origin.params)), context, f"The part of {label} that this query needs"
    )
    require_copyable(table.num_rows, 0, label, context)
    table = typed(table, columns.values(), driver.dialect)
    special = special_columns(connection, driver.dialect, relation)
    return with_doubts(scan_of(label, table), table, label, special, request.conditions)


def where(origin: Statement, conditions: Sequence[Condition], columns: Mapping[str, tuple[str, str]]) -> Statement:
    """What follows FROM, with the conditions that can be passed on. `columns` has each one's quoted name and type."""
    params = dict(origin.params)

    def mark(value: Any) -> str:
        params[name := f"p{len(params)}"] = value
        return f"${name}"

    clauses = [clause for each in conditions for clause in _clauses(*columns[each.column], each, mark)]
    return Statement(origin.sql + (f" WHERE {' AND '.join(clauses)}" if clauses else ""), params)


def _clauses(name: str, type_name: str, condition: Condition, mark: Callable[[Any], str]) -> list[str]:
    kind = "array" if "[" in type_name else re.split(r"[ (]", type_name.lower())[0]
    operator, values = condition.operator, condition.values
    exact = _exact(kind, operator, values) if len(values) <= _MAX_PUSHED_VALUES else None
    if exact:
        marks = ", ".join(map(mark, exact))
        return [f"{name} IN ({marks})" if operator == "=" else f"{name} {operator} {marks}"]
    if not (bounds := _bounds(kind, values)):
        return []
    sides = [(">=", bounds[0], operator[0] in ">="), ("<=", bounds[1], operator[0] in "<=")]
    return [f"{name} {sign} {mark(bound)}" for sign, bound, applies in sides if applies]


def _exact(kind: str, operator: str, values: Sequence[Any]) -> Sequence[Any] | None:
    """The values, where the server compares them as DuckDB does."""
    types = set(map(type, values))
    if kind in _INTEGERS and types == {int} and all(abs(value) < 2**63 for value in values):
        return values
    if operator != "=":
        return None
    if kind == "uuid":
        with suppress(ValueError):
            return [UUID(str(value)) for value in values]
    is_text = kind in _TEXTS and types == {str} and not any("\0" in value for value in values)
    return values if is_text or (kind == "boolean" and types == {bool}) else None


def _bounds(kind: str, values: Sequence[Any]) -> tuple[Any, Any] | None:
    """Two values that lie outside all of these, whatever the rounding or the time zone."""
    with suppress(ValueError, ArithmeticError):
        if kind in _NUMBERS and all(type(v) in (int, float, Decimal) and abs(v) < 10**30 for v in values):
            low, high = float(min(values)), float(max(values))
            return low - abs(low) * 1e-6 - 1e-9, high + abs(high) * 1e-6 + 1e-9
        if kind in _MOMENTS and all(re.match(r"\d{4}-\d\d-\d\d(?:$|[ T]\d)", str(value)) for value in values):
            days = [date.fromisoformat(str(value)[:10]) for value in values]
            return str(min(days) - timedelta(days=2)), str(max(days) + timedelta(days=3))
    return None
