"""A plan's parameters: declared by its `param(...)` calls, and converted before anything runs.

A conversion never loses anything: "7" becomes 7 for an int, and 7.5 is refused.
"""

import ast
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from planloom.errors import UsageError, suggest
from planloom.text import short_repr
from planloom.values import plain

_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (str, int, float, bool, Decimal, date, time, datetime, timedelta, UUID, list, dict)
}
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_EXAMPLES: dict[type, str] = {
    date: "2025-01-31",
    time: "14:30",
    datetime: "2025-01-31T14:30",
    timedelta: "PT90M",
    list: '["a", "b"]',
    dict: '{"a": 1}',
}
_ABSENT = ast.Constant(...)


@dataclass(frozen=True)
class Param:
    """`type` is `object` for a parameter with no one type. `choices`, if it has them, are all that it takes."""

    name: str
    type: type
    default: Any
    required: bool
    description: str | None
    choices: list[Any] | None = field(default=None, hash=False)


def declared_params(tree: ast.Module) -> tuple[dict[str, Param], list[tuple[int, str]]]:
    """The parameters in source order, and the faults in their declarations as (line, message)."""
    nodes = list(ast.walk(tree))
    if any(isinstance(node, ast.FunctionDef) and node.name == "param" for node in nodes):
        return {}, []
    calls = [n for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name) and n.func.id == "param"]
    params: dict[str, Param] = {}
    faults = []
    for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
        try:
            param = _declaration(call)
            is_mention = len(call.args) + len(call.keywords) == 1
            if params.setdefault(param.name, param) != param and not is_mention:
                raise UsageError(f'The parameter "{param.name}" is declared twice, differently. Declare it once.')
        except UsageError as error:
            faults.append((call.lineno, str(error)))
    return params, faults


def resolve_params(declared: Mapping[str, Param], given: Mapping[str, Any] | None) -> dict[str, Any]:
    """A value of the right type for every parameter."""
    if not isinstance(given, Mapping | None):
        raise UsageError(f"params is a dict from names to values, not {type(given).__name__}.")
    given = given or {}
    for name in given.keys() - declared.keys():
        hint = suggest(str(name), declared) or f" It has {', '.join(declared) or 'none'}."
        raise UsageError(f'The plan has no parameter "{name}".{hint}')
    resolved = {}
    for name, param in declared.items():
        if name not in given and param.required:
            raise UsageError(f'The parameter "{name}" has no default, so it needs a value.')
        is_default = name not in given or (given[name] is None and param.default is None and not param.required)
        resolved[name] = param.default if is_default else _accepted(param, given[name])
    return resolved


def _declaration(call: ast.Call) -> Param:
    parts = dict(zip(("name", "default"), call.args, strict=False))
    parts |= {word.arg or "**": word.value for word in call.keywords}
    if len(call.args) > 2 or parts.keys() - {"name", "default", "type", "description", "choices"}:
        raise UsageError("The signature is param(name, default=..., *, type=None, description=None, choices=None).")
    match parts.get("name"):
        case ast.Constant(str(name)):
            default = _literal(name, parts.get("default", _ABSENT))
        case _:
            raise UsageError('A parameter is named by literal text, as in param("limit", 10).')
    choices = _choices(name, parts.get("choices"))
    kind = _type(name, parts.get("type")) or _common_type([default, *(choices or ())])
    description = _literal(name, parts.get("description", ast.Constant(None)))
    if choices:
        choices = [None if choice is None else _converted(name, kind, choice) for choice in choices]
    param = Param(name, kind, None, default is ..., description, choices)
    if default in (None, ...):
        return param
    if choices and _converted(name, kind, default) not in choices:
        raise UsageError(f'The default of the parameter "{name}" must be one of its choices: {_listed(choices)}.')
    return replace(param, default=_accepted(param, default))


def _choices(name: str, node: ast.expr | None) -> list[Any] | None:
    match node:
        case None | ast.Constant(None):
            return None
        case ast.List([_, *_] as items) | ast.Tuple([_, *_] as items):
            with suppress(UsageError):
                if ... not in (choices := [_literal(name, item) for item in items]):
                    return choices
    raise UsageError(
        f'The choices of the parameter "{name}" must be a list of literals, as in choices=["net", "gross"].'
    )


def _common_type(values: list[Any]) -> type:
    kinds = {type(value) for value in values if value not in (None, ...)}
    if kinds in ({int, float}, {int, Decimal}):
        kinds.remove(int)
    return kinds.pop() if len(kinds) == 1 else object


def _type(name: str, node: ast.expr | None) -> type | None:
    match node:
        case None | ast.Constant(None):
            return None
        case ast.Subscript(origin):
            return _type(name, origin)
        case ast.Name(word) | ast.Attribute(_, word) | ast.Constant(str(word)) if word in _TYPES:
            return _TYPES[word]
    raise UsageError(f'The type of the parameter "{name}" must be one of {", ".join(_TYPES)}.')


def _literal(name: str, node: ast.expr) -> Any:
    """A literal, or a value type built from literals, such as `date(2024, 1, 31)`."""
    with suppress(ValueError, TypeError, ArithmeticError, RecursionError):
        ast.dump(node)  # It fails for a number that has too many digits to be shown in a message.
        if not isinstance(node, ast.Call):
            value = ast.literal_eval(node)
            return value if value is ... else plain(value)
        if kind := _type(name, node.func):
            keywords = {word.arg or "": ast.literal_eval(word.value) for word in node.keywords}
            return kind(*map(ast.literal_eval, node.args), **keywords)
    raise UsageError(
        f'The parameter "{name}" must be declared with literals, such as 10, "text" or date(2024, 1, 31). '
        "For a computed default, declare None and compute it in the plan."
    )


def _listed(choices: list[Any]) -> str:
    """As they are typed on a command line, with text in quotes."""
    return ", ".join(f'"{choice}"' if isinstance(choice, str) else str(choice) for choice in choices)


def _accepted(param: Param, value: Any) -> Any:
    if param.choices is None:
        return _converted(param.name, param.type, value)
    value = plain(value)
    # Of the choices 1 and "1", the text means the text.
    for choice in sorted(param.choices, key=lambda choice: (type(choice) is not type(value), choice is None)):
        with suppress(UsageError, ArithmeticError):
            if choice is None:
                if value in (None, "None", "null"):
                    return None
            elif _converted(param.name, type(choice), value) == choice:
                return choice
    words = [choice for choice in param.choices if isinstance(choice, str)]
    hint = suggest(value, words) if isinstance(value, str) else ""
    raise UsageError(
        f'The parameter "{param.name}" must be one of {_listed(param.choices)}, not {short_repr(value)}.{hint}'
    )


def _converted(name: str, kind: type, value: Any) -> Any:
    value = plain(value)
    if kind is object or type(value) is kind:
        return value
    with suppress(ValueError, TypeError, LookupError, ArithmeticError):
        if isinstance(value, str):
            converted = _PARSERS.get(kind, kind)(value.strip())
            if type(converted) is kind:
                return converted
        elif type(value) in (int, float, Decimal) and kind in (int, float, Decimal):
            return _exactly(kind, Decimal(str(value)))
    hint = f" Write it like {_EXAMPLES[kind]}." if kind in _EXAMPLES else ""
    raise UsageError(f'The parameter "{name}" takes {kind.__name__}, and {value!r} is not exactly one.{hint}')


def _exactly(kind: type, number: Decimal) -> Any:
    if abs(number.adjusted()) > 1000 or Decimal(str(converted := kind(number))) != number:
        raise ValueError(number)
    return converted


_PARSERS: dict[type, Callable[[str], Any]] = {
    bool: lambda text: _TRUTHS[text.lower()],
    int: lambda text: _exactly(int, Decimal(text)),
    float: lambda text: _exactly(float, Decimal(text)),
    date: date.fromisoformat,
    time: time.fromisoformat,
    datetime: datetime.fromisoformat,
    timedelta: lambda text: TypeAdapter(timedelta).validate_python(text),
    list: json.loads,
    dict: json.loads,
}
