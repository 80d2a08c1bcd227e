"""What is surely wrong with a call's arguments, as far as its source shows."""

import ast
import inspect
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from planloom.errors import suggest
from planloom.text import short_repr
from planloom.tools.stubs import type_text

_CONTAINERS = (list, tuple, set, dict)
# The literals that each annotation may take. Any other annotation may convert, or run its author's validator.
_TAKES: dict[object, tuple[type, ...]] = {
    str: (str, bytes),
    int: (int, float),
    float: (int, float),
    bool: (bool,),
    NoneType: (NoneType,),
    list: _CONTAINERS,
    dict: _CONTAINERS,
}


def argument_fault(signature: inspect.Signature, call: ast.Call) -> str | None:
    positional = [node for node in call.args if not isinstance(node, ast.Starred)]
    keywords = {word.arg: word.value for word in call.keywords if word.arg}
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        for keyword in keywords:
            if keyword not in signature.parameters:
                return f'there is no argument "{keyword}".{suggest(keyword, signature.parameters)}'
    # What is unpacked may supply any argument that seems to be missing.
    is_unpacked = len(positional) + len(keywords) < len(call.args) + len(call.keywords)
    try:
        given = (signature.bind_partial if is_unpacked else signature.bind)(*positional, **keywords).arguments
    except TypeError as error:
        return f"{error}."
    for name, node in given.items():
        is_placed = name in keywords or len(positional) == len(call.args)
        if is_placed and isinstance(node, ast.expr) and (fault := _type_fault(signature.parameters[name], node)):
            return fault
    return None


def bare(signature: inspect.Signature) -> str:
    """Without its annotations."""
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def _type_fault(parameter: inspect.Parameter, node: ast.expr) -> str | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return None
    hint = parameter.annotation
    if value is ... or value is parameter.default or _may_take(hint, value):
        return None
    fix = suggest(value, get_args(hint)) if get_origin(hint) is Literal and isinstance(value, str) else ""
    return f'"{parameter.name}" must be {type_text(hint)}, not {short_repr(value)}.{fix}'


def _may_take(hint: Any, value: object) -> bool:
    origin, members = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_may_take(member, value) for member in members)
    if origin is Literal:
        return value in members or any(type(member) is not str for member in members)
    return not isinstance(origin, type) or isinstance(value, _TAKES.get(origin, object))
