"""A chart as a standalone Vega-Lite spec, and that spec as a picture, which a process of its own draws."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from planloom.artifacts.chart_times import count_periods, localised, with_local_times
from planloom.artifacts.charts import INPUT_KEYS, drawable, objects, unescaped
from planloom.errors import LimitError, SettingsError, UsageError
from planloom.extras import needs_extra
from planloom.values import Table
from planloom.values.tables import to_rows

_SECONDS = 30
_CATEGORY_WIDTH, _LEAST_WIDTH = 20, 300
_TITLE_PADDING, _LONGEST_LABEL = 14, 40
_FACETS = {"facet", "row", "column"}
_SIZES = {"width", "step", "discreteWidth", "continuousWidth"}
_MOST_EMBEDDED = 2**20
_SCHEMA = "https://vega.github.io/schema/vega-lite/v6.json"
_PATH_SIGNS = re.compile(r"""[.\[\]'"\\]""")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def standalone(title: str, spec: dict[str, Any], table: Table, timezone: str | None) -> dict[str, Any]:
    """The spec with its rows inside, and its times as they read in `timezone`. `spec` is changed on the way."""
    rows = to_rows(table.arrow)
    zone = ZoneInfo(timezone) if timezone else None
    for name in table.arrow.column_names:
        uses = [part for part in objects(spec) if part.get("field") in (name, _escaped(name))]
        for row, cell in zip(rows, localised([row[name] for row in rows], uses, zone), strict=True):
            row[name] = cell
    spec = with_local_times(spec, zone)
    size = {"width": _LEAST_WIDTH} if _is_sliver(spec, rows) else {}
    _name_fields_literally(spec, set(table.arrow.column_names))
    whole = {"$schema": _SCHEMA, "title": title, **size, **spec, "data": {"values": drawable(rows)}}
    return dict(_printable(whole))


def _is_sliver(spec: dict[str, Any], rows: list[dict[str, Any]]) -> bool:
    """Vega-Lite gives each category a fixed width, however few there are. A plot of several views keeps that."""
    encodings = [part["encoding"] for part in objects(spec) if isinstance(part.get("encoding"), dict)]
    is_one_view = ("mark" in spec or "layer" in spec) and not any(_FACETS & {*each} for each in encodings)
    is_sized = any(_SIZES & {*part} for part in objects([spec.get("layer"), spec.get("config")]))
    across = [each[channel] for each in encodings for channel in ("x", "xOffset") if channel in each]
    fields = {unescaped(str(each["field"])) for each in objects(across) if "field" in each and "aggregate" not in each}
    if not (is_one_view and rows and fields) or is_sized:
        return False
    places = len({tuple(str(row.get(field)) for field in fields) for row in rows})
    if not fields <= rows[0].keys():  # A transform makes it.
        folded = [len(part["fold"]) for part in objects(spec) if isinstance(part.get("fold"), list)]
        places = places * max(folded) if folded else len(rows)
    # However many times there are, a unit such as "month" may leave few.
    units = [each["timeUnit"] for each in objects(across) if isinstance(each.get("timeUnit"), str)]
    if len(fields) == 1 and units and (periods := count_periods([row.get(*fields) for row in rows], units[0])):
        places = periods
    return places * _CATEGORY_WIDTH < _LEAST_WIDTH


def draw(identifier: str, chart: dict[str, Any], suffix: str) -> bytes:
    """A standalone spec as ".svg" or ".png"."""
    if importlib.util.find_spec("vl_convert") is None:
        raise SettingsError(f"{needs_extra('Drawing a chart', 'charts')} A .json file needs none.")
    command = [sys.executable, "-P", str(Path(__file__).with_name("renderer.py")), suffix, str(_SECONDS)]
    # The spec's times have no offset, and in UTC none of them is skipped or repeated.
    environment = {name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ} | {"TZ": "UTC"}
    try:
        done = subprocess.run(
            command,
            input=json.dumps(_with_room(chart)).encode(),
            capture_output=True,
            env=environment,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise LimitError(
            f'The chart "{identifier}" was not drawn in {_SECONDS} seconds. Give it fewer marks, ticks or facets.'
        ) from None
    if done.returncode < 0:
        raise LimitError(
            f'The renderer was stopped while drawing "{identifier}", probably for lack of memory. '
            "Make the chart smaller, or give it fewer marks, ticks or facets."
        )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        reason = " ".join(line for line in lines if not line.lstrip().startswith("at "))
        raise UsageError(f'The chart "{identifier}" can\'t be drawn. Correct its spec. {reason:.400}')
    return done.stdout


def compact_picture(identifier: str, chart: dict[str, Any]) -> tuple[bytes, str]:
    """A picture small enough to embed in a page, with its suffix. An SVG is sharper, but grows with its marks."""
    for suffix in (".svg", ".png"):
        if len(picture := draw(identifier, chart, suffix)) <= _MOST_EMBEDDED:
            return picture, suffix
    raise LimitError(f'The picture of "{identifier}" is too large to show here. Export it to a file.')


def _with_room(chart: dict[str, Any]) -> dict[str, Any]:
    """Keeps axis titles clear of labels, which are measured in Arial. A viewer without it draws them a sixth wider."""
    config = _as_dict(chart.get("config"))
    texts = (cell for row in chart["data"]["values"] for cell in row.values() if isinstance(cell, str))
    beside_names = {"titlePadding": _TITLE_PADDING + min(max(map(len, texts), default=0), _LONGEST_LABEL) // 2}
    room = {"axis": {"titlePadding": _TITLE_PADDING, "maxExtent": 1000}, "axisYDiscrete": beside_names}
    if _as_dict(config.get("axisXDiscrete")).get("labelAngle") != 0:
        room["axisXDiscrete"] = beside_names
    merged = {part: ours | _as_dict(config.get(part)) for part, ours in room.items()}
    return {**chart, "config": {"font": "Arial, Liberation Sans, sans-serif", **config, **merged}}


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _escaped(name: str) -> str:
    return _PATH_SIGNS.sub(r"\\\g<0>", name)


def _name_fields_literally(spec: dict[str, Any], columns: set[str]) -> None:
    """Vega-Lite reads "a.b" and "a[0]" as paths into a value, unless they are escaped."""

    def literal(value: Any) -> Any:
        if isinstance(value, list):
            return [literal(item) for item in value]
        return _escaped(value) if isinstance(value, str) and value in columns else value

    for view in list(objects(spec)):
        for definition in objects([view.get("encoding"), view.get("facet")]):
            name = definition.get("field")
            if isinstance(name, str) and (name in columns or "\\" in name) and _PATH_SIGNS.search(name):
                definition.setdefault("title", _title(definition, name if name in columns else unescaped(name)))
    for part in list(objects(spec)):
        keys = [*INPUT_KEYS, "repeat", "row", "column", "layer", *(["value"] if "pivot" in part else [])]
        part.update({key: literal(part[key]) for key in keys if key in part})


def _title(definition: dict[str, Any], name: str) -> str:
    """Vega-Lite's own would show the backslashes."""
    if isinstance(operation := definition.get("aggregate"), str):
        return f"{operation.capitalize()} of {name}"
    detail = "binned" if definition.get("bin") else definition.get("timeUnit")
    return f"{name} ({detail})" if isinstance(detail, str) else name


def _printable(value: Any) -> Any:
    """Without the characters that an SVG file can't hold."""
    if isinstance(value, dict):
        return {_printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_printable(item) for item in value]
    return _NOT_XML.sub("\ufffd", value) if isinstance(value, str) else value
