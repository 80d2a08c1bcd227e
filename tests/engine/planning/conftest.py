"""A small shop, and a planner whose replies are scripted."""

import sqlite3
from contextlib import closing

import pytest

from planloom.models import FunctionModel


class Script:
    """Gives its replies in order, and keeps the requests. A reply may be a function of the request."""

    def __init__(self):
        self.replies, self.requests = [], []
        self.model = FunctionModel(self._reply)

    def __call__(self, *replies):
        self.replies += replies

    def _reply(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        return reply(request) if callable(reply) else reply

    @property
    def prompt(self):
        return self.requests[-1].prompt


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def make_shop(make_engine, script, tmp_path):
    path = tmp_path / "shop.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, total INTEGER);"
            "INSERT INTO orders VALUES (1, 'acme', 120), (2, 'globex', 80), (3, 'acme', 40);"
        )
    defaults = {"sources": {"shop": path}, "model": script.model, "router": False}
    return lambda **arguments: make_engine(**(defaults | arguments))


@pytest.fixture
def shop(make_shop):
    return make_shop()
