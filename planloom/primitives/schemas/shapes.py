"""The shapes of value that providers can enforce. Each writes its relaxed schema, and restores a reply from it.

Restoring undoes only what relaxing did. The caller's schema validates the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from planloom.primitives.replies import Labels, read_json
from planloom.primitives.schemas.schema import Schema, SchemaTooLarge
from planloom.primitives.task import BadReply

Json = dict[str, Any]
_NULL = {"type": "null"}


@dataclass
class SchemaBudget:
    """What is left of the union-typed and optional properties that Anthropic compiles in one schema."""

    unions: int = 16
    optional: int = 24
    packs: bool = False

    def spend_union(self) -> None:
        if not self.unions:
            raise SchemaTooLarge
        self.unions -= 1


class Shape(Protocol):
    def relaxed(self, budget: SchemaBudget) -> Json: ...

    def restore(self, value: Any) -> Any: ...


@dataclass(frozen=True)
class Scalar:
    schema: Json

    def relaxed(self, budget: SchemaBudget) -> Json:
        return self.schema

    def restore(self, value: Any) -> Any:
        kind = self.schema["type"]
        if kind == "integer" and isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
            return int(value)
        if kind == "string" and isinstance(value, str) and value not in self.schema.get("enum", [value]):
            return Labels(self.schema["enum"]).lookup(value) or value
        return value


@dataclass(frozen=True)
class Packed:
    """What no provider can enforce, sent as JSON inside a string. `inner` is what is known of it."""

    inner: Shape | None = None

    def relaxed(self, budget: SchemaBudget) -> Json:
        budget.packs = True
        return {"type": "string", "description": "JSON, written inside a string."}

    def restore(self, value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            value = read_json(value.strip())
        return self.inner.restore(value) if self.inner else value


@dataclass(frozen=True)
class Anything:
    """A value of no stated type: a scalar as itself, and anything else packed."""

    def relaxed(self, budget: SchemaBudget) -> Json:
        budget.packs = True
        budget.spend_union()
        return {"anyOf": [{"type": kind} for kind in ("string", "number", "boolean", "null")]}

    def restore(self, value: Any) -> Any:
        if not (isinstance(value, str) and value.startswith(("{", "["))):
            return value
        try:
            return read_json(value)
        except BadReply:
            if value.startswith(('{"', '["', "[{")):
                raise
            return value


@dataclass(frozen=True)
class Array:
    items: Shape

    def relaxed(self, budget: SchemaBudget) -> Json:
        return {"type": "array", "items": self.items.relaxed(budget)}

    def restore(self, value: Any) -> Any:
        return [self.items.restore(item) for item in value] if isinstance(value, list) else value


@dataclass(frozen=True)
class Choice:
    """Each branch comes with the part of the caller's schema that it stands for."""

    branches: list[tuple[Shape, Json]]
    schema: Schema

    def relaxed(self, budget: SchemaBudget) -> Json:
        options: list[Json] = []
        for shape, _ in self.branches:
            relaxed = shape.relaxed(budget)
            options += [option for option in relaxed.get("anyOf", [relaxed]) if option not in options]
        if len(options) == 1:
            return options[0]
        budget.spend_union()
        return {"anyOf": options}

    def restore(self, value: Any) -> Any:
        candidates = []
        # A branch for text would take a packed value as it stands, so packed ones are tried first.
        for shape, part in sorted(self.branches, key=lambda branch: not isinstance(branch[0], Packed)):
            try:
                restored = shape.restore(value)
            except BadReply:
                continue
            if self.schema.admits(part, restored):
                return restored
            candidates.append(restored)
        return next((restored for restored in candidates if restored != value), value)


@dataclass(frozen=True)
class Property:
    """`can_be_empty` is true where the caller's own schema has a way to say "nothing": null, or an empty list."""

    shape: Shape
    required: bool
    admits: Callable[[Any], bool]
    can_be_empty: bool
    description: str | None

    def is_absent(self, value: Any) -> bool:
        """Whether a null, or an object of nothing but nulls, only stands for absence."""
        is_all_null = isinstance(value, dict) and bool(value) and all(item is None for item in value.values())
        return (value is None or is_all_null) and not self.admits(value)


@dataclass(frozen=True)
class Object:
    """Every property gets a way to be absent, since a model that must give a value will make one up."""

    properties: dict[str, Property]

    def relaxed(self, budget: SchemaBudget) -> Json:
        properties, required = {}, []
        for name, field in self.properties.items():
            relaxed = field.shape.relaxed(budget)
            if field.required and field.can_be_empty:
                required.append(name)
            elif budget.optional and not (field.required and budget.unions):
                budget.optional -= 1
            else:
                relaxed = _or_null(relaxed, budget)
                required.append(name)
            if field.description:
                relaxed = {**relaxed, "description": f"{field.description} {relaxed.get('description', '')}".strip()}
            properties[name] = relaxed
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def restore(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        restored = {}
        for name, item in value.items():
            if (field := self.properties.get(name)) is None:
                restored[name] = item
            # A required property keeps its null, so that validation says which one the input lacks.
            elif field.required or not field.is_absent(item):
                restored[name] = field.shape.restore(item)
        return restored


def _or_null(relaxed: Json, budget: SchemaBudget) -> Json:
    if "anyOf" not in relaxed:
        budget.spend_union()
    options = relaxed.get("anyOf", [relaxed])
    return {"anyOf": options if _NULL in options else [*options, _NULL]}
