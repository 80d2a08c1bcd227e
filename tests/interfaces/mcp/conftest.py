"""The real `mcp` client, over stdio, against a real `planloom mcp` that starts outside its workspace."""

import os
import sys
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.assistant import Assistant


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
