"""A list or a file of tools is accepted whole, or refused with the cure."""

import sys

import pytest

from planloom.errors import UsageError
from planloom.tools import action, collect_tools, load_tools, tool


def fetch(): ...


def _private(): ...


def run_sql(): ...


class Inbox:
    @tool
    def count(self): ...


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def test_tools_are_collected_by_name():
    assert list(collect_tools([tool(fetch), Inbox().count], reserved=())) == ["fetch", "count"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([fetch], '"fetch" is a bare function. Mark it with @tool if it only reads, or with @action'),
        (["fetch"], "tools holds a str"),
        (tool(fetch), "must be a list"),
        ([tool(fetch), action(fetch)], 'Two tools are named "fetch"'),
        ([tool(run_sql)], '"run_sql" is reserved'),
        ([tool(lambda: 1)], 'named "<lambda>"'),
        ([tool(_private)], "underscore"),
        ([Inbox.count], "Take it from an instance"),
    ],
)
def test_what_plans_could_not_call_is_refused(items, message):
    with pytest.raises(UsageError, match=message):
        collect_tools(items, reserved={"run_sql"})


def test_a_file_gives_its_tools_and_may_import_its_siblings(tmp_path):
    (tmp_path / "shop_rates.py").write_text("RATE = 3")
    (tmp_path / "email.py").write_text(
        "from __future__ import annotations\n"
        "from dataclasses import dataclass\n"
        "from planloom.tools import tool\n"
        "from shop_rates import RATE\n"
        "@tool\n"
        "def price(item: Item): return item.size * RATE\n"
        "@dataclass\n"
        "class Item: size: int\n"
        "alias = price\n"
        "def helper(): ...\n"
        "if __name__ == '__main__': raise SystemExit\n"
    )
    (price,) = load_tools(tmp_path / "email.py")
    assert price.invoke(price.bind([{"size": 2}], {}), None) == 6
    assert not hasattr(__import__("email"), "price")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "can't be read: No such file"),
        ("def fetch(): ...", "has no tools"),
        ("x = 1\ndef fetch(:", "failed at line 2: SyntaxError"),
        ("\n\nimport no_such_package", "failed at line 3: ModuleNotFoundError"),
        ("raise SystemExit(1)", "failed at line 1: SystemExit"),
    ],
)
def test_a_bad_file_gets_one_clear_message(tmp_path, source, message):
    path = tmp_path / "tools.py"
    if source:
        path.write_text(source)
    with pytest.raises(UsageError, match=message) as caught:
        load_tools(path)
    assert "tools.py" in str(caught.value)
