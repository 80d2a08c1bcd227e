"""A function's parameters as plans see them: without its ToolContext, or the keywords that a partial has fixed."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Annotated, Any

from pydantic.fields import FieldInfo

from planloom.tools.context import ToolContext
from planloom.tools.hints import Names, alternatives, resolve


@dataclass(frozen=True)
class Interface:
    """`full` has every parameter that the host fills, and `visible` those that a plan does."""

    full: Signature
    visible: Signature
    hidden: frozenset[str]
    names: Names
    keywords_only: bool


def layers(function: Any) -> Iterator[Any]:
    """A callable, and each that it wraps, from the outside in."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__") or inspect.isroutine(function) or inspect.isclass(function):
            function = getattr(function, "__wrapped__", None)
        else:
            function = type(function).__call__


def interface_of(function: Callable[..., Any], local_types: Names) -> Interface:
    *_, innermost = layers(function)
    names = {**getattr(innermost, "__globals__", {}), **local_types}
    # What a partial fixes is often a client or a key: not for the planner to read, or a plan to replace.
    fixed = {name for layer in layers(function) if isinstance(layer, functools.partial) for name in layer.keywords}
    written = inspect.signature(function)
    returns = written.return_annotation
    returns = returns if returns is Signature.empty else resolve(returns, names)
    full = [_resolved(parameter, names) for name, parameter in written.parameters.items() if name not in fixed]
    contexts = {parameter.name for parameter in full if ToolContext in alternatives(parameter.annotation)}
    visible = [parameter for parameter in full if parameter.name not in contexts]
    # A decorator's wrapper shows the signature of what it wraps, and may itself take nothing but `**kwargs`.
    outer = inspect.signature(function, follow_wrapped=not inspect.isfunction(function)).parameters.values()
    keywords_only = [parameter.kind for parameter in outer] == [Parameter.VAR_KEYWORD]
    hidden = frozenset(fixed | contexts)
    return Interface(_signature(full, returns), _signature(visible, returns), hidden, names, keywords_only)


def _signature(parameters: list[Parameter], returns: Any) -> Signature:
    # A required `Field(...)` may follow a parameter with a default, which a Signature would refuse.
    return Signature(parameters, return_annotation=returns, __validate_parameters__=False)


def _resolved(parameter: Parameter, names: Names) -> Parameter:
    hint = parameter.annotation if parameter.annotation is Parameter.empty else resolve(parameter.annotation, names)
    if not isinstance(field := parameter.default, FieldInfo):
        return parameter.replace(annotation=hint)
    default = Parameter.empty if field.is_required() else field.get_default(call_default_factory=True)
    return parameter.replace(annotation=Annotated[Any if hint is Parameter.empty else hint, field], default=default)
