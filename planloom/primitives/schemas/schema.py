"""The caller's JSON Schema, which is checked before any call and validates every reply. A `$ref` fetches nothing."""

import copy
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import jsonschema
import referencing
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from planloom.errors import PrimitiveError
from planloom.primitives.inputs import quoted
from planloom.primitives.schemas.keywords import bounded, compiled, time_limit

_MOST_PARTS = 5_000
_ONE_PART = ("items", "additionalProperties", "unevaluatedProperties", "then", "else")
_LISTED_PARTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED_PARTS = ("properties", "patternProperties", "dependentSchemas")
_PLAIN = (
    *("type", "enum", "const", "required", "description", "format", "pattern", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems", "dependentRequired"),
)

# A fixed list: jsonschema's own depends on which other packages happen to be installed.
_FORMATS = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
_FORMATS.checks("date-time", ValueError)(
    lambda text: not isinstance(text, str) or (":" in text and bool(datetime.fromisoformat(text)))
)
_FORMATS.checks("time", ValueError)(
    lambda text: not isinstance(text, str) or (":" in text and bool(time.fromisoformat(text)))
)
_PATTERNS = jsonschema.FormatChecker([])
_PATTERNS.checks("regex", ValueError)(lambda text: not isinstance(text, str) or bool(compiled(text)))


class SchemaTooLarge(Exception):
    """The schema is more than a provider can enforce."""


class Schema:
    """Values are validated inside `keywords.time_limit`."""

    def __init__(self, schema: Any) -> None:
        if not (isinstance(schema, dict) or schema is True):
            example = '{"type": "object", "properties": ...}'
            raise PrimitiveError(f"json_schema is {quoted(schema)}. Give a JSON Schema, such as {example}.")
        schema = {} if schema is True else schema
        dialect: Any = jsonschema.validators.validator_for(
            {"$schema": str(schema.get("$schema"))}, default=jsonschema.Draft202012Validator
        )
        if dialect is jsonschema.Draft3Validator:
            raise PrimitiveError("json_schema is in draft 3, which is not supported. Use draft 4 or later.")
        self._root = copy.deepcopy(schema)
        self._specification = specification_with(dialect.META_SCHEMA["$schema"])
        self._keywords = {*dialect.VALIDATORS, "then", "else", "description", "exclusiveMinimum", "exclusiveMaximum"}
        try:
            dialect.check_schema(schema, format_checker=_PATTERNS)
            self._resolver = referencing.Registry().resolver_with_root(self._specification.create_resource(self._root))
            self._prepare(self._root, self._resolver, dialect, set())
            self._validator = bounded(dialect)(self._root, registry=referencing.Registry(), format_checker=_FORMATS)
            with time_limit():
                self.errors(None)
        except jsonschema.SchemaError as error:
            raise PrimitiveError(f"json_schema is not valid at {error.json_path}: {_reason(error)}.") from None
        except RecursionError:
            raise PrimitiveError("json_schema is not valid: it is nested too deeply, or refers to itself.") from None

    def errors(self, value: Any) -> list[jsonschema.ValidationError]:
        return list(self._validator.iter_errors(value))

    def admits(self, part: Any, value: Any) -> bool:
        """Whether `value` fits a part of the outline."""
        return bool(self._validator.evolve(schema=part).is_valid(value))

    def outline(self) -> Any:
        """The keywords that give a value its shape, with references written out. Raises SchemaTooLarge."""
        return self._expand(self._root, self._resolver, (), iter(range(_MOST_PARTS)))

    def _expand(self, part: Any, resolver: Any, within: tuple[int, ...], budget: Iterator[int]) -> Any:
        if next(budget, None) is None:
            raise SchemaTooLarge
        if not isinstance(part, dict):
            return part if isinstance(part, bool) else True
        if id(part) in within:
            return {"type": part["type"]} if "type" in part else {}
        resolver = resolver.in_subresource(self._specification.create_resource(part))
        within = (*within, id(part))

        def expand(child: Any) -> Any:
            return self._expand(child, resolver, within, budget)

        # A keyword that the dialect doesn't know has not been checked, and may hold anything.
        known = {key: value for key, value in part.items() if key in self._keywords}
        outline = {key: known[key] for key in _PLAIN if key in known}
        outline |= {key: expand(known[key]) for key in _ONE_PART if key in known and not isinstance(known[key], list)}
        outline |= {key: [expand(child) for child in known[key]] for key in _LISTED_PARTS if key in known}
        for key in _NAMED_PARTS:
            if key in known:
                outline[key] = {name: expand(child) for name, child in known[key].items()}
        for name, needs in known.get("dependencies", {}).items():
            outline.setdefault("dependentSchemas", {})[name] = expand(needs)
        if "$ref" in part:
            target = resolver.lookup(part["$ref"])
            outline.setdefault("allOf", []).append(self._expand(target.contents, target.resolver, within, budget))
        return outline

    def _prepare(self, part: Any, resolver: Any, dialect: Any, seen: set[int]) -> None:
        """Checks what the dialect's own schema doesn't: references, and patterns that are keys."""
        if not isinstance(part, dict) or id(part) in seen:
            return
        seen.add(id(part))
        # A part that names its dialect would be handed to the stock validator, which has no time limit.
        part.pop("$schema", None)
        for pattern in part.get("patternProperties", {}):
            if not _PATTERNS.conforms(pattern, "regex"):
                raise PrimitiveError(f"json_schema is not valid: {quoted(pattern)} is not a regular expression.")
        # Lists of names may stand among the parts in `dependencies`, which `referencing` takes for parts too.
        if "dependencies" in dialect.VALIDATORS:
            for name, needs in part.get("dependencies", {}).items():
                if isinstance(needs, list):
                    part["dependencies"][name] = {"required": needs} if needs else {}
        resource = self._specification.create_resource(part)
        resolver = resolver.in_subresource(resource)
        for reference in (part[key] for key in ("$ref", "$dynamicRef") if key in part):
            try:
                target = resolver.lookup(reference)
            except (Unresolvable, ValueError, TypeError, AttributeError):
                raise PrimitiveError(
                    f"json_schema has a $ref to {quoted(reference)}, which is not inside it. "
                    "Nothing is fetched: put the definition under $defs."
                ) from None
            if id(target.contents) not in seen:
                # It may lie under a keyword that the check of the whole schema doesn't know.
                dialect.check_schema(target.contents, format_checker=_PATTERNS)
                self._prepare(target.contents, target.resolver, dialect, seen)
        for child in resource.subresources():
            self._prepare(child.contents, resolver, dialect, seen)


def explain(errors: list[jsonschema.ValidationError]) -> str:
    error = jsonschema.exceptions.best_match(errors)
    return f"the value doesn't fit the schema at {error.json_path}: {_reason(error)}"


def _reason(error: Any) -> str:
    """Its message begins with the whole offending value, and ends with what is wrong with it."""
    message: str = f"{error.message} ({error.cause})" if error.validator_value == "regex" else error.message
    return message if len(message) <= 300 else f"{message[:100]} ... {message[-200:]}"
