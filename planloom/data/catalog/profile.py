"""What a column holds, judged from a table's first rows."""

import json
import math
import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice

from planloom.data.records import ColumnInfo, Sample, TableInfo

SAMPLED_ROWS = 10_000
MAX_TEXT = 60
SKETCH_SIZE = 64
_MAX_VALUES, _MAX_NUMBERS, _SAMPLES, _VOCABULARY = 25, 8, 3, 300
# A table of at most so many rows and characters is shown whole.
_TINY_ROWS, _TINY_TEXT = 20, 1_000
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+\-Z]+)?")
_CONTACT = re.compile(r"\S@\S+\.|://|^\+?(?:[ ().-]*\d){7}")
_LETTER = re.compile(r"[^\W\d_]")


def profiled(table: TableInfo, sample: Sequence[Sequence[object]]) -> TableInfo:
    """The table with what its first rows show. Fewer than were asked for are all that it has."""
    columns = tuple(
        replace(profile(column.name, column.type, [row[position] for row in sample]), comment=column.comment)
        for position, column in enumerate(table.columns)
    )
    rows = len(sample) if len(sample) < SAMPLED_ROWS else table.row_count and max(table.row_count, SAMPLED_ROWS)
    return replace(table, columns=columns, row_count=rows, sampled_rows=len(sample), _rows=whole_rows(sample))


def whole_rows(rows: Sequence[Sequence[object]]) -> tuple[str, ...]:
    """All of a table's rows as JSON, or none if they are too many, too long, or hold people's contact details."""
    if len(rows) > _TINY_ROWS or any(isinstance(cell, bytes) for row in rows for cell in row):
        return ()
    if any(isinstance(c, str) and _CONTACT.search(c[:_TINY_TEXT]) and not _DATE.fullmatch(c) for r in rows for c in r):
        return ()
    cells = ([None if c is None else float(c) if isinstance(c, Decimal) else _sample(c) for c in row] for row in rows)
    texts = tuple(json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in cells)
    return texts if sum(map(len, texts)) <= _TINY_TEXT else ()


def profile(name: str, type: str, cells: Iterable[object]) -> ColumnInfo:
    """Lists the values of a column of categories, and otherwise takes samples."""
    everything = list(cells)
    present = [cell for cell in everything if cell is not None]
    distinct = dict.fromkeys(_sample(cell) for cell in present if not isinstance(cell, bytes))
    texts = [value for value in distinct if isinstance(value, str)]
    span = _range(present, distinct)
    is_listed = _is_categorical(distinct, texts, len(present))
    phrases = (text for text in texts if len(text) <= MAX_TEXT and _LETTER.search(text) and not _CONTACT.search(text))
    hashes = (zlib.crc32(str(v).encode(errors="replace")) for v in distinct if not isinstance(v, float | bool))
    return ColumnInfo(
        name,
        type,
        values=tuple(sorted(distinct, key=lambda value: (isinstance(value, str), value))) if is_listed else (),
        samples=() if is_listed else tuple(map(_shortened, islice(distinct, _SAMPLES))),
        has_nulls=len(present) < len(everything) if everything else None,
        nulls=len(everything) - len(present) if everything else None,
        range=span,
        is_unique=len(distinct) == len(present) if len(present) > 1 and distinct else None,
        _vocabulary=tuple(islice(phrases, _VOCABULARY)),
        _sketch=tuple(sorted(hashes)[:SKETCH_SIZE]),
    )


def _sample(cell: object) -> Sample:
    if isinstance(cell, str | int) or (isinstance(cell, float) and math.isfinite(cell)):
        return cell
    return str(cell)


def _is_categorical(distinct: Collection[Sample], texts: list[str], count: int) -> bool:
    if len(distinct) > (_MAX_VALUES if texts else _MAX_NUMBERS):
        return False
    if any(len(text) > MAX_TEXT or _CONTACT.search(text) or _DATE.fullmatch(text) for text in texts):
        return False
    # Categories repeat. A handful of values is listed anyway, as samples would show them all.
    return len(distinct) <= _SAMPLES or len(distinct) <= count * 2 / 3


def _range(cells: list[object], distinct: Collection[Sample]) -> tuple[Sample, ...]:
    if not distinct:
        return ()
    if all(isinstance(value, str) and _DATE.fullmatch(value) for value in distinct):
        return min(distinct), max(distinct)
    numbers = [cell for cell in cells if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)]
    if len(numbers) < len(cells):
        return ()
    finite = [number for number in numbers if isinstance(number, int) or math.isfinite(number)]
    ends = (min(finite), max(finite)) if finite else ()
    return tuple(float(end) if isinstance(end, Decimal) else end for end in ends)


def _shortened(value: Sample) -> Sample:
    return value[:MAX_TEXT] + "..." if isinstance(value, str) and len(value) > MAX_TEXT else value
