"""A chart as a standalone Vega-Lite spec, and that spec as a picture, which a process of its own draws."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from typing import Any

from planloom.artifacts.charts import INPUT_KEYS, drawable, objects, unescaped
from planloom.errors import LimitError, SettingsError, UsageError
from planloom.extras import needs_extra
from planloom.values import Table
from planloom.values.tables import to_rows

_SECONDS = 30
_CATEGORY_WIDTH, _LEAST_WIDTH = 20, 300
_MOST_EMBEDDED = 2**20
_SCHEMA = "https://vega.github.io/schema/vega-lite/v6.json"
_PATH_SIGNS = re.compile(r"""[.\[\]'"\\]""")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def standalone(title: str, spec: dict[str, Any], table: Table) -> dict[str, Any]:
    """The spec with its rows inside. `spec` is changed on the way."""
    parts = list(objects(spec))
    temporal = [part.get("field") for part in parts if part.get("type") == "temporal" or "timeUnit" in part]
    rows = to_rows(table.arrow)
    for name in table.arrow.column_names:
        if name in temporal or _escaped(name) in temporal:
            for row in rows:
                # JavaScript reads a bare date as UTC and shows it in local time: west of Greenwich, a day early.
                if type(row[name]) is date:
                    row[name] = f"{row[name]}T00:00:00"
    size = {"width": _LEAST_WIDTH} if _is_sliver(spec, rows) else {}
    _name_fields_literally(spec, set(table.arrow.column_names))
    whole = {"$schema": _SCHEMA, "title": title, **size, **spec, "data": {"values": drawable(rows)}}
    return dict(_printable(whole))


def _is_sliver(spec: dict[str, Any], rows: list[dict[str, Any]]) -> bool:
    """Vega-Lite gives each category a fixed width, however few there are."""
    match spec:
        case {"encoding": {"x": {"type": "nominal" | "ordinal", "field": str(field)}} as channels} if rows:
            is_plain = field in rows[0] and "config" not in spec and not {"xOffset", "column", "facet"} & {*channels}
            return is_plain and len({str(row[field]) for row in rows}) * _CATEGORY_WIDTH < _LEAST_WIDTH
    return False


def draw(identifier: str, chart: dict[str, Any], suffix: str) -> bytes:
    """A standalone spec as ".svg" or ".png"."""
    if importlib.util.find_spec("vl_convert") is None:
        raise SettingsError(f"{needs_extra('Drawing a chart', 'charts')} A .json file needs none.")
    command = [sys.executable, "-P", str(Path(__file__).with_name("renderer.py")), suffix, str(_SECONDS)]
    # The zone is fixed so that a chart is the same picture on every machine.
    environment = {name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ} | {"TZ": "UTC"}
    try:
        done = subprocess.run(
            command, input=json.dumps(chart).encode(), capture_output=True, env=environment, timeout=_SECONDS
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
