"""A JSON Schema as Python types, for the planner to read. They check nothing, and no `$ref` is fetched."""

import functools
import keyword
import operator
import re
import types
import unicodedata
from collections.abc import Collection
from typing import Annotated, Any, Literal, NotRequired

import typing_extensions

_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_NOTED = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_DEEPEST = 12

Schema = dict[str, Any]


def identifier(name: str) -> str:
    """A name that a plan can write. Plans may not use a leading underscore."""
    letters = unicodedata.normalize("NFKC", name)
    text = "".join(letter if f"a{letter}".isidentifier() else "_" for letter in letters).lstrip("_")
    text = text if text.isidentifier() else f"n{text}"
    return f"{text}_" if keyword.iskeyword(text) else text


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def properties(schema: Schema) -> dict[str, Any]:
    return found if isinstance(found := schema.get("properties"), dict) else {}


def required(schema: Schema) -> list[str]:
    return [name for name in _listed(schema, "required") if isinstance(name, str)]


def _listed(schema: Schema, key: str) -> list[Any]:
    return found if isinstance(found := schema.get(key), list) else []


def _union(members: list[Any]) -> Any:
    return functools.reduce(operator.or_, members) if members and Any not in members else Any


class SchemaTypes:
    """The types of the parts of one schema."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._referred: dict[str, Any] = {}

    def flat(self, schema: Any, depth: int = 0) -> Schema:
        """With its `$ref` and `allOf` merged in."""
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return {}
        parts = [self.flat(part, depth + 1) for part in (self._target(schema), *_listed(schema, "allOf"))]
        merged: Schema = {}
        for part in (*parts, schema):
            both = {"properties": properties(merged) | properties(part), "required": required(merged) + required(part)}
            merged |= part | {key: value for key, value in both.items() if value}
        return {key: value for key, value in merged.items() if key not in ("$ref", "allOf")}

    def noted(self, hint: Any, schema: Any) -> Any:
        """The hint, with the schema's description and bounds."""
        flat = self.flat(schema)
        notes = [str(flat.get("description") or ""), *(f"{key}={flat[key]!r}" for key in _NOTED if key in flat)]
        return Annotated[hint, *notes] if any(notes) else hint

    def hint(self, schema: Any, name: str, depth: int = 0) -> Any:
        """`name` is for a record that has no title."""
        reference = schema.get("$ref") if isinstance(schema, dict) else None
        if not isinstance(reference, str):
            return self._hint(self.flat(schema), name, depth)
        if reference not in self._referred:
            # What a record is called inside itself.
            self._referred[reference] = dict
            self._referred[reference] = self._hint(self.flat(schema), reference.rpartition("/")[2], depth)
        return self._referred[reference]

    def _hint(self, schema: Schema, name: str, depth: int) -> Any:
        if depth > _DEEPEST:
            return Any
        values = [schema["const"]] if "const" in schema else _listed(schema, "enum")
        if values and not any(isinstance(value, list | dict) for value in values):
            return Literal[tuple(values)]
        if not properties(schema) and (members := _listed(schema, "anyOf") or _listed(schema, "oneOf")):
            return _union([self.hint(each, f"{name}{at or ''}", depth + 1) for at, each in enumerate(members)])
        kinds = _listed(schema, "type") or [schema.get("type", "object" if properties(schema) else None)]
        return _union([self._of_kind(str(kind), schema, name, depth + 1) for kind in kinds])

    def _of_kind(self, kind: str, schema: Schema, name: str, depth: int) -> Any:
        if kind == "array":
            return types.GenericAlias(list, (self.hint(schema.get("items"), f"{name}_item", depth),))
        if kind != "object":
            return _SCALARS.get(kind, Any)
        if not properties(schema):
            return types.GenericAlias(dict, (str, self.hint(schema.get("additionalProperties"), name, depth)))
        words = re.split(r"[\W_]+", str(schema.get("title") or name))
        title = identifier("".join(word[:1].upper() + word[1:] for word in words))
        fields = {}
        for key, part in properties(schema).items():
            hint = self.hint(part, f"{title}_{key}", depth)
            fields[key] = self.noted(hint if key in required(schema) else NotRequired[hint], part)
        make: Any = typing_extensions.TypedDict
        return make(title, fields)

    def _target(self, schema: Schema) -> Any:
        reference = schema.get("$ref")
        if not (isinstance(reference, str) and reference.startswith("#")):
            return None
        found: Any = self._root
        for step in reference.split("/")[1:]:
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found
