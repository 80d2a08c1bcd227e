"""One declared server: started when needed, started again when lost, and never sent a call twice."""

import atexit
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planloom import forks
from planloom.errors import InDoubt, SettingsError, ToolError, suggest
from planloom.extras import needs_extra
from planloom.tools.mcp.config import Secrets, ServerConfig

if TYPE_CHECKING:
    from planloom.tools.mcp.connection import McpConnection

# A server that answered this recently is taken to be there still.
_FRESH_SECONDS = 2.0


class RemoteServer:
    def __init__(self, name: str, config: ServerConfig, folder: Path) -> None:
        self.name, self._config, self._folder = name, config, folder
        self._secrets = Secrets(config)
        self._connection: McpConnection | None = None
        self._fresh_until = 0.0
        self._is_closed = False
        # Closing takes only the second, so that it never waits for a slow start.
        self._connecting, self._changing = forks.lock(), forks.lock()
        forks.in_child(self._forget_connection)

    def list_tools(self) -> list[dict[str, Any]]:
        """Those that the declaration allows."""
        connection = self._live(fresh_until=0)
        try:
            offered = {tool["name"]: tool for tool in connection.list_tools()}
        except Exception as error:
            raise SettingsError(self._failure("did not list its tools", connection, error)) from None
        allowed = list(offered) if self._config.tools is None else self._config.tools
        for name in allowed:
            if name not in offered:
                hint = suggest(name, offered) or f" Remove it from tools in [mcp.{self.name}]."
                raise SettingsError(f'The MCP server "{self.name}" has no tool "{name}".{hint}')
        return [self._secrets.data(offered[name]) for name in dict.fromkeys(allowed)]

    def call(self, tool: str, arguments: dict[str, Any], *, is_action: bool) -> dict[str, Any]:
        try:
            # An action always looks first, so that a server that was already gone leaves no doubt.
            connection = self._live(0 if is_action else self._fresh_until)
        except SettingsError as error:
            raise ToolError(f"{tool} was not called. {error}") from None
        try:
            result = connection.call(tool, arguments)
        except Exception as error:
            self._fresh_until = 0
            message = self._failure(f"did not finish {tool}", connection, error)
            raise (InDoubt if is_action else ToolError)(message) from None
        self._fresh_until = time.monotonic() + _FRESH_SECONDS
        if result.get("is_error"):
            text = "\n".join(block["text"] for block in result.get("content", ()) if "text" in block)
            raise ToolError(self._secrets.error(f"{tool} failed: {text or 'the server gave no reason.'}"))
        masked: dict[str, Any] = self._secrets.data(result)
        return masked

    def close(self) -> None:
        self._is_closed = True
        self._disconnect()

    def _forget_connection(self) -> None:
        """A child starts a server of its own."""
        if connection := self._connection:
            forks.abandon(connection)
            atexit.unregister(connection.close)
        self._connection, self._fresh_until = None, 0.0

    def _live(self, fresh_until: float) -> "McpConnection":
        with self._connecting:
            if connection := self._connection:
                try:
                    if time.monotonic() > fresh_until:
                        connection.probe()
                    return connection
                except Exception:
                    self._disconnect()
            return self._connect()

    def _connect(self) -> "McpConnection":
        try:
            from planloom.tools.mcp.connection import McpConnection
        except ImportError as error:
            raise SettingsError(needs_extra("An MCP server", "mcp")) from error
        with self._changing:
            if self._is_closed:
                raise SettingsError(f'The MCP server "{self.name}" can\'t be used, because its Engine is closed.')
            self._secrets = Secrets(self._config)
            connection = self._connection = McpConnection(self._config, self._folder)
            atexit.register(connection.close)
        try:
            connection.wait_until_open()
        except Exception as error:
            failure = self._failure("can't be reached", connection, error)
            self._disconnect()
            raise SettingsError(f"{failure} Check [mcp.{self.name}] in planloom.toml.") from None
        return connection

    def _disconnect(self) -> None:
        with self._changing:
            if connection := self._connection:
                self._connection = None
                connection.close()
                atexit.unregister(connection.close)

    def _failure(self, what: str, connection: "McpConnection", error: Exception) -> str:
        return f'The MCP server "{self.name}" {what}. {self._secrets.error(connection.explain(error))}'
