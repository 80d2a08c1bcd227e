"""`@tool` and `@action`. Annotations are read when first needed, so they may name types that are defined later."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, overload

from planloom.errors import UsageError
from planloom.tools.binding import Binder, Bound
from planloom.tools.context import ToolContext
from planloom.tools.hints import Names, local_types
from planloom.tools.parameters import Interface, interface_of, layers
from planloom.tools.stubs import signature_text, stub


class Tool:
    """A function that plans may call. Calling it directly calls the function, with no checks."""

    def __init__(self, function: Callable[..., Any], is_action: bool, timeout: float | None, names: Names) -> None:
        named = next((layer for layer in layers(function) if hasattr(layer, "__name__")), function)
        if getattr(named, "__name__", "") == "__call__":
            named = type(function)
        functools.update_wrapper(self, named, updated=())
        self.__wrapped__ = self._function = function
        self.name: str = getattr(named, "__name__", "")
        self.is_action, self.timeout = is_action, timeout
        self.is_async = any(
            inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer) for layer in layers(function)
        )
        self._named, self._names = named, names

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        attach = getattr(self._function, "__get__", None)
        method = attach(instance, owner) if attach else self._function
        return self if method is self._function else Tool(method, self.is_action, self.timeout, self._names)

    def __repr__(self) -> str:
        return f"<{'action' if self.is_action else 'tool'} {self.name}>"

    @property
    def signature(self) -> inspect.Signature:
        """As plans see it."""
        return self._interface.visible

    @property
    def returns_none(self) -> bool:
        return self.signature.return_annotation is type(None)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes when the way to call the tool does, and not with its docstring or its body."""
        return f"{'action' if self.is_action else 'tool'} {signature_text(self.name, self.signature)}"

    def describe(self) -> str:
        """A Python stub that tells the planner how to call it."""
        return stub(self.name, self._interface, inspect.getdoc(self._named) or "")

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Bound:
        """Validates a plan's call, or raises ToolError."""
        return self._binder.bind(args, kwargs)

    def prepare(self) -> None:
        """Reads the annotations now, so that a fault in them is its author's UsageError and no plan's."""
        _ = self._binder

    def invoke(self, bound: Bound, context: ToolContext) -> Any:
        """The result, or an awaitable of it if `is_async`. What the function raises is left as it is."""
        args, kwargs = [], {}
        for name, parameter in self._interface.full.parameters.items():
            value = bound.values.get(name, context)
            if parameter.kind is Parameter.VAR_POSITIONAL:
                args += value
            elif parameter.kind is Parameter.VAR_KEYWORD:
                kwargs.update(value)
            elif parameter.kind is Parameter.KEYWORD_ONLY or self._interface.keywords_only:
                kwargs[name] = value
            else:
                args.append(value)
        result = self._function(*args, **kwargs)
        if self.is_async:
            return _finish(result)
        # A generator's body must run inside the call, where its errors and its time limit belong.
        return list(result) if inspect.isgenerator(result) else result

    @functools.cached_property
    def _interface(self) -> Interface:
        try:
            return interface_of(self._function, self._names)
        except (ValueError, TypeError) as error:
            raise UsageError(f'The signature of "{self.name}" can\'t be read. Wrap it in a function.') from error

    @functools.cached_property
    def _binder(self) -> Binder:
        return Binder(self.name, self._interface)


async def _finish(result: Any) -> Any:
    if inspect.isasyncgen(result):
        return [item async for item in result]
    return await result if inspect.isawaitable(result) else result


Decorator = Callable[[Callable[..., Any]], Tool]


@overload
def tool(function: Callable[..., Any], /, *, timeout: float | None = None) -> Tool: ...
@overload
def tool(*, timeout: float | None = None) -> Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, *, timeout: float | None = None) -> Tool | Decorator:
    """Offers plans a function that only reads. `timeout` is in seconds."""
    declare = functools.partial(_declare, is_action=False, timeout=timeout)
    return declare if function is None else declare(function)


@overload
def action(function: Callable[..., Any], /, *, timeout: float | None = None) -> Tool: ...
@overload
def action(*, timeout: float | None = None) -> Decorator: ...
def action(function: Callable[..., Any] | None = None, /, *, timeout: float | None = None) -> Tool | Decorator:
    """Offers plans a function that changes something. The engine never repeats a call of it."""
    declare = functools.partial(_declare, is_action=True, timeout=timeout)
    return declare if function is None else declare(function)


def _declare(function: Any, is_action: bool, timeout: Any) -> Tool:
    word = "action" if is_action else "tool"
    if not (callable(function) or isinstance(function, classmethod)):
        raise UsageError(f"@{word} takes a function, not {function!r}. For a time limit, write @{word}(timeout=30).")
    if timeout is not None and not (type(timeout) in (int, float) and 0 < timeout < math.inf):
        raise UsageError(f"The timeout of @{word} is {timeout!r}. Give a number of seconds above 0.")
    if not is_action and any(isinstance(layer, Tool) and layer.is_action for layer in layers(function)):
        raise UsageError(f"{function!r} is an action, so it can't also be a tool that only reads. Use @action.")
    *_, innermost = layers(function)
    return Tool(function, is_action, timeout, local_types(getattr(innermost, "__module__", None)))
