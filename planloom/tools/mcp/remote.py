"""A server's tool as a `Tool`."""

from collections.abc import Mapping, Sequence
from inspect import Signature
from typing import Any

from planloom.errors import ToolError, UsageError
from planloom.tools.binding import Bound
from planloom.tools.context import ToolContext
from planloom.tools.definition import Tool
from planloom.tools.mcp.arguments import Arguments
from planloom.tools.mcp.schema import Types, properties
from planloom.tools.mcp.server import Server
from planloom.tools.parameters import Interface
from planloom.tools.stubs import signature_text, stub

_UNTYPED = "The result has no declared type. It is usually text: if that is JSON, parse it with json.loads."


class RemoteTool(Tool):
    def __init__(self, name: str, listed: Mapping[str, Any], server: Server) -> None:
        is_action = listed.get("annotations", {}).get("read_only_hint") is not True
        # The server keeps the time limit, because starting it is no part of a call that could be in doubt.
        super().__init__(self._send, is_action, None, {})
        self.name, self._listed, self._server = name, listed, server
        self._arguments = Arguments(name, listed["input_schema"])
        returns: Any = Signature.empty
        self._is_wrapped = False
        if output := listed.get("output_schema"):
            types = Types(output)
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
