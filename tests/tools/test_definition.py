"""What may be made a tool, what the planner is told of it, and how plans call it. Annotations here are all text."""

from __future__ import annotations

import asyncio
import enum
import functools
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NotRequired, TypedDict

import pydantic
import pytest

from planloom.errors import ToolError, UsageError
from planloom.tools import ToolContext, action, tool

if TYPE_CHECKING:
    from fractions import Fraction

CONTEXT = ToolContext("ada", {}, "run_1", "key_1")


def call(function, *args, **kwargs):
    return function.invoke(function.bind(args, kwargs), CONTEXT)


def test_a_tool_is_still_the_function_that_it_was():
    @action(timeout=30)
    def send(to: str) -> None:
        """Send it."""
        return to

    assert (send(5), send.__name__, send.__doc__) == (5, "send", "Send it.")
    assert (send.name, send.is_action, send.timeout, send.returns_none) == ("send", True, 30, True)


def test_the_stub_shows_local_types_as_a_plan_sees_them():
    class Folder(enum.Enum):
        INBOX = "inbox"
        SPAM = "spam"

    class Sender(TypedDict):
        address: str
        name: NotRequired[str]

    class Filter(pydantic.BaseModel):
        days: int = pydantic.Field(7, ge=1, description="How far back")

    @dataclass
    class Email:
        sender: Sender
        sent: date
        tags: tuple[str, ...]
        replies: list[Email]

    @tool
    def fetch(context: ToolContext, only: Filter | None = None, folder: Folder = Folder.INBOX) -> list[Email]:
        """Return the newest emails."""

    assert fetch.describe().splitlines() == [
        "class Filter(TypedDict):  # a plain dict",
        "    days: int  # How far back; ge=1; default 7",
        "",
        "class Email(TypedDict):  # a plain dict",
        "    sender: Sender",
        "    sent: date",
        "    tags: list[str]",
        "    replies: list[Email]",
        "",
        "class Sender(TypedDict):  # a plain dict",
        "    address: str",
        "    name: NotRequired[str]",
        "",
        "def fetch(only: Filter | None = None, folder: Literal['inbox', 'spam'] = 'inbox') -> list[Email]:",
        '    """Return the newest emails."""',
    ]
    assert list(fetch.signature.parameters) == ["only", "folder"]


def test_local_and_recursive_types_are_validated():
    class Node(TypedDict):
        children: NotRequired[list[Node]]

    @dataclass
    class Tree:
        root: Node

    @tool
    def plant(tree: Tree):
        return tree

    assert call(plant, {"root": {"children": [{}]}}) == Tree({"children": [{}]})
    with pytest.raises(ToolError, match=r"\['root'\]\['children'\]\[0\]"):
        call(plant, {"root": {"children": [1]}})


def test_a_type_that_exists_only_for_type_checkers_is_shown_and_checks_nothing():
    @tool
    def scale(by: Fraction, times: int):
        return by

    assert scale.fingerprint == "tool scale(by: Fraction, times: int)"
    assert call(scale, "1/2", 1) == "1/2"


def test_the_fingerprint_follows_the_signature_and_not_the_docstring():
    def version(hint, docstring):
        def fetch(limit): ...

        fetch.__annotations__, fetch.__doc__ = {"limit": hint}, docstring
        return tool(fetch).fingerprint

    assert version(int, "One.") == version(int, "Two.") != version(str, "One.")


class Inbox:
    def __init__(self, size):
        self.size = size

    @tool
    def count(self, more: int = 0):
        return self.size + more

    def undecorated(self, more: int = 0):
        return self.size + more

    def __call__(self, more: int = 0):
        return self.size + more

    @tool
    @classmethod
    def of_class(cls, more: int = 0):
        return 1 + more

    @tool
    @staticmethod
    def of_nothing(more: int = 0):
        return 1 + more


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (Inbox(1).count, "count"),
        (tool(Inbox(1).undecorated), "undecorated"),
        (tool(Inbox(1)), "Inbox"),
        (Inbox.of_class, "of_class"),
        (Inbox(5).of_nothing, "of_nothing"),
    ],
)
def test_methods_and_callable_objects_are_tools(method, name):
    assert method.fingerprint == f"tool {name}(more: int = 0)"
    assert call(method, 2) == method(2) == 3


def test_what_a_partial_fixes_is_hidden_from_plans():
    def lookup(table: str, key: int, region: str = "us", **options):
        """Find a row."""
        return table, key, region

    fixed = tool(functools.partial(lookup, "orders", region="eu"))
    assert fixed.describe() == 'def lookup(key: int, **options):\n    """Find a row."""'
    assert call(fixed, 1) == ("orders", 1, "eu")
    with pytest.raises(ToolError, match='no argument "region"'):
        call(fixed, 1, region="us")


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def test_a_wrapped_async_function_is_async_and_keeps_its_types():
    @tool
    @logged
    async def day(text: date):
        return text.day

    assert day.is_async
    assert asyncio.run(call(day, "2024-03-09")) == 9


def test_a_wrapper_that_takes_only_keywords_gets_keywords():
    def add(a: int, b: int = 2):
        return a + b

    @tool
    @functools.wraps(add)
    def wrapper(**kwargs):
        return add(**kwargs)

    assert call(wrapper, 1) == 3


def test_generators_are_run_to_their_end():
    @tool
    def numbers():
        yield from (1, 2)

    @tool
    async def later():
        yield 3

    assert (call(numbers), asyncio.run(call(later))) == ([1, 2], [3])


@pytest.mark.parametrize("timeout", [0, -1, "30", True, float("nan")])
def test_a_timeout_must_be_a_positive_number(timeout):
    with pytest.raises(UsageError, match="seconds"):
        tool(timeout=timeout)(len)


def test_a_timeout_given_by_position_is_refused_with_the_right_spelling():
    with pytest.raises(UsageError, match=r"@tool\(timeout=30\)"):
        tool(30)


def test_an_action_cannot_be_passed_off_as_a_tool():
    with pytest.raises(UsageError, match="is an action"):
        tool(logged(action(len)))


def test_a_plan_gets_dicts_and_the_tool_gets_its_types_and_context(make_engine):
    @dataclass
    class Receipt:
        day: date
        owner: str
        run_id: str

    @tool
    def receipt(day: date, context: ToolContext) -> Receipt:
        return Receipt(day, context.owner, context.run_id)

    run = make_engine(tools=[receipt]).run('r = receipt("2024-03-09")\nprint(r["day"].month, r["run_id"])')
    assert run.output.split() == ["3", run.id]


def test_a_bad_call_fails_the_plan_at_its_line_and_never_reaches_the_tool(make_engine):
    seen = []

    @tool
    def fetch(limit: int = 10):
        seen.append(limit)

    run = make_engine(tools=[fetch]).run("half = 3 / 2\nfetch(half)")
    assert (run.status, run.error.type, run.error.line, seen) == ("failed", "ToolError", 2, [])
    assert 'Argument "limit" must be int, not the float 1.5' in run.error.message
