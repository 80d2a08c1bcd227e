"""Any valid schema is sent in a form that providers accept, and every result fits the caller's own."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.primitives.extract import extract as question_of
from tests.support.schemas import (
    CASES,
    TEXT,
    WHOLE,
    held_to_the_schema,
    record,
)


def extract(schema, more=""):
    return f"primitives_extract({schema!r}, 'Find it', 'some text'{more})"


@pytest.mark.slow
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
