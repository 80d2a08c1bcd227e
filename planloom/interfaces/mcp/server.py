"""The MCP server: which tools it offers, with what hints, and the one way out for their results and errors."""

import signal
from contextlib import closing
from importlib.metadata import version
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.server.stdio import stdio_server
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from planloom.errors import PlanloomError, redact, suggest
from planloom.interfaces.mcp.connection import Connection
from planloom.interfaces.mcp.guide import instructions
from planloom.interfaces.mcp.running import BackgroundRuns
from planloom.interfaces.mcp.stdio import StandardStreams
from planloom.interfaces.mcp.text import CEILING, data, joined
from planloom.interfaces.mcp.tools import Tools
from planloom.text import shorten
from planloom.text_budget import clip

_OTHER_THREAD = (
    "Each start of this server has a thread of its own. Have a plan compute that artifact again, or read it with "
    "read_artifact and the `run_id` that stored it."
)


def serve(connection: Connection, streams: StandardStreams) -> None:
    """Returns when the client has gone, and its runs have stopped."""
    # The thread that reads the wire can't be interrupted. Like any kill, this leaves a run that can be resumed.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with closing(BackgroundRuns(connection)) as runs:
        try:
            anyio.run(_Server(connection, Tools(connection, runs)).serve, streams)
        except* BrokenPipeError:
            pass  # The client went while it was being answered.


class _Server(MCPServer[None]):
    def __init__(self, connection: Connection, tools: Tools) -> None:
        super().__init__(
            "planloom",
            title="Planloom",
            version=version("planloom"),
            instructions=instructions(connection),
            log_level=None,
            subscriptions=False,
        )
        reads = ToolAnnotations(
            read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
        )
        adds = reads.model_copy(update={"read_only_hint": False})
        ends = adds.model_copy(update={"destructive_hint": True})
        # Unless it may act, a run only adds: its record, and new versions of artifacts.
        may_act = connection.actions != "deny" and "allow" in (
            connection.actions,
            *connection.engine.settings.approvals.values(),
        )
        runs = ToolAnnotations(
            read_only_hint=False, destructive_hint=may_act, idempotent_hint=False, open_world_hint=True
        )
        offered: list[tuple[Any, str, ToolAnnotations]] = [
            (tools.get_guide, "Read the guide to plans", reads),
            (tools.get_catalog, "Look up tables", reads),
            (tools.check_plan, "Check a plan", reads),
            (tools.run_plan, "Run a plan", runs),
            (tools.get_run, "Look at a run", reads),
            (tools.cancel_run, "Cancel a run", ends),
            (tools.list_plans, "List saved plans", reads),
            (tools.get_plan, "Read a saved plan", reads),
            (tools.save_plan, "Save a new plan", adds),
            (tools.list_artifacts, "List artifacts", reads),
            (tools.read_artifact, "Read an artifact", reads),
        ]
        for tool, title, hints in offered:
            description = " ".join(tool.__doc__.split())
            self.add_tool(tool, title=title, description=description, annotations=hints, structured_output=False)

    async def serve(self, streams: StandardStreams) -> None:
        async with stdio_server(anyio.wrap_file(streams.incoming), anyio.wrap_file(streams.outgoing)) as (read, write):
            await self._lowlevel_server.run(read, write, self._lowlevel_server.create_initialization_options())

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult:
        try:
            await self._require_known(name, arguments)
            result = await super().call_tool(name, arguments, context)
        except UnexpectedToolError as error:
            if not isinstance(cause := error.__cause__, PlanloomError):
                raise
            # The engine's messages quote names and values from the data.
            return _failure(f"{name} failed with {type(cause).__name__}:\n{data(redact(str(cause)), 8_000)}")
        except ToolError as error:
            return _failure(str(error).removeprefix(f"Error executing tool {name}: "))
        parts = result.content if isinstance(result, CallToolResult) else []
        return _result("".join(part.text for part in parts if isinstance(part, TextContent)), is_error=False)

    async def _require_known(self, name: str, arguments: dict[str, Any]) -> None:
        """The SDK drops an unknown argument, so a misspelt `params` would run the plan with its defaults."""
        known = {tool.name: list(tool.input_schema["properties"]) for tool in await self.list_tools()}
        if name not in known:
            raise ToolError(f'There is no tool "{shorten(name, 100)}". The tools are {", ".join(known)}.')
        for given in arguments:
            if given not in known[name]:
                hint = suggest(shorten(given, 100), known[name])
                raise ToolError(
                    f'{name} has no argument "{shorten(given, 100)}".{hint} It takes {", ".join(known[name])}.'
                )


def _failure(text: str) -> CallToolResult:
    """The engine's fix for another thread's artifact is a person's command. The assistant has fixes of its own."""
    return _result(joined(text, _OTHER_THREAD * ("belongs to the thread" in text)), is_error=True)


def _result(text: str, *, is_error: bool) -> CallToolResult:
    """Each part of a result has its own budget; this holds the ceiling whatever they do."""
    sendable = clip(text, CEILING).encode(errors="replace").decode()  # A lone surrogate can't be sent.
    return CallToolResult(content=[TextContent(type="text", text=sendable)], is_error=is_error)
