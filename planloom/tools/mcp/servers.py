"""A workspace's servers, and the names that their tools get in plans."""

import threading
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from planloom.errors import SettingsError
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
        self._listings: dict[Server, list[dict[str, Any]]] = {}
        self._lock = threading.Lock()
        # The tools of the servers that have answered so far, and whether that is all of them.
        self.found: Mapping[str, Tool] = {}
        self.is_listed = not tables

    def tools(self) -> Mapping[str, Tool]:
        """Every server's. It asks those that have not answered yet, and raises if one still doesn't."""
        with self._lock:
            if not self.is_listed:
                self._discover()
            return self.found

    def tool(self, name: str) -> Tool:
        """A server's failure matters only where the name could be one of its own."""
        if name not in self.found and name not in self._taken:
            try:
                self.tools()
            except SettingsError:
                if name not in self.found:
                    raise
        return self.found[name]

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _discover(self) -> None:
        silent = [server for server in self._servers if server not in self._listings]
        with ThreadPoolExecutor(len(silent)) as pool:
            asked = {server: pool.submit(server.list_tools) for server in silent}
        self._listings |= {server: reply.result() for server, reply in asked.items() if not reply.exception()}
        self.found = self._named()
        for reply in asked.values():
            reply.result()
        self.is_listed = True

    def _named(self) -> dict[str, Tool]:
        offered = [(server, each) for server, listing in self._listings.items() for each in listing]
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
