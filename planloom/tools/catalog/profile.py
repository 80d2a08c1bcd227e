"""What a column holds, judged from a table's first rows."""

import math
from collections.abc import Iterable

from planloom.tools.catalog.records import ColumnInfo, Sample

SAMPLED_ROWS = 10_000
MAX_TEXT = 60
_MAX_VALUES, _MAX_NUMBERS, _SAMPLES = 25, 8, 3


def profile(name: str, type: str, cells: Iterable[object]) -> ColumnInfo:
    """Lists the values of a column that has few, and otherwise takes samples."""
    distinct: dict[Sample, None] = {}
    for cell in cells:
        if cell is not None and not isinstance(cell, bytes):
            distinct[cell if isinstance(cell, int | float) and math.isfinite(cell) else str(cell)] = None
            if len(distinct) > _MAX_VALUES:
                break
    texts = [value for value in distinct if isinstance(value, str)]
    if len(distinct) <= (_MAX_VALUES if texts else _MAX_NUMBERS) and all(len(text) <= MAX_TEXT for text in texts):
        return ColumnInfo(name, type, values=tuple(sorted(distinct, key=lambda value: (isinstance(value, str), value))))
    samples = [v[:MAX_TEXT] + "..." if isinstance(v, str) and len(v) > MAX_TEXT else v for v in distinct]
    return ColumnInfo(name, type, samples=tuple(samples[:_SAMPLES]))
