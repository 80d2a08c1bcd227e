"""The types of a sheet's columns, whose cells may be numbers and dates already, or be typed as text."""

from collections.abc import Mapping
from datetime import date, datetime, time

import pyarrow as pa

from planloom import cancellation
from planloom.data.files.formats import Findings
from planloom.data.files.formats.amounts import names_a_code
from planloom.data.files.formats.grid import Kind, Row, is_blank, kind_of
from planloom.data.files.formats.inference import ColumnConverter, SerialDates
from planloom.data.files.formats.numbers import NumberStyle
from planloom.data.files.formats.options import FileOptions
from planloom.data.names import find
from planloom.text import shorten
from planloom.values.tables import as_text, from_columns


def typed_table(columns: Mapping[str, Row], options: FileOptions, style: NumberStyle) -> tuple[pa.Table, Findings]:
    typed, findings = {}, Findings()
    for name, cells in columns.items():
        cancellation.check()
        typed[name], found = _typed(name, cells, options, style)
        findings.add(found)
    return from_columns(typed), findings


def one_kind_of_date(cells: Row) -> Row:
    """Midnight is read as a date, even in a column of timestamps."""
    if set(map(type, cells)) - {type(None)} == {date, datetime}:
        return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return cells


def _typed(name: str, cells: Row, options: FileOptions, style: NumberStyle) -> tuple[Row, Findings]:
    if find(name, options.text):
        return [None if cell is None else as_text(cell) for cell in cells], Findings()
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {str}:
        column = ColumnConverter(name, options, style)
        converted = column.convert(pa.array(cells, pa.string()))
        # Whoever typed an id as text meant it.
        is_code = _is_number(converted) and names_a_code(name) and not options.decimal and not column.findings().units
        return (
            (cells, Findings())
            if is_code or converted.type == pa.bool_()
            else (converted.to_pylist(), column.findings())
        )
    found = Findings()
    if str in kinds:
        cells, found = _partly_text(name, cells, kinds - {str}, options, style)
    figures = [cell for cell in cells if type(cell) in (int, float)]
    (serial_dates := SerialDates(name)).see(pa.array([min(figures), max(figures)] if figures else []))
    found.doubts += serial_dates.doubts()
    return one_kind_of_date(cells), found


def _partly_text(
    name: str, cells: Row, kinds: set[type], options: FileOptions, style: NumberStyle
) -> tuple[Row, Findings]:
    """Text among numbers or dates. One cell of their kind stands for them, so that the text is read as that kind."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    values = [cell for cell in cells if cell is not None and not isinstance(cell, str)]
    column, found = ColumnConverter(name, options, style), Findings()
    if kinds <= {int, float}:
        # 4000.1 may be another code than "4000.10".
        shortened = {text.rstrip("0") for text in texts if "." in text and text.endswith("0")}
        stand_ins = ["0", *(shortened.intersection(map(repr, values)) if shortened and not options.decimal else ())]
        converted = column.convert(pa.array(stand_ins + texts))
        is_unclear = column.findings().units.get(name) == "%" and max(map(abs, values)) > 1
        fits = _is_number(converted) and not is_unclear
    elif kinds <= {date, datetime}:
        converted = column.convert(pa.array(["2000-01-01", *texts]))
        fits = converted.type in (pa.date32(), pa.timestamp("us"))
    else:
        return cells, found
    if fits:
        read = iter(converted.to_pylist()[-len(texts) :])
        return [next(read) if isinstance(cell, str) else cell for cell in cells], column.findings()
    found = column.findings() if converted.type == pa.string() else found
    odd = [text for text in texts if kind_of(text) is Kind.TEXT]
    if len(odd) <= len(values) and not found.text_because:
        found.text_because[name] = shorten(next(text for text in odd + texts if not is_blank(text)), 60)
    return cells, found


def _is_number(cells: pa.Array) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type))
