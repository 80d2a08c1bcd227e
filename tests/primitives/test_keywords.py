"""A plan's schema can't stall the host, and the keywords that we judge ourselves agree with jsonschema's."""

import itertools
import json

import jsonschema
import pytest

from planloom.primitives.extract import extract as question_of
from planloom.primitives.schemas import keywords
from planloom.primitives.schemas.schema import Schema

SLOW, STALLS = "^(a|aa)+$", "a" * 80 + "!"
DRAFT = "https://json-schema.org/draft/2020-12/schema"
KEYED = {"patternProperties": {SLOW: {}}}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(keywords, "_SECONDS", 0.1)


@pytest.mark.parametrize(
    ("schema", "bad", "good"),
    [
        ({"type": "string", "pattern": SLOW}, STALLS, "aa"),
        ({"allOf": [{"$schema": DRAFT, "pattern": SLOW}]}, STALLS, "aa"),
        ({"propertyNames": {"pattern": SLOW}}, {STALLS: 1}, {"aa": 1}),
        (KEYED, {STALLS: 1}, {"aa": 1}),
        ({"additionalProperties": False, **KEYED}, {STALLS: 1}, {"aa": 1}),
        ({"unevaluatedProperties": False, **KEYED}, {STALLS: 1}, {"aa": 1}),
    ],
)
def test_a_slow_pattern_fails_its_row_alone(evaluate, impatient, schema, bad, good):
    trial = evaluate(
        f"primitives_extract({schema}, 'Find', inputs=['stalls', 'fine'], on_error='none')",
        lambda request: json.dumps(bad if "stalls" in request.prompt else good),
    )
    assert trial.value == [None, good]
    assert f"{SLOW!r} took too long" in trial.run.warnings[0]
    assert len(trial.requests) == 2


def test_references_that_multiply_are_refused_before_any_request(evaluate, impatient):
    parts = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": {**parts, "d40": {}}}
    trial = evaluate(f"primitives_extract({schema}, 'Find', 'text')", "1")
    assert "takes too long" in trial.error
    assert trial.requests == []


A, B = ({"properties": {name: {"type": "integer"}}, "required": [name]} for name in "ab")
C = {"patternProperties": {"^c": {"type": "integer"}}}


@pytest.mark.parametrize("keyword", ["additionalProperties", "unevaluatedProperties"])
@pytest.mark.parametrize("rest", [False, {"type": "string"}])
def test_other_properties_are_judged_as_jsonschema_judges_them(keyword, rest):
    parts = [
        {**A, **C},
        {"allOf": [A, C]},
        {"anyOf": [A, B, C]},
        {"oneOf": [A, B]},
        {"if": A, "then": B, "else": C},
        {**A, "dependentSchemas": {"a": B}},
        {"$ref": "#/$defs/it", "$defs": {"it": {**A, **C}}},
        {"allOf": [{"additionalProperties": {"type": "integer"}}]},
    ]
    for part in parts:
        ours, theirs = Schema({**part, keyword: rest}), jsonschema.Draft202012Validator({**part, keyword: rest})
        for cells in itertools.product([None, 1, "x"], repeat=3):
            value = {name: cell for name, cell in zip("abc", cells, strict=True) if cell}
            with keywords.time_limit():
                assert (not ours.errors(value)) == theirs.is_valid(value), (part, value)


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"pattern": r"^(?<word>\p{L}+)$"}, "Zoë", "R2"),
        ({"format": "date-time"}, "2026-01-02T03:04:05Z", "2026-01-02"),
        ({"format": "time"}, "20:26:00", "2026"),
    ],
)
def test_text_is_held_to_its_pattern_or_format(evaluate, rule, good, bad):
    trial = evaluate(
        f"primitives_extract({rule}, 'Find', inputs=['fits', 'breaks'], on_error='none')",
        lambda request: json.dumps(good if "fits\n" in request.prompt else bad),
    )
    assert trial.value == [good, None]


def test_a_loop_checks_its_schema_once_even_if_its_instructions_vary(monkeypatch):
    checked, check = [], Schema.__init__
    monkeypatch.setattr(Schema, "__init__", lambda self, schema: checked.append(schema) or check(self, schema))
    for row in range(100):
        question_of({"type": "string", "title": "Used in a loop"}, f"Find item {row}")
    assert len(checked) == 1
