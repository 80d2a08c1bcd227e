"""The tools that plans may call. Those of servers are looked for only when an answer depends on them.

So a server that is down fails only two things: listing every tool, and looking for a name that nothing else has.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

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
