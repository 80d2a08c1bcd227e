"""A real MCP server. It notes its starts and its actions in files of its folder. With `http`, it serves on a port."""

import os
import socket
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ListToolsResult, ToolAnnotations
from pydantic import BaseModel, Field


class Paged(MCPServer):
    async def _handle_list_tools(self, context, params):
        tools, start = await self.list_tools(), int(params.cursor or 0) if params else 0
        more = str(start + 3) if start + 3 < len(tools) else None
        return ListToolsResult(tools=tools[start : start + 3], next_cursor=more)


server = Paged("shop", log_level="CRITICAL")
READS = ToolAnnotations(read_only_hint=True)


class Order(BaseModel):
    id: int
    state: Literal["open", "paid"]


def note(file, line):
    with Path(file).open("a") as out:
        print(line, file=out)


@server.tool(name="find-orders", annotations=READS)
def find(state: Literal["open", "paid"], limit: Annotated[int, Field(ge=1, description="How many")] = 2) -> list[Order]:
    """Finds orders."""
    return [Order(id=n, state=state) for n in range(limit)]


@server.tool(name="sum", annotations=READS)
def add(numbers: list[float]) -> float:
    return sum(numbers)


@server.tool(annotations=READS)
async def look(how: str = "well") -> str:
    if how == "die":
        os._exit(1)
    if how == "slowly":
        await anyio.sleep(60)
    if how == "fail":
        raise ToolError(f"no entry with {os.environ.get('SHOP_KEY')}")
    return f"seen {os.environ.get('SHOP_KEY')}"


@server.tool()
async def refund(how: str = "well") -> str:
    note("refunds", how)
    if how == "stuck":
        time.sleep(60)
    return await look(how)


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] == "http" and dict(scope["headers"]).get(b"authorization") != b"Bearer open-sesame":
            await send({"type": "http.response.start", "status": 401, "headers": []})
            return await send({"type": "http.response.body"})
        return await app(scope, receive, send)

    return check


if __name__ == "__main__":
    note("starts", os.getpid())
    if sys.argv[1:2] == ["http"]:
        listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(guarded(server.streamable_http_app()), log_level="critical")).run([listener])
    else:
        server.run()
