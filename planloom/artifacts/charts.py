"""What makes a Vega-Lite spec fit to store. The renderer has no say, so the verdict is the same without it."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache, partial
from typing import Any

from planloom.errors import UsageError, suggest
from planloom.text import short_repr, shorten
from planloom.values import Table, jsonable

MAX_ROWS = 5_000
_MAX_CHARACTERS = 50_000
_MAX_VALUES = 5_000
_MAX_DEPTH = 32
_LISTED_FIELDS = 30

_MARKS = (
    *("arc", "area", "bar", "boxplot", "circle", "errorband", "errorbar", "geoshape"),
    *("line", "point", "rect", "rule", "square", "text", "tick", "trail"),
)
_CHANNELS = (
    *("x", "y", "x2", "y2", "xOffset", "yOffset", "xError", "xError2", "yError", "yError2", "theta", "theta2"),
    *("radius", "radius2", "longitude", "latitude", "longitude2", "latitude2", "color", "fill", "stroke", "opacity"),
    *("fillOpacity", "strokeOpacity", "strokeWidth", "strokeDash", "size", "angle", "shape", "text", "tooltip"),
    *("description", "detail", "key", "order", "time", "facet", "row", "column"),
)
_TYPES = ("quantitative", "temporal", "ordinal", "nominal", "geojson")
_COMPOSITIONS = ("layer", "concat", "hconcat", "vconcat")
# The fields that a transform makes when it has no "as".
_DEFAULT_OUTPUTS = {"fold": ["key", "value"], "density": ["value", "density"], "quantile": ["prob", "value"]}
# The keys under which a transform names the fields that it reads.
INPUT_KEYS = (
    *("field", "groupby", "fold", "flatten", "pivot", "density", "quantile"),
    *("regression", "loess", "on", "stack", "impute", "extent"),
)
_NO_DATA = "A chart has only the rows that are passed as `data`: join or add what it needs there."
_NO_LINKS = "A chart can't load or link to anything."
_REFUSED = {"data": _NO_DATA, "datasets": _NO_DATA, "url": _NO_LINKS, "href": _NO_LINKS, "usermeta": _NO_LINKS}
_CSS_URL = re.compile(r"(?i)\burl\(")
_ESCAPE = re.compile(r"\\(.)")
_PATH_HEAD = re.compile(r"(?:\\.|[^.\[\\])*")

_Values = Callable[[str], set[str] | None]


def checked_spec(identifier: str, spec: object, table: Table) -> str:
    """The spec as JSON text, if it can draw `table` and nothing else."""
    try:
        if not isinstance(spec, dict):
            raise UsageError(f'The spec must be a dict, such as {{"mark": "bar", ...}}, not {type(spec).__name__}.')
        if table.arrow.num_rows > MAX_ROWS:
            raise UsageError(
                f"It has {table.arrow.num_rows:,} rows, and a chart holds {MAX_ROWS:,}. Aggregate or sample them first."
            )
        if not table.arrow.num_columns:
            raise UsageError("Its data is empty. Check that there are rows before storing a chart.")
        _check_size(spec)
        text = json.dumps(drawable({key: value for key, value in spec.items() if key != "$schema"}))
        if len(text) > _MAX_CHARACTERS:
            raise UsageError(f"The spec is over {_MAX_CHARACTERS:,} characters. Pass values as `data`.")
        _check_self_contained(json.loads(text), "spec")
        _check_view(json.loads(text), "spec", set(table.arrow.column_names), [], cache(partial(_values, table)))
    except UsageError as error:
        raise UsageError(f'The chart "{identifier}" can\'t be stored. {error}') from None
    return text


def drawable(value: Any) -> Any:
    """As JSON values, with a Decimal as a number."""
    if isinstance(value, dict):
        return {str(jsonable(key)): drawable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [drawable(item) for item in value]
    if isinstance(value, Decimal):
        return jsonable(float(value)) if value.is_finite() else None
    return jsonable(value)


def objects(node: Any) -> Iterator[dict[str, Any]]:
    """Every dict in `node`, outermost first."""
    if isinstance(node, dict):
        yield node
    for child in _children(node):
        yield from objects(child)


def unescaped(field: str) -> str:
    return _ESCAPE.sub(r"\1", field)


def _values(table: Table, column: str) -> set[str] | None:
    """A column's values, as the names that a pivot gives them. None if the data has no such column."""
    from planloom.values.tables import to_rows

    if column not in table.arrow.column_names:
        return None
    cells = [drawable(row[column]) for row in to_rows(table.arrow.select([column]))]
    return {cell if isinstance(cell, str) else json.dumps(cell).removesuffix(".0") for cell in cells}


def _children(node: Any) -> list[Any]:
    return list(node.values()) if isinstance(node, dict) else list(node) if isinstance(node, list | tuple) else []


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _names(value: Any) -> list[str]:
    return [name for name in _listed(value) if isinstance(name, str)]


def _object(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{place} must be a dict, not {short_repr(value)}.")
    return value


def _items(view: dict[str, Any], key: str, place: str) -> list[tuple[Any, str]]:
    if not isinstance(items := view.get(key, []), list):
        raise UsageError(f"{place}.{key} must be a list.")
    return [(item, f"{place}.{key}[{number}]") for number, item in enumerate(items)]


def _check_size(spec: dict[str, Any]) -> None:
    level, count = [spec], 0
    for _ in range(_MAX_DEPTH):
        below: list[Any] = []
        for node in level:
            below += _children(node)
            if count + len(below) > _MAX_VALUES:
                raise UsageError(f"The spec holds over {_MAX_VALUES:,} values. Pass values as `data`.")
        level, count = below, count + len(below)
    if level:
        raise UsageError(f"The spec is nested over {_MAX_DEPTH} levels deep. Flatten it.")


def _check_self_contained(node: Any, place: str) -> None:
    if isinstance(node, dict):
        for key, value in node.items():
            if key in _REFUSED:
                raise UsageError(f"Remove {place}.{key}. {_REFUSED[key]}")
            _check_self_contained(value, f"{place}.{key}")
    elif isinstance(node, list):
        for number, value in enumerate(node):
            _check_self_contained(value, f"{place}[{number}]")
    elif isinstance(node, str) and _CSS_URL.search(node):
        raise UsageError(f"Remove url(...) from {place}. {_NO_LINKS}")


def _check_view(
    view: Any, place: str, fields: set[str] | None, inherited: list[tuple[Any, str]], values: _Values
) -> None:
    """`fields` is None once only drawing could tell them. A layer's own transforms may make the fields of the
    encoding that it inherits, so those are checked where the mark is."""
    view = _object(view, place)
    for transform, where in _items(view, "transform", place):
        fields = _transformed(_object(transform, where), where, fields, values)
    encoding = _object(view.get("encoding", {}), f"{place}.encoding")
    definitions = list(inherited)
    for channel, definition in encoding.items():
        _check_word(channel, _CHANNELS, "channel", f"{place}.encoding")
        where = f"{place}.encoding.{channel}"
        for each in _listed(definition):
            if isinstance(each, str):
                example = json.dumps({"field": shorten(each, 60), "type": "nominal"}, ensure_ascii=False)
                raise UsageError(f"{where} must be a dict, such as {example}.")
            if "type" in _object(each, where):
                _check_word(each["type"], _TYPES, "type", where)
        if isinstance(definition, dict) and "field" in definition:
            definitions = [each for each in definitions if not each[1].endswith(f".{channel}")]
        definitions.append((definition, where))
    _check_definition(view.get("facet"), f"{place}.facet", fields)
    repeat = view.get("repeat")
    for names in repeat.values() if isinstance(repeat, dict) else [repeat]:
        for name in _names(names):
            _check_field(name, f"{place}.repeat", fields)
    parts = [part for key in _COMPOSITIONS for part in _items(view, key, place)]
    if "spec" in view:
        parts.append((view["spec"], f"{place}.spec"))
    for part, where in parts:
        _check_view(part, where, fields, definitions, values)
    if "mark" in view:
        mark = view["mark"].get("type") if isinstance(view["mark"], dict) else view["mark"]
        if mark == "image":
            raise UsageError(f"{place}.mark is an image. {_NO_LINKS} Use another mark.")
        _check_word(mark, _MARKS, "mark", f"{place}.mark")
        for definition, where in definitions:
            _check_definition(definition, where, fields)
    elif not parts:
        raise UsageError(f'{place} has no mark. Add one, such as "mark": "bar".')


def _check_word(word: Any, known: tuple[str, ...], noun: str, place: str) -> None:
    if word not in known:
        hint = suggest(shorten(str(word), 80), known) or f" Use one of {', '.join(known)}."
        raise UsageError(f"{place} has the unknown {noun} {shorten(json.dumps(word), 80)}.{hint}")


def _check_definition(definition: Any, place: str, fields: set[str] | None) -> None:
    for each in objects(definition):
        name = each.get("field")
        if isinstance(name, str):
            if name != "*" or "count" not in (each.get("aggregate"), each.get("op")):
                _check_field(name, place, fields)
        elif name is not None and not (isinstance(name, dict) and "repeat" in name):
            raise UsageError(f"The field of {place} must be a column's name, not {short_repr(name)}.")


def _check_field(name: str, place: str, fields: set[str] | None) -> None:
    if fields is None or name in fields or unescaped(name) in fields:
        return
    head = _PATH_HEAD.match(name)
    if head and unescaped(head[0]) in fields:
        return  # A path into a column of dicts or lists.
    known = sorted(fields)
    listed = ", ".join(f'"{shorten(each, 60)}"' for each in known[:_LISTED_FIELDS]) + ", …" * (
        len(known) > _LISTED_FIELDS
    )
    raise UsageError(
        f'{place} uses the field "{shorten(name, 80)}", which is neither in the data nor made by a transform.'
        f"{suggest(shorten(name, 80), known)} The fields there are {listed}."
    )


def _transformed(transform: dict[str, Any], place: str, fields: set[str] | None, values: _Values) -> set[str] | None:
    """The fields after a transform."""
    _check_definition(transform, place, fields)
    for key in INPUT_KEYS:
        for name in _names(transform.get(key)):
            _check_field(name, place, fields)
    if fields is None or "lookup" in transform:
        return None
    made = {name for each in objects(transform) for name in _names(each.get("as"))}
    groups = {unescaped(name) for name in _names(transform.get("groupby"))}
    if "pivot" in transform:
        pivoted = values(str(transform["pivot"]))
        return None if pivoted is None else groups | pivoted
    if "aggregate" in transform:
        return groups | made
    if "bin" in transform or "stack" in transform:
        made |= {f"{name}_end" for name in made}
    for key, outputs in _DEFAULT_OUTPUTS.items():
        if key in transform:
            made.update(outputs[len(made) :])
    return fields | made
