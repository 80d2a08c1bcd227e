"""The real `mcp` client, over stdio, against a real `planloom mcp` that starts outside its workspace."""

import os
import sys
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

CEILING = 24_000


class Assistant:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call(self, tool, **arguments):
        return self._text(tool, arguments, is_error=False)

    def refused(self, tool, **arguments):
        return self._text(tool, arguments, is_error=True)

    def _text(self, tool, arguments, is_error):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        [content] = result.content
        assert result.is_error == is_error, content.text
        assert len(content.text) < CEILING
        assert content.text.count("<untrusted_data>") == content.text.count("</untrusted_data>")
        return content.text


@pytest.fixture
def connect(folder):
    (elsewhere := folder / "elsewhere").mkdir()
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def start(*flags):
            words = ["-m", "planloom", "mcp", "--workspace", "..", *flags]
            server = StdioServerParameters(command=sys.executable, args=words, cwd=elsewhere, env=dict(os.environ))
            return Assistant(portal, stack.enter_context(portal.wrap_async_context_manager(Client(server))))

        yield start
