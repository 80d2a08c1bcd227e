"""Structured output: OpenAI's rules for a strict schema, and going on where a server refuses to enforce one.

Neither changes what is accepted as an answer, since every reply is validated against the caller's own schema.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from planloom.models.protocol import Reply, Request
from planloom.models.providers.errors import SchemaRefused

log = logging.getLogger("planloom")

# OpenAI's limits for one strict schema. Characters are those of its property names and enum values.
_MOST_LEVELS = 10
_MOST_PROPERTIES = 5_000
_MOST_ENUM_VALUES = 1_000
_MOST_CHARACTERS = 120_000
_LARGE_ENUM, _MOST_CHARACTERS_IN_A_LARGE_ENUM = 250, 15_000
_REFUSED_IN_A_LITERAL = re.compile(r'["\r\n]')


class StructuredOutput:
    """What one model's server has refused to enforce. Such a schema goes in the prompt from then on."""

    def __init__(self, model_id: str) -> None:
        self._refuses_all = False
        self._model_id = model_id
        self._refused_schemas: set[str] = set()

    def refuses(self, schema: dict[str, Any] | None) -> bool:
        if schema is None:
            return False
        return self._refuses_all or (bool(self._refused_schemas) and json.dumps(schema) in self._refused_schemas)

    def complete(self, request: Request, send: Callable[[Request], Reply]) -> Reply:
        if request.schema is None:
            return send(request)
        if not self.refuses(request.schema):
            try:
                return send(request)
            except SchemaRefused as refusal:
                if refusal.is_about_this_schema:
                    self._refused_schemas.add(json.dumps(request.schema))
                else:
                    self._refuses_all = True
                log.info("Model %s refused structured output, so the schema goes in the prompt", self._model_id)
        form = f"Reply with JSON alone, in the format of this JSON Schema:\n\n{json.dumps(request.schema)}"
        return send(replace(request, system=f"{request.system}\n\n{form}".lstrip(), schema=None))


def can_be_strict(schema: dict[str, Any]) -> bool:
    """Whether OpenAI takes the schema as `strict`. It takes any other as advice, and local servers enforce either."""
    parts = []
    for part, level in _parts(schema, 0):
        if level > _MOST_LEVELS or not _is_closed_and_typed(part):
            return False
        parts.append(part)
    names = [name for part in parts for name in part.get("properties", ())]
    enums = [[str(value) for value in part["enum"]] for part in parts if "enum" in part]
    values = [value for enum in enums for value in enum]
    literals = "".join([*names, *values, *(str(part.get("const", "")) for part in parts)])
    return (
        schema.get("type") == "object"
        and len(names) <= _MOST_PROPERTIES
        and len(values) <= _MOST_ENUM_VALUES
        and len(literals) <= _MOST_CHARACTERS
        and all(len(enum) <= _LARGE_ENUM or sum(map(len, enum)) <= _MOST_CHARACTERS_IN_A_LARGE_ENUM for enum in enums)
        and not _REFUSED_IN_A_LITERAL.search(literals)
    )


def _parts(part: Any, outside: int) -> Iterator[tuple[Any, int]]:
    """Each part, with the count of objects and lists that it is or lies in."""
    kinds = part.get("type", "") if isinstance(part, dict) else ""
    level = outside + ("object" in kinds or "array" in kinds)
    yield part, level
    children = [*part.get("anyOf", ()), *([part.get("items")] if "array" in kinds else ())]
    children += [child for key in ("properties", "$defs", "definitions") for child in part.get(key, {}).values()]
    for child in children:
        yield from _parts(child, level)


def _is_closed_and_typed(part: object) -> bool:
    if not isinstance(part, dict) or "allOf" in part or "default" in part or part.get("format") == "uri":
        return False
    if not part.keys() & {"type", "anyOf", "$ref"} or ("$ref" in part and len(part) > 1):
        return False
    return "object" not in part.get("type", "") or (
        part.get("additionalProperties") is False and set(part.get("required", ())) == set(part.get("properties", {}))
    )
