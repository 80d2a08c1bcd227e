"""A server's input schema as a signature, and a plan's call as JSON that the schema accepts."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from inspect import Parameter, Signature
from typing import Any

from planloom.errors import UsageError, suggest
from planloom.tools.binding import Bound
from planloom.tools.mcp.schema import Schema, SchemaTypes, identifier, properties, required, unused
from planloom.values import jsonable

_LONGEST_REASON = 300


class Arguments:
    def __init__(self, tool: str, schema: Schema) -> None:
        self._schema = schema
        types = SchemaTypes(schema)
        top = types.flat(schema)
        self._needed = required(top)
        fields: Schema = properties(top) | {key: {} for key in self._needed if key not in properties(top)}
        self._defaults = {key: flat["default"] for key in fields if "default" in (flat := types.flat(fields[key]))}
        # The server's name for each parameter.
        self._keys: dict[str, str] = {}
        self.parameters: list[Parameter] = []
        for key in sorted(fields, key=lambda key: key not in self._needed or key in self._defaults):
            name = unused(identifier(key), {*self._keys, *(fields.keys() - {key})})
            self._keys[name] = key
            default = self._defaults.get(key, Parameter.empty if key in self._needed else None)
            hint = types.noted(types.hint(fields[key], f"{tool}_{key}"), fields[key])
            self.parameters.append(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=hint))
        is_open = top.get("additionalProperties") not in (None, False)
        self._takes_more = is_open or any(key in top for key in ("patternProperties", "anyOf", "oneOf"))
        if self._takes_more:
            self.parameters.append(Parameter(unused("more", self._keys), Parameter.VAR_KEYWORD))
        self._signature = Signature(self.parameters)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Bound:
        """Its `values` are what the server is sent. Raises UsageError."""
        given = self._defaults | self._match(args, kwargs)
        sent = {}
        for key in sorted(given):
            # JSON has no decimals: one goes as a number, or else as text, whichever the schema takes.
            forms = [jsonable(_with_floats(given[key])), jsonable(given[key])]
            fitting = [form for form in forms if not any(fault.path for fault in self._faults({key: form}))]
            # The signature shows None for "left out", and many schemas give a null default that they would refuse.
            if fitting or given[key] is not None or key in self._needed:
                sent[key] = (fitting or forms)[0]
        names = {key: name for name, key in self._keys.items()}
        if faults := self._faults(sent):
            raise UsageError(_explain(faults, names))
        return Bound({names.get(key, key): value for key, value in sent.items()}, sent)

    def _match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        for name in () if self._takes_more else kwargs.keys() - self._keys.keys():
            raise UsageError(f'There is no argument "{name}".{suggest(name, self._keys)}')
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise UsageError(f"{str(error)[:1].upper()}{str(error)[1:]}.") from None
        return {self._keys.get(name, name): value for name, value in bound.kwargs.items()} | dict(
            zip(self._keys.values(), bound.args, strict=False)
        )

    def _faults(self, value: Any) -> list[Any]:
        faults = []
        # A schema that can't be applied, such as one with a pattern in another dialect, is left to its server.
        with suppress(Exception):
            for fault in self._validator.iter_errors(value):
                faults.append(fault)
        return faults

    @functools.cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        base = validators.validator_for(self._schema, Draft202012Validator)

        def follow(*arguments: Any) -> Iterator[Any]:
            with suppress(Unresolvable):
                yield from base.VALIDATORS["$ref"](*arguments)

        extend: Any = validators.extend
        # Without a registry of its own, the validator would download what a `$ref` names.
        return extend(base, {"$ref": follow})(self._schema, registry=Registry())


def _with_floats(value: Any) -> Any:
    """Decimals as numbers, where no digit is lost."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    if isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) == value:
        return float(value)
    return value


def _explain(faults: list[Any], names: Mapping[str, str]) -> str:
    from jsonschema.exceptions import best_match

    fault = best_match(faults)
    # The end of the message says what is wrong, and its start quotes the value.
    reason = fault.message if len(fault.message) <= _LONGEST_REASON else f"...{fault.message[-_LONGEST_REASON:]}"
    if not fault.absolute_path:
        return f"{reason}."
    key, *path = fault.absolute_path
    place = " at " + "".join(f"[{step!r}]" for step in path) if path else ""
    return f'Argument "{names.get(key, key)}"{place}: {reason}.'
