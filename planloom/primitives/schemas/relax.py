"""Relaxes any JSON Schema to one that providers accept: closed objects, no bounds, no references, few unions."""

import functools
from dataclasses import dataclass
from typing import Any

from planloom.primitives.schemas.schema import Schema, SchemaTooLarge
from planloom.primitives.schemas.shapes import (
    Anything,
    Array,
    Choice,
    Json,
    Object,
    Packed,
    Property,
    Scalar,
    SchemaBudget,
    Shape,
)

_WRAPPER = "extracted"
_FORMATS = {"date", "date-time", "time", "email", "ipv4", "ipv6", "uuid"}
_KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_IMPLIED = {
    "object": {"properties", "required", "additionalProperties", "patternProperties"},
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "string": {"pattern", "format", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
}
_MOST_SHAPES = 5_000
_FOLDED_CASES = "foldedCases"


@dataclass(frozen=True)
class Relaxed:
    """`wrapper` is the property that holds the value, where that isn't an object that can stand at the top."""

    schema: Json
    shape: Shape
    wrapper: str | None
    packs: bool

    def restore(self, reply: Any) -> Any:
        wrapped = self.wrapper and isinstance(reply, dict) and list(reply) == [self.wrapper]
        return self.shape.restore(reply[self.wrapper] if wrapped else reply)


def relax(schema: Schema) -> Relaxed:
    try:
        whole = _Builder(schema).property(schema.outline(), required=True)
    except (SchemaTooLarge, RecursionError):
        whole = Property(Anything(), True, lambda value: False, False, None)
    try:
        return _at_the_top(whole)
    except SchemaTooLarge:
        return _at_the_top(Property(Packed(whole.shape), True, whole.admits, False, None))


def _at_the_top(whole: Property) -> Relaxed:
    wrapper = None if isinstance(whole.shape, Object) else _WRAPPER
    budget = SchemaBudget()
    relaxed = (Object({wrapper: whole}) if wrapper else whole.shape).relaxed(budget)
    return Relaxed(relaxed, whole.shape, wrapper, budget.packs)


class _Builder:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._shapes = 0

    def property(self, part: Any, *, required: bool) -> Property:
        admits = functools.partial(self._schema.admits, part)
        shape = self._shape(part)
        can_be_empty = admits([]) if isinstance(shape, Array) else _takes_null(shape)
        return Property(shape, required, admits, can_be_empty, _merged(part).get("description"))

    def _shape(self, part: Any) -> Shape:
        self._shapes += 1
        if self._shapes > _MOST_SHAPES:
            raise SchemaTooLarge
        part = _merged(part)
        if "const" in part or part.get("enum"):
            return self._choice(_enum_branches([part["const"]] if "const" in part else part["enum"]))
        keyword = next((keyword for keyword in ("anyOf", "oneOf") if keyword in part), None)
        if keyword and not part.get("properties"):
            rest = {key: value for key, value in part.items() if key != keyword}
            options = [{"allOf": [option, rest]} for option in part[keyword] if option is not False]
            return self._choice([(self._shape(option), option) for option in options])
        kinds = part.get("type") or [kind for kind, signs in _IMPLIED.items() if signs & part.keys()]
        kinds = [kinds] if isinstance(kinds, str) else kinds
        return self._choice([(self._of_kind(kind, part), {**part, "type": kind}) for kind in kinds])

    def _choice(self, branches: list[tuple[Shape, Json]]) -> Shape:
        if not branches:
            return Anything()
        return branches[0][0] if len(branches) == 1 else Choice(branches, self._schema)

    def _of_kind(self, kind: str, part: Json) -> Shape:
        if kind == "object":
            return self._object(part)
        if kind == "array":
            uniform = isinstance(part.get("items"), dict) and "prefixItems" not in part
            return Array(self._shape(part["items"])) if uniform else Packed()
        if kind == "string" and part.get("format") in _FORMATS:
            return Scalar({"type": kind, "format": part["format"]})
        return Scalar({"type": kind})

    def _object(self, part: Json) -> Shape:
        required, declared = part.get("required", []), part.get("properties", {})
        named = {**dict.fromkeys(required, True), **_conditional_properties(part), **declared}
        in_order = {name: named[name] for name in [*declared, *named] if named[name] is not False}
        shape = Object({name: self.property(each, required=name in required) for name, each in in_order.items()})
        # An object that names its properties, and only fails to forbid others, is taken to want none.
        others = part.get("additionalProperties", part.get("unevaluatedProperties", not declared))
        is_closed = others is False and "patternProperties" not in part
        return shape if is_closed else Packed(shape)


def _takes_null(shape: Shape) -> bool:
    if isinstance(shape, Choice):
        return any(_takes_null(branch) for branch, _ in shape.branches)
    return shape in (Anything(), Scalar({"type": "null"}))


def _merged(part: Any) -> Json:
    """A part with its `allOf` folded in. Where two disagree the first wins, since replies are validated anyway."""
    if not isinstance(part, dict):
        return {}
    merged = {key: value for key, value in part.items() if key != "allOf"}
    for other in map(_merged, part.get("allOf", [])):
        ours, theirs = merged.get("properties", {}), other.get("properties", {})
        both = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
        required = [*merged.get("required", []), *other.get("required", [])]
        # The cases of the one that loses may name properties, and a closed object must have room for them.
        lost = _cases({key: other[key] for key in other.keys() & merged.keys()})
        folded = [*merged.get(_FOLDED_CASES, []), *other.get(_FOLDED_CASES, []), *lost]
        merged = {**other, **merged, _FOLDED_CASES: folded}
        if theirs:
            merged["properties"] = {**ours, **theirs, **both}
        if required:
            merged["required"] = list(dict.fromkeys(required))
    return merged


def _cases(part: Json) -> list[Any]:
    """The parts that apply to only some values."""
    cases = [*part.get("anyOf", []), *part.get("oneOf", []), *part.get("dependentSchemas", {}).values()]
    cases += [{"required": names} for names in part.get("dependentRequired", {}).values()]
    return cases + [part[key] for key in ("then", "else") if key in part]


def _conditional_properties(part: Json) -> Json:
    """The properties that only some cases of an object have or need."""
    options: dict[str, list[Any]] = {}
    needed: list[str] = []
    cases = [*_cases(part), *part.get(_FOLDED_CASES, [])]
    while cases:
        case = _merged(cases.pop(0))
        cases += [*_cases(case), *case.get(_FOLDED_CASES, [])]
        needed += case.get("required", [])
        for name, each in case.get("properties", {}).items():
            options.setdefault(name, []).append(each)
    return dict.fromkeys(needed, True) | {name: {"anyOf": each} for name, each in options.items()}


def _enum_branches(values: list[Any]) -> list[tuple[Shape, Json]]:
    by_kind: dict[str | None, list[Any]] = {}
    for value in values:
        by_kind.setdefault(_KINDS.get(type(value)), []).append(value)

    def shape(kind: str | None, members: list[Any]) -> Shape:
        if kind is None:
            return Packed()
        return Scalar({"type": kind} if kind == "null" else {"type": kind, "enum": members})

    return [(shape(kind, members), {"enum": members}) for kind, members in by_kind.items()]
