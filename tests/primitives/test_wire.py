"""The primitives through the real Anthropic SDK, against a loopback server that refuses what the API does."""

import ast
import datetime
import decimal
import json
import threading
from typing import Any, Literal

import pydantic
import pytest

from planloom.models import AnthropicModel
from planloom.primitives.extract import extract as question_of
from tests.support import messages_server
from tests.support.messages_server import MessagesServer
from tests.support.schemas import CASES, TEXT, WHOLE, held_to_the_schema, record

MODEL = "anthropic:claude-haiku-5-5"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with MessagesServer(latency=0.02) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_server_accepts_what_all_three_send(make_engine):
    schema = {
        "type": "array",
        "maxItems": 5,
        "items": {"type": "object", "properties": {"n": {"oneOf": [{"type": "integer", "minimum": 0}]}}},
    }
    run = make_engine(model=MODEL).run(
        f"print(list(primitives_extract({schema}, 'Find', 'text')[0]), primitives_classify('?', ['text'], ['only']))\n"
        "assert primitives_summarize('?', 'text')"
    )
    assert (run.status, run.output, run.usage.model_calls) == ("succeeded", "['n'] ['only']\n", 3)


def test_a_long_prefix_is_sent_once_before_the_other_rows_fan_out(make_engine):
    events, others = [], threading.Barrier(3, timeout=30)

    class Watched(AnthropicModel):
        def complete(self, request):
            events.append("sent")
            if len(events) > 1:
                others.wait()
            reply = super().complete(request)
            events.append("answered")
            return reply

    run = make_engine(model=Watched("claude-haiku-5-5")).run("primitives_classify('Rule. ' * 500, [1, 2, 3, 4], ['a'])")
    run.raise_for_status()
    assert events == ["sent", "answered", *["sent"] * 3, *["answered"] * 3]


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(9, ge=0, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = []


class Home(pydantic.BaseModel):
    pet: Cat | Dog = pydantic.Field(discriminator="kind")
    since: datetime.date | None = None
    rent: decimal.Decimal
    place: tuple[float, float]
    tags: set[str]
    rooms: dict[str, int]
    notes: Any = None


HOME = {
    "pet": {"kind": "dog", "friends": [{"kind": "dog", "friends": []}]},
    "since": "2026-01-02",
    "rent": "9.50",
    "place": [1.5, 2.5],
    "tags": ["a"],
    "rooms": {"hall": 1},
    "notes": "none",
}
NULLABLE = {f"f{n}": {"type": ["string", "null"]} for n in range(40)}
SCHEMAS = CASES | {
    "pydantic": (Home.model_json_schema(), HOME),
    "40 nullable fields": (record(NULLABLE, **NULLABLE), dict.fromkeys(NULLABLE, "x")),
    "anything": (True, 3),
    "null": ({"type": "null"}, None),
    "a number": ({"type": "number", "exclusiveMinimum": 0}, 0.5),
    "a constant object": ({"const": {"a": 1}}, {"a": 1}),
    "not": ({"not": {"type": "string"}}, 1),
    "no properties": ({"type": "object", "additionalProperties": False}, {}),
    "no items": ({"type": "array", "items": False}, []),
    "contains": ({"type": "array", "contains": {"const": 1}, "uniqueItems": True}, [1, "a"]),
    "nested lists": ({"type": "array", "items": {"anyOf": [WHOLE, {"$ref": "#"}]}}, [1, [2, [3]]]),
    "an anchor": ({**record(a={"$ref": "#it"}), "$defs": {"x": {"$anchor": "it", **WHOLE}}}, {"a": 1}),
    "a dynamic reference": ({"$dynamicAnchor": "n", **record(v=WHOLE, n={"$dynamicRef": "#n"})}, {"n": {"v": 1}}),
    "OpenAPI's nullable": (record(a={**TEXT, "nullable": True, "example": "x"}), {"a": "x"}),
    "a wrapper's name": (record(["extracted"], extracted=WHOLE, b=WHOLE), {"extracted": 1}),
    "either of two fields": ({**record(a=TEXT, b=TEXT), "oneOf": [{"required": [n]} for n in "ab"]}, {"b": "x"}),
    "a dependent field": ({**record(["a"], a=TEXT), "dependentRequired": {"a": ["b"]}}, {"a": "x", "b": 1}),
    "a field that a case requires": ({**record(a=TEXT), "anyOf": [{"required": ["b"]}]}, {"b": 1}),
    "a nested condition": (
        {
            **record(a=TEXT),
            "allOf": [{"if": {"required": [n]}, "then": record([n * 2], **{n * 2: WHOLE})} for n in "za"],
        },
        {"a": "x", "aa": 1},
    ),
    "unevaluated properties": ({**record(a=TEXT), "unevaluatedProperties": WHOLE}, {"a": "x", "b": 1}),
    "draft 4": (
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            **record("n", n={"minimum": 0, "exclusiveMinimum": True}),
        },
        {"n": 1},
    ),
    "draft 6 dependencies": (
        {
            "$schema": "http://json-schema.org/draft-06/schema#",
            **record(a=TEXT),
            "dependencies": {"a": record(b=WHOLE)},
        },
        {"a": "x", "b": 1},
    ),
    "draft 7 mixed dependencies": (
        {"$schema": "http://json-schema.org/draft-07/schema#", **record(a=TEXT), "dependencies": {"z": {}, "a": ["b"]}},
        {"a": "x", "b": 1},
    ),
    "draft 2019": (
        {"$schema": "https://json-schema.org/draft/2019-09/schema", **record(v=WHOLE, n={"$recursiveRef": "#"})},
        {"n": {"v": 1}},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("schema", "value"), SCHEMAS.values(), ids=SCHEMAS)
def test_any_valid_schema_is_accepted_and_its_values_come_back(make_engine, server, monkeypatch, schema, value):
    monkeypatch.setattr(messages_server, "instance", lambda sent, pick: json.loads(held_to_the_schema(value, sent)))
    held_to_the_schema(value, question_of(schema, "Find").task.schema)
    run = make_engine(model=MODEL).run(f"print(repr(primitives_extract({schema}, 'Find', 'text')))")
    run.raise_for_status()
    assert (ast.literal_eval(run.output), server.stats["requests"], server.stats["refused"]) == (value, 1, 0)


@pytest.mark.parametrize(
    ("status", "kind", "text"),
    [
        (401, "authentication_error", "invalid x-api-key"),
        (400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
        (400, "invalid_request_error", "You have reached your specified API usage limits."),
        (429, "rate_limit_error", "You have reached your monthly spend limit."),
    ],
)
def test_a_bad_key_or_a_spend_cap_stops_the_run_at_once(make_engine, server, status, kind, text):
    async def refuse(request):
        server.stats["requests"] += 1
        return messages_server.error(status, kind, text)

    server.answer = refuse
    run = make_engine(model=MODEL, concurrency=4).run(
        "for row in range(500):\n"
        "    try:\n"
        "        primitives_classify('?', [row, -row - 1], ['a'], on_error='none')\n"
        "    except Exception:\n"
        "        print('caught')"
    )
    assert (run.status, run.error.type, run.output) == ("failed", "ModelError", "")
    assert server.stats["requests"] <= 16


def test_a_call_beyond_max_cost_is_refused_unsent_with_its_estimate(make_engine, server):
    run = make_engine(model=MODEL, max_cost=0.001).run("primitives_classify('?', list(range(5000)), ['a'])")
    assert "max_cost" in run.error.message and "$" in run.error.message
    assert server.stats["requests"] == 0


def test_an_edited_plan_pays_only_for_its_new_row(make_engine, server):
    engine = make_engine(model=MODEL)
    first = engine.run("primitives_summarize('?', inputs=[1, 2, 3])")
    second = engine.run("rows = [4, 3, 2, 1]\nprint(primitives_summarize('?', inputs=rows))")
    assert (server.stats["answered"], server.stats["answered_again"], second.usage.cache_hits) == (4, 0, 3)
    assert 0 < second.usage.cost < first.usage.cost


def test_each_call_reports_its_own_usage_at_the_users_price(make_engine):
    engine = make_engine(model=MODEL, prices={MODEL: {"input": 0, "output": 1_000_000}})
    run = engine.run("primitives_classify('?', [1, 2, 3], ['a'])\nprimitives_summarize('?', 'text')")
    usages = [call.usage for call in run.calls]
    assert [usage.model_calls for usage in usages] == [3, 1]
    assert [usage.cost for usage in usages] == pytest.approx([usage.output_tokens for usage in usages])
    assert run.usage.cost == pytest.approx(run.usage.output_tokens)
