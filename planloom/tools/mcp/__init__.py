"""The tools of MCP servers, as functions in plans. Importing this loads no SDK and starts no server."""

from planloom.tools.mcp.servers import Servers

__all__ = ["Servers"]
