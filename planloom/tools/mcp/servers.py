"""A workspace's servers, and the names that their tools get in plans."""

import threading
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from planloom.tools.definition import Tool
from planloom.tools.mcp.declaration import declared
from planloom.tools.mcp.remote import RemoteTool
from planloom.tools.mcp.schema import identifier, unused
from planloom.tools.mcp.server import Server


class Servers:
    def __init__(self, tables: Mapping[str, Any], folder: Path, taken: Collection[str]) -> None:
        """`folder` is where commands run, and `taken` holds the names that plans have already."""
        self._servers = [Server(name, declared(name, tables[name]), folder) for name in sorted(tables)]
        self._taken = frozenset(taken)
        self._tools: dict[str, Tool] | None = None if tables else {}
        self._lock = threading.Lock()

    def tools(self) -> Mapping[str, Tool]:
        """Starts the servers, the first time. After a failure, the next call tries again."""
        with self._lock:
            if self._tools is None:
                self._tools = self._discover()
            return self._tools

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _discover(self) -> dict[str, Tool]:
        with ThreadPoolExecutor(len(self._servers)) as pool:
            listings = zip(self._servers, pool.map(Server.list_tools, self._servers), strict=True)
            offered = [(server, each) for server, listing in listings for each in listing]
        # Sorted, so that a name doesn't pass to another tool when a server lists them in another order.
        offered.sort(key=lambda pair: (pair[0].name, pair[1]["name"]))
        uses = Counter([*self._taken, *(identifier(listed["name"]) for _, listed in offered)])
        used = set(uses)
        tools: dict[str, Tool] = {}
        for server, listed in offered:
            name = identifier(listed["name"])
            if uses[name] > 1:
                name = unused(identifier(f"{server.name}_{listed['name']}"), used)
                used.add(name)
            tools[name] = RemoteTool(name, listed, server)
        return tools
