"""A workspace's MCP servers, and their tools as `Tool`s, under the names that they get in plans."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from inspect import Signature
from pathlib import Path
from typing import Any

from planloom import background, cancellation, forks
from planloom.errors import SettingsError, ToolError, UsageError
from planloom.tools.binding import Bound
from planloom.tools.context import ToolContext
from planloom.tools.definition import Tool
from planloom.tools.mcp.arguments import Arguments
from planloom.tools.mcp.config import declared
from planloom.tools.mcp.schema import SchemaTypes, identifier, properties, unused
from planloom.tools.mcp.server import RemoteServer
from planloom.tools.parameters import Interface
from planloom.tools.stubs import signature_text, stub

_UNTYPED = "The result has no declared type. It is usually text: if that is JSON, parse it with json.loads."


class RemoteTool(Tool):
    def __init__(self, name: str, listed: Mapping[str, Any], server: RemoteServer) -> None:
        is_action = listed.get("annotations", {}).get("read_only_hint") is not True
        # The server keeps the time limit, because starting it is no part of a call that could be in doubt.
        super().__init__(self._send, is_action, None, {})
        self.name, self._listed, self._server = name, listed, server
        self._arguments = Arguments(name, listed["input_schema"])
        returns: Any = Signature.empty
        self._is_wrapped = False
        if output := listed.get("output_schema"):
            types = SchemaTypes(output)
            fields = properties(types.flat(output))
            # Servers put what isn't an object under this one key.
            self._is_wrapped = list(fields) == ["result"]
            returns = types.hint(fields["result"] if self._is_wrapped else output, f"{name}_result")
        signature = Signature(self._arguments.parameters, return_annotation=returns)
        self._interface = Interface(signature, signature, frozenset(), {}, keywords_only=True)

    def describe(self) -> str:
        lines = (self._listed.get("description") or self._listed.get("title", "")).strip().splitlines()
        note = [] if self._listed.get("output_schema") else [_UNTYPED]
        return stub(self.name, self._interface, "\n".join([*lines, *note]))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Bound:
        try:
            return self._arguments.bind(args, kwargs)
        except UsageError as error:
            signature = signature_text(self.name, self.signature)
            raise ToolError(f"Bad call of {self.name}: {error} The signature is {signature}.") from None

    def invoke(self, bound: Bound, context: ToolContext) -> Any:
        return self._send(**bound.values)

    def _send(self, /, **arguments: Any) -> Any:
        result = self._server.call(self._listed["name"], arguments, is_action=self.is_action)
        if (structured := result.get("structured_content")) is not None:
            return structured.get("result") if self._is_wrapped and isinstance(structured, dict) else structured
        blocks = result.get("content") or []
        if any(block["type"] != "text" for block in blocks):
            return blocks
        return "\n".join(block["text"] for block in blocks) if blocks else None


class Servers:
    def __init__(self, tables: Mapping[str, Any], folder: Path, taken: Collection[str]) -> None:
        """`folder` is where commands run, and `taken` holds the names that plans have already."""
        self._servers = [RemoteServer(name, declared(name, tables[name]), folder) for name in sorted(tables)]
        self._taken = frozenset(taken)
        self._listings: dict[RemoteServer, list[dict[str, Any]]] = {}
        self._lock = forks.lock()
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
        unlisted = [server for server in self._servers if server not in self._listings]
        asked = {server: background.start(server.list_tools, "mcp-list") for server in unlisted}
        for reply in asked.values():
            cancellation.wait(reply)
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
