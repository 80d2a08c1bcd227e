"""The tools that plans may call, gathered from a list, a file and MCP servers.

A fault in a local tool is reported before any plan runs. A server is asked only when an answer depends on it, so one
that is down fails only two things: listing every tool, and looking up a name that nothing else has.
"""

import hashlib
import keyword
import sys
import traceback
import types
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from planloom.errors import UsageError, redact
from planloom.tools.definition import Tool

if TYPE_CHECKING:
    from planloom.tools.mcp import Servers


class Toolbox(Mapping[str, Tool]):
    def __init__(self, local: Mapping[str, Tool], servers: "Servers", only: frozenset[str] | None = None) -> None:
        self._local, self._servers, self._only = local, servers, only

    def only(self, names: Collection[str]) -> "Toolbox":
        kept = frozenset(names) if self._only is None else self._only.intersection(names)
        return Toolbox(self._local, self._servers, kept)

    def extended(self, added: Mapping[str, Tool]) -> "Toolbox":
        """These tools and more, which replace any of the same name."""
        return Toolbox({**self._local, **added}, self._servers, None if self._only is None else self._only.union(added))

    @property
    def is_whole(self) -> bool:
        """Whether every tool is at hand, with no server left to ask."""
        return self._servers.is_listed or (self._only is not None and self._only <= self._local.keys())

    def at_hand(self) -> dict[str, Tool]:
        """Those that are known without asking a server."""
        return {name: tool for name, tool in {**self._servers.found, **self._local}.items() if self._allows(name)}

    def __getitem__(self, name: str) -> Tool:
        if not self._allows(name):
            raise KeyError(name)
        return self._local[name] if name in self._local else self._servers.tool(name)

    def __iter__(self) -> Iterator[str]:
        remote = self._servers.found if self.is_whole else self._servers.tools()
        return filter(self._allows, {**self._local, **remote})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _allows(self, name: str) -> bool:
        return self._only is None or name in self._only


def collect_tools(items: Iterable[object], reserved: Collection[str]) -> dict[str, Tool]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise UsageError(f"tools must be a list of functions marked with @tool or @action, not {items!r}.")
    tools: dict[str, Tool] = {}
    for item in items:
        if not isinstance(item, Tool):
            raise UsageError(_not_a_tool(item))
        name = item.name
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise UsageError(
                f'A plan can\'t call a tool named "{name}". '
                "Define it with def, under a name that doesn't start with an underscore."
            )
        if name in reserved:
            raise UsageError(f'The name "{name}" is reserved: plans already have it. Rename the tool.')
        if name in tools:
            raise UsageError(f'Two tools are named "{name}". Rename one, or give it only once.')
        if next(iter(item.signature.parameters), None) == "self":
            raise UsageError(f'Tool "{name}" is a method. Take it from an instance, not from its class.')
        item.prepare()
        tools[name] = item
    return tools


def load_tools(path: Path) -> list[Tool]:
    """Runs a Python file, which may import its siblings, and gives the tools among its globals."""
    path = path.expanduser()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"The tools file {path} can't be read: {error.strerror}. Give a .py file's path.") from error
    members = vars(_execute(source, path.resolve())).values()
    if tools := list(dict.fromkeys(member for member in members if isinstance(member, Tool))):
        return tools
    raise UsageError(f"{path} has no tools. Mark its functions with @tool if they only read, or else with @action.")


def _execute(source: bytes, path: Path) -> types.ModuleType:
    # A name of its own, so that a file called email.py or tools.py replaces nobody's module.
    module = types.ModuleType(f"planloom_tools_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Last, so that a sibling shadows nothing; for good, because a tool may import one when it is called.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        where = f" at line {line}" if line else ""
        raise UsageError(redact(f"The tools file {path} failed{where}: {type(error).__name__}: {error}")) from error
    return module


def _not_a_tool(item: object) -> str:
    if not callable(item):
        return f"tools holds a {type(item).__name__}. Give functions marked with @tool or @action."
    return (
        f'"{getattr(item, "__name__", type(item).__name__)}" is a bare function. '
        "Mark it with @tool if it only reads, or with @action if it changes something."
    )
