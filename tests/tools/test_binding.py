"""A plan's arguments are converted without loss, or refused with a message that says how to write the call."""

import enum
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Protocol, TypedDict

import pandas as pd
import pyarrow as pa
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.errors import ToolError
from planloom.tools import ToolContext, tool
from planloom.values import encode

CONTEXT = ToolContext("ada", {}, "run_1", "key_1")


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Address(TypedDict):
    city: str
    floor: NotRequired[int]


@dataclass
class Order:
    quantity: int
    address: Address | None = None
    colour: Colour = Colour.RED


class Customer(pydantic.BaseModel):
    name: str
    age: int = pydantic.Field(30, ge=0)


def taking(hint):
    def echo(value):
        return value

    echo.__annotations__["value"] = hint
    return tool(echo)


def call(function, *args, **kwargs):
    return function.invoke(function.bind(args, kwargs), CONTEXT)


@pytest.mark.parametrize(
    ("hint", "sent", "received"),
    [
        (int, 2.0, 2),
        (int, 2**80, 2**80),
        (float, 2, 2.0),
        (float, Decimal("19.99"), 19.99),
        (Decimal, 19.99, Decimal("19.99")),
        (Decimal, "19.99", Decimal("19.99")),
        (date, "2024-02-29", date(2024, 2, 29)),
        (datetime, "2024-02-29T10:30", datetime(2024, 2, 29, 10, 30)),
        (int | str, "007", "007"),
        (Colour, "green", Colour.GREEN),
        (Path, "a/b.txt", Path("a/b.txt")),
        (tuple[int, str], [1, "a"], (1, "a")),
        (set[int], [2, 1], {1, 2}),
        (Address, {"floor": 2, "city": "Oslo"}, {"city": "Oslo", "floor": 2}),
        (Order, {"quantity": 1, "address": {"city": "Oslo"}}, Order(1, {"city": "Oslo"})),
        (list[Customer], [{"name": "Ada"}], [Customer(name="Ada")]),
        (pydantic.HttpUrl, "https://example.com/", pydantic.HttpUrl("https://example.com/")),
    ],
)
def test_an_argument_becomes_the_declared_type_where_nothing_is_lost(hint, sent, received):
    echo = taking(hint)
    result = call(echo, sent)
    assert (result, type(result)) == (received, type(received))
    assert encode(echo.bind([sent], {}).arguments)


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (int, 1.5),
        (int, True),
        (int, "007"),
        (int, None),
        (int | str, True),
        (float, 2**53 + 1),
        (float, Decimal("0.12345678901234567890123")),
        (bool, 1),
        (bool, "no"),
        (str, 5),
        (date, 0),
        (date, "86400"),
        (date, datetime(2024, 1, 1, 10)),
        (Literal[1, 2], True),
        (list[str], "abc"),
        (list[int], [1, True]),
        (Iterable[int], [1, True]),
        (set[int], [True]),
        (pydantic.RootModel[list[int]], [True]),
        (dict[str, int], {"a": True}),
        (Address, {"city": "Oslo", "floor": True}),
        (Order, {"quantity": True}),
        (Customer, {"name": "Ada", "age": True}),
        (Customer, {"name": "Ada", "dropped": 1}),
        (list[str], pd.DataFrame({"a": [1]})),
    ],
)
def test_a_lossy_conversion_is_refused(hint, sent):
    with pytest.raises(ToolError, match='Argument "value"'):
        taking(hint).bind([sent], {})


@given(st.integers() | st.floats(allow_nan=False) | st.booleans(), st.sampled_from([int, float, bool]))
def test_a_number_that_is_accepted_keeps_its_value(number, hint):
    try:
        result = call(taking(hint), number)
    except ToolError:
        assert type(number) is not hint
    else:
        assert result == number or Decimal(str(result)) == Decimal(str(number))
        assert isinstance(number, bool) == (hint is bool)


@tool
def ship(order: Order, /, speed: Literal["fast", "slow"] = "slow", *, boxes: Annotated[int, pydantic.Field(gt=0)] = 1):
    return order, speed, boxes


ORDER = {"quantity": 1}


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([], {}, 'Argument "order" is missing.'),
        ([], {"order": ORDER}, 'Argument "order" must be given by position.'),
        ([ORDER, "fast", 2], {}, "It takes at most 2 positional arguments, and got 3."),
        ([ORDER, "fast"], {"speed": "slow"}, 'Argument "speed" is given twice.'),
        ([ORDER], {"boxs": 2}, 'There is no argument "boxs". Did you mean "boxes"?'),
        ([ORDER], {"boxes": 1.5}, 'Argument "boxes" must be int, not the float 1.5.'),
        ([ORDER], {"boxes": 0}, 'Argument "boxes" is the int 0: Input should be greater than 0.'),
        ([ORDER, "fsat"], {}, "must be Literal['fast', 'slow'], not the str 'fsat'. Did you mean \"fast\"?"),
        ([{}], {}, 'Argument "order" lacks the key "quantity".'),
        ([{**ORDER, "color": "red"}], {}, "at ['color'] is not a known key. Did you mean \"colour\"?"),
        ([{**ORDER, "address": {"city": 5}}], {}, "at ['address']['city'] is the int 5"),
    ],
)
def test_a_refusal_names_the_argument_and_gives_the_signature(args, kwargs, message):
    with pytest.raises(ToolError) as caught:
        ship.bind(args, kwargs)
    assert message in str(caught.value)
    assert "ship(order: Order, /, speed: Literal['fast', 'slow'] = 'slow', *, boxes: int = 1)" in str(caught.value)


def test_a_refusal_stays_short_however_much_is_wrong():
    with pytest.raises(ToolError, match="There are 995 more") as caught:
        taking(list[int]).bind([["x" * 10_000] * 1000], {})
    assert len(str(caught.value)) < 1500


def test_every_spelling_of_a_call_has_one_identity():
    @tool
    def pay(amount: float = 1, tags: frozenset[str] = frozenset("ab"), **extra): ...

    spellings = [
        pay.bind([], {"x": 1, "y": 2}),
        pay.bind([1], {"y": 2, "x": 1}),
        pay.bind([], {"amount": 1.0, "tags": ["b", "a"], "y": 2, "x": 1}),
    ]
    assert len({encode(bound.arguments) for bound in spellings}) == 1
    assert spellings[0].arguments == {"amount": 1.0, "tags": ["a", "b"], "extra": {"x": 1, "y": 2}}


def test_a_field_that_a_record_makes_up_is_no_part_of_the_identity():
    @dataclass
    class Payment:
        amount: int
        id: uuid.UUID = field(default_factory=uuid.uuid4)

    pay = taking(Payment)
    assert pay.bind([{"amount": 1}], {}).arguments == {"value": {"amount": 1}}


def test_a_tool_that_changes_its_argument_does_not_change_the_record():
    @tool
    def spoil(rows: Any, frame: pd.DataFrame):
        rows[0]["a"] = 2
        frame.loc[0, "a"] = 2

    bound = spoil.bind([[{"a": 1}], pd.DataFrame({"a": [1]})], {})
    spoil.invoke(bound, CONTEXT)
    assert bound.arguments["rows"] == bound.arguments["frame"].to_dict("records") == [{"a": 1}]


def test_a_default_that_is_no_plain_value_or_is_a_secret_is_passed_but_never_recorded(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "dummy-key-123")
    client = object()

    @tool
    def fetch(connection=client, key: str = "dummy-key-123"):
        return connection, key

    assert call(fetch) == (client, "dummy-key-123")
    assert fetch.bind([], {}).arguments == {}
    assert "dummy" not in fetch.describe() + fetch.fingerprint


def test_starred_parameters_are_checked_item_by_item():
    @tool
    def gather(first, /, context: ToolContext, *days: date, **counts: int):
        return first, context, days, counts

    assert call(gather, "a", "2024-01-02", first=1) == ("a", CONTEXT, (date(2024, 1, 2),), {"first": 1})
    with pytest.raises(ToolError, match=r'"days\[1\]"'):
        call(gather, "a", "2024-01-02", "soon")
    with pytest.raises(ToolError, match='no argument "context"'):
        call(gather, "a", context=1)


@pytest.mark.parametrize("sent", [[{"a": 1}], pd.DataFrame({"a": [1]}), pa.table({"a": [1]})])
def test_a_table_arrives_in_the_shape_that_the_tool_declares(sent):
    assert call(taking(list[dict]), sent) == [{"a": 1}]
    assert call(taking(pd.DataFrame | None), sent).to_dict("records") == [{"a": 1}]
    assert call(taking(pa.Table), sent).to_pylist() == [{"a": 1}]


def test_a_pydantic_field_as_a_default_gives_the_default_and_the_bounds():
    @tool
    def page(size: int = pydantic.Field(10, le=100, description="Rows on a page")):
        return size

    assert call(page) == 10
    assert "size: Rows on a page; le=100" in page.describe()
    with pytest.raises(ToolError, match="less than or equal to 100"):
        call(page, 101)


def test_a_model_with_aliases_is_described_by_the_keys_that_it_takes_and_keeps_its_checks():
    class Mail(pydantic.BaseModel):
        sender: str = pydantic.Field(alias="from")
        copies: int = 1

    send = taking(Mail)
    assert call(send, {"sender": "ada"}).sender == call(send, {"from": "ada"}).sender == "ada"
    assert send.bind([{"sender": "ada"}], {}) == send.bind([{"from": "ada"}], {})
    with pytest.raises(ToolError, match="copies"):
        call(send, {"from": "ada", "copies": True})


def test_a_protocol_checks_nothing():
    class Client(Protocol):
        def get(self): ...

    assert call(taking(Client | None), 1) == 1


def test_wrappers_are_described_by_what_is_in_them():
    class Pair(NamedTuple):
        order: Order
        count: int

    taking(Order).prepare()  # Before Python 3.12, pydantic takes the TypedDict inside Order only after this.
    stub = taking(pydantic.RootModel[list[Pair]]).describe()
    assert "value: list[tuple[Order, int]]" in stub
    assert stub.count("class Order") == 1


def test_a_model_that_allows_other_keys_gets_them():
    class Open(pydantic.BaseModel, extra="allow"):
        name: str

    assert call(taking(Open), {"name": "a", "more": 1}).more == 1
