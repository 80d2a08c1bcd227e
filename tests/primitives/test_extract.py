"""Any valid schema is sent in a form that providers accept, and every result fits the caller's own."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.primitives.extract import extract as question_of

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def extract(schema, more=""):
    return f"primitives_extract({schema!r}, 'Find it', 'some text'{more})"


def parts(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
    for child in children + ([schema["items"]] if "items" in schema else []):
        yield from parts(child)


def assert_providers_accept(schema):
    allowed = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "format"}
    every = list(parts(schema))
    objects = [part for part in every if part.get("type") == "object"]
    assert schema["type"] == "object"
    assert all(part.keys() <= {*allowed, "description"} and part.keys() & {"type", "anyOf"} for part in every)
    assert all(part["additionalProperties"] is False for part in objects)
    assert sum(len(part["properties"]) - len(part["required"]) for part in objects) <= 24
    assert sum("anyOf" in part for part in every) <= 16


def as_sent(value, schema):
    """The reply that a model held to `schema` gives for `value`."""
    if "anyOf" in schema:
        fitting = jsonschema.Draft202012Validator(schema).is_valid
        return next(sent for option in schema["anyOf"] if fitting(sent := as_sent(value, option)))
    if schema["type"] == "object" and list(schema["properties"]) == ["extracted"]:
        return {"extracted": as_sent(value, schema["properties"]["extracted"])}
    if schema["type"] == "object" and isinstance(value, dict) and value.keys() <= schema["properties"].keys():
        filled = {name: as_sent(item, schema["properties"][name]) for name, item in value.items()}
        return dict.fromkeys(schema["required"]) | filled
    if schema["type"] == "array" and isinstance(value, list):
        return [as_sent(item, schema["items"]) for item in value]
    return json.dumps(value) if schema["type"] == "string" and isinstance(value, list | dict) else value


def held_to_the_schema(value, schema):
    assert_providers_accept(schema)
    jsonschema.validate(sent := as_sent(value, schema), schema)
    return json.dumps(sent)


MANY = {f"f{n}": WHOLE for n in range(60)}
TREE = {"$defs": {"n": record(["v"], v=WHOLE, kids={"type": "array", "items": {"$ref": "#/$defs/n"}})}}
CASES = {
    "bounds": (record(["n"], n={"type": "number", "minimum": 1, "multipleOf": 0.01}), {"n": 19.99}),
    "a top-level array": ({"type": "array", "items": record(["a"], a=TEXT), "minItems": 2}, [{"a": "x"}, {"a": "y"}]),
    "a top-level string": ({"type": "string", "maxLength": 5}, "[1]"),
    "oneOf": ({"oneOf": [record(["a"], a=TEXT), record(["b"], b=WHOLE)]}, {"b": 1}),
    "allOf": ({"allOf": [record(["a"], a=TEXT), record(b=WHOLE)]}, {"a": "x", "b": 1}),
    "a condition": ({**record(a=TEXT), "if": {"required": ["a"]}, "then": record(b=WHOLE)}, {"a": "x", "b": 1}),
    "an open object": ({"type": "object"}, {"any": {"thing": [1, None]}}),
    "a map": (record(["m"], m={"type": "object", "additionalProperties": WHOLE}), {"m": {"k": 1}}),
    "text or a map": (record(m={"type": ["string", "object"]}), {"m": {"k": 1}}),
    "a tuple": (record(t={"type": "array", "prefixItems": [TEXT, WHOLE]}), {"t": ["a", 1]}),
    "no type": (record(a={}, b=True), {"a": "123", "b": [1]}),
    "a mixed enum": (record(e={"enum": [1, "a", None, [2]]}), {"e": [2]}),
    "a required null": (record(["a"], a={"type": ["string", "null"]}), {"a": None}),
    "keywords as names": (record(type=TEXT, properties=TEXT, **{"$ref": TEXT}), {"type": "a", "$ref": "b"}),
    "recursion": ({**TREE, "$ref": "#/$defs/n"}, {"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}]}),
    "35 optional fields": (record(**dict(list(MANY.items())[:35])), {"f0": 1, "f34": 2}),
    "60 required fields": (record(MANY, **MANY), dict.fromkeys(MANY, 1)),
    "draft 7": (
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": {"pair": {"type": "array", "items": [TEXT, WHOLE]}},
            **record(p={"$ref": "#/definitions/pair"}),
        },
        {"p": ["a", 1]},
    ),
}


@pytest.mark.parametrize(("schema", "value"), CASES.values(), ids=CASES)
def test_a_schema_that_providers_cannot_enforce_still_works(evaluate, schema, value):
    assert evaluate(extract(schema), lambda request: held_to_the_schema(value, request.schema)).value == value
    assert evaluate(extract(schema), json.dumps(value)).value == value


def _record_of(fields):
    schema = record([name for name, (_, role) in fields.items() if role == "required"])
    schema["properties"] = {name: part for name, ((part, _), _) in fields.items()}
    return schema, {name: value for name, ((_, value), role) in fields.items() if role != "absent"}


EMBEDDABLE = [case for case in CASES.values() if not case[0].keys() & {"$defs", "$schema"}]
LEAVES = st.sampled_from([*EMBEDDABLE, (TEXT, "null"), (WHOLE, 0), ({"const": False}, False)])
PAIRS = st.recursive(
    LEAVES,
    lambda inner: (
        inner.map(lambda pair: ({"type": "array", "items": pair[0]}, [pair[1]]))
        | inner.map(lambda pair: ({"anyOf": [pair[0], {"type": "null"}]}, pair[1]))
        | st.dictionaries(
            st.sampled_from("pqrstu"), st.tuples(inner, st.sampled_from(["required", "given", "absent"])), min_size=1
        ).map(_record_of)
    ),
    max_leaves=12,
)


@given(PAIRS)
def test_relaxing_then_restoring_loses_nothing(pair):
    schema, value = pair
    task = question_of(schema, "Find it").task
    assert task.parse(held_to_the_schema(value, task.schema)) == value


PERSON = record(
    ["name"],
    name=TEXT,
    age={"type": "integer", "minimum": 0},
    born={"type": "string", "format": "date"},
    plan={"enum": ["Free", "Pro"]},
    home=record(["city"], city=TEXT),
)


def test_an_optional_property_that_the_input_lacks_is_left_out(evaluate):
    assert evaluate(extract(PERSON), '{"name": "Ada", "age": null, "home": {"city": null}}').value == {"name": "Ada"}


def test_a_required_property_that_the_input_lacks_fails_the_row_without_pressing_the_model(evaluate):
    trial = evaluate(extract(PERSON), '{"name": null, "age": 36}')
    assert "the input lacks name" in trial.error
    assert len(trial.requests) == 1


def test_whole_numbers_and_enum_values_come_back_as_the_schema_has_them(evaluate):
    trial = evaluate(extract(PERSON), '```json\n{"name": "Ada", "age": 36.0, "plan": "pro"}\n```')
    assert trial.run.output.strip() == "{'name': 'Ada', 'age': 36, 'plan': 'Pro'}"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ('{"name": "Ada", "age": -1}', "less than the minimum"),
        ('{"name": "Ada", "age": "36"}', "not of type 'integer'"),
        ('{"name": "Ada", "born": "last May"}', "not a 'date'"),
        ('{"age": 36}', "'name' is a required property"),
        ('{"name": "Ada", "age": NaN}', "not valid JSON"),
        ('{"name": "Ada", "home": {"city": "Oslo"}', "not valid JSON"),
    ],
)
def test_a_reply_that_breaks_the_schema_is_asked_again_and_then_fails(evaluate, reply, reason):
    trial = evaluate(extract(PERSON), reply)
    assert reason in trial.error
    assert [reason in request.prompt for request in trial.requests] == [False, True]


def test_broken_json_inside_a_string_is_not_taken_for_the_value(evaluate):
    assert "not valid JSON" in evaluate(extract({"type": "object"}), json.dumps({"extracted": '{"a": '})).error


def test_inputs_give_a_value_each_and_one_bad_row_spoils_no_other(evaluate):
    trial = evaluate(
        f"primitives_extract({PERSON}, 'Find it', inputs=['Ada', 'nobody'], on_error='none')",
        lambda request: '{"name": "Ada"}' if "Ada" in request.prompt else "{",
    )
    assert trial.value == [{"name": "Ada"}, None]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, "not valid at $.type"),
        (record(a={"pattern": "("}), "not valid at $.properties.a.pattern"),
        (record(a={"$ref": "#/$defs/gone"}), '$ref to "#/$defs/gone"'),
        (record(a={"pattern": "((a{999}){999}){2}"}), "repeats are too large"),
        ({"$schema": "http://json-schema.org/draft-04/schema#", "patternProperties": {"(": {}}}, "not a regular"),
        ({"$ref": "#"}, "refers to itself"),
        ("name and age", "Give a JSON Schema"),
    ],
)
def test_an_invalid_schema_is_refused_before_any_request(evaluate, schema, message):
    trial = evaluate(extract(schema), "{}")
    assert message in trial.error
    assert trial.requests == []


def test_a_reference_never_reads_a_file(evaluate, tmp_path):
    (tmp_path / "text.json").write_text(json.dumps(TEXT))
    trial = evaluate(extract({"not": {"$ref": (tmp_path / "text.json").as_uri()}}), "1")
    assert "Nothing is fetched" in trial.error


@pytest.mark.parametrize("arguments", ["", ", 'a', inputs=['b']"])
def test_exactly_one_of_input_and_inputs_is_needed(evaluate, arguments):
    assert "either input" in evaluate(f"primitives_extract({{}}, 'Find it'{arguments})", "1").error
