"""A chart's times as a clock in its run's zone shows them.

They are written with no offset, which JavaScript both reads and shows as local time. So a chart is the same picture
wherever it is drawn.
"""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

_WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(Z|[+-]\d\d(:?\d\d)?)")
_PERIODS = {"year": "%Y", "month": "%m", "week": "%U", "date": "%d", "day": "%w", "hours": "%H", "minutes": "%M"}


def localised(cells: list[Any], uses: list[dict[str, Any]], zone: ZoneInfo | None) -> list[Any]:
    """A column, given the parts of the spec that name it. With no `zone`, each time keeps its own."""
    if any(_asks_for_utc(use) for use in uses):
        return cells
    if any(use.get("type") == "temporal" or "timeUnit" in use for use in uses):
        # JavaScript reads a bare date as UTC and shows it in local time: west of Greenwich, a day early.
        midnight = datetime.min.time()
        return [datetime.combine(cell, midnight) if type(cell) is date else _on_the_clock(cell, zone) for cell in cells]
    if any(use.get("type") in ("nominal", "ordinal") for use in uses):
        # As labels, the two times of an hour that comes twice must stay apart.
        return [_in_zone(cell, zone) for cell in cells]
    return [_on_the_clock(cell, zone) if isinstance(cell, datetime) else cell for cell in cells]


def with_local_times(spec: Any, zone: ZoneInfo | None) -> Any:
    """A time in the spec itself, such as the end of a scale, moves with the data."""
    if isinstance(spec, list):
        return [with_local_times(item, zone) for item in spec]
    if isinstance(spec, dict):
        is_label = spec.get("type") in ("nominal", "ordinal") and "timeUnit" not in spec
        return spec if is_label or _asks_for_utc(spec) else {k: with_local_times(v, zone) for k, v in spec.items()}
    moved = _on_the_clock(spec, zone)
    return moved.isoformat() if isinstance(moved, datetime) else moved


def count_periods(cells: list[Any], unit: str) -> int | None:
    """How many values a Vega-Lite time unit makes of them, if that can be told."""
    if "second" in unit or "dayofyear" in unit or not all(isinstance(cell, date | None) for cell in cells):
        return None
    pattern = "".join(code for name, code in _PERIODS.items() if name in unit)
    return len({cell and (f"{cell:{pattern or '-'}}", "quarter" in unit and (cell.month - 1) // 3) for cell in cells})


def _asks_for_utc(use: dict[str, Any]) -> bool:
    unit, scale = use.get("timeUnit"), use.get("scale")
    is_utc = bool(unit.get("utc")) or "utc" in str(unit.get("unit")) if isinstance(unit, dict) else "utc" in str(unit)
    return is_utc or (isinstance(scale, dict) and scale.get("type") == "utc")


def _in_zone(cell: Any, zone: ZoneInfo | None) -> Any:
    with suppress(OverflowError):
        if zone and isinstance(cell, datetime) and cell.tzinfo:
            return cell.astimezone(zone)
    return cell


def _on_the_clock(cell: Any, zone: ZoneInfo | None) -> Any:
    if isinstance(cell, str) and _WITH_OFFSET.fullmatch(cell):
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell)
    return _in_zone(cell, zone).replace(tzinfo=None) if isinstance(cell, datetime) else cell
