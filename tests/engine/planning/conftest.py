"""A small shop, and a planner whose replies are scripted."""

import pytest

from tests.support.files import sqlite_file


@pytest.fixture
def make_shop(make_engine, script, tmp_path):
    path = sqlite_file(
        tmp_path / "shop.sqlite",
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, total INTEGER);"
        "INSERT INTO orders VALUES (1, 'acme', 120), (2, 'globex', 80), (3, 'acme', 40);",
    )
    defaults = {"sources": {"shop": path}, "model": script.model, "router": False}
    return lambda **arguments: make_engine(**(defaults | arguments))


@pytest.fixture
def shop(make_shop):
    return make_shop()
