"""The globals and builtins that a plan starts with."""

import builtins
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from planloom.errors import PrimitiveError, ToolError, UsageError, suggest
from planloom.sandbox.allowed import PYTHON_BUILTINS, REFUSED_ATTRIBUTES, attribute_refusal, import_refusal
from planloom.sandbox.records import Program
from planloom.sandbox.worker.link import Link

_SYS_ATTRIBUTES = frozenset(
    {
        *("argv", "byteorder", "exc_info", "exception", "exit", "float_info", "float_repr_style", "getdefaultencoding"),
        *("get_int_max_str_digits", "getrecursionlimit", "getsizeof", "hash_info", "hexversion", "implementation"),
        *("int_info", "intern", "maxsize", "maxunicode", "platform", "set_int_max_str_digits", "setrecursionlimit"),
        *("stderr", "stdin", "stdout", "__stderr__", "__stdout__", "version", "version_info"),
    }
)


class _PlanSys(ModuleType):
    """What `import sys` gives: the real one's numbers, streams and `exit`, without its modules and frames."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return sorted(name for name in _SYS_ATTRIBUTES if not name.startswith("_"))
        if name not in _SYS_ATTRIBUTES:
            raise AttributeError(f"A plan can't use sys.{name}.")
        return getattr(sys, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _SYS_ATTRIBUTES:
            raise AttributeError(f"A plan can't set sys.{name}.")
        setattr(sys, name, value)


def plan_builtins(link: Link, allowed: list[str]) -> dict[str, Any]:
    """All that doesn't depend on the program."""
    plan_sys = _PlanSys("sys")

    def import_(
        name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> ModuleType:
        # C code such as strptime's imports through its caller's builtins. It passes a list; a statement never does.
        if not isinstance(fromlist, list):
            if refusal := import_refusal(name, fromlist or (), allowed):
                raise ImportError(refusal)
            if name == "sys":
                return plan_sys
        return __import__(name, globals, locals, fromlist or (), level)

    def getattr_(owner: object, name: str, /, *default: Any) -> Any:
        if name in REFUSED_ATTRIBUTES:
            raise AttributeError(attribute_refusal(name))
        return getattr(owner, name, *default)

    def exit_(code: object = None) -> NoReturn:
        raise SystemExit(code)

    getattr_.__name__ = getattr_.__qualname__ = "getattr"
    return {name: getattr(builtins, name) for name in (*PYTHON_BUILTINS, "__build_class__")} | {
        "__import__": import_,
        # A builtin that is stored on a class doesn't become a method.
        "getattr": staticmethod(getattr_),
        "print": link.output.print,
        "exit": exit_,
        "quit": exit_,
        "ToolError": ToolError,
        "PrimitiveError": PrimitiveError,
    }


def plan_module(program: Program, link: Link, provided: dict[str, Any]) -> ModuleType:
    """The plan's `__main__`, with `provided` as its builtins."""
    provided["param"] = _param(program.params)
    functions = {name: _stub(name, link) for name in program.functions}
    targets = provided | functions
    module = ModuleType("__main__")
    vars(module).update(__builtins__=provided, __annotations__={})
    for name, function in (functions | {alias: targets[target] for alias, target in program.aliases.items()}).items():
        *path, last = name.split(".")
        scope = vars(module)
        for part in path:
            scope = vars(scope.setdefault(part, SimpleNamespace()))
        scope[last] = function
    return module


def _stub(name: str, link: Link) -> Callable[..., Any]:
    def stub(*args: Any, **kwargs: Any) -> Any:
        return link.call(name, args, kwargs)

    stub.__name__, stub.__qualname__ = name.rpartition(".")[2], name
    return stub


def _param(params: Mapping[str, Any]) -> Callable[..., Any]:
    def param(
        name: str, default: Any = None, *, type: Any = None, description: str | None = None, choices: Any = None
    ) -> Any:
        # The host has already applied the default, the type and the choices.
        if name not in params:
            raise UsageError(
                f'The run has no parameter "{name}".{suggest(str(name), params)} '
                'Name a parameter with a literal, as in param("limit", 10).'
            )
        return params[name]

    param.__qualname__ = "param"
    return param
