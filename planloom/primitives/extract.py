"""extract: a value for each row. An answer always fits the caller's schema, whatever the provider could enforce."""

import functools
import json
from typing import Any

from planloom.errors import PrimitiveError
from planloom.primitives.primitive import Primitive, Question
from planloom.primitives.solvers.packs import checked_rows_per_request
from planloom.primitives.task import Task, render
from planloom.values import to_json

_GUIDE = (
    'primitives_extract(json_schema, instructions, *, inputs, on_error="raise", rows_per_request=1) -> list\n'
    "    A value that fits the schema for each input. A row fails if it lacks a required property."
)


def extract(
    json_schema: Any,
    instructions: str,
    input: Any = ...,
    *,
    inputs: Any = ...,
    on_error: str = "raise",
    rows_per_request: int = 1,
) -> Question:
    try:
        return _question(to_json(json_schema), instructions, checked_rows_per_request(rows_per_request))
    except RecursionError:
        raise PrimitiveError("json_schema is not valid: it is nested too deeply.") from None


def _promptql(json_schema: Any, instructions: str, inputs: Any) -> Question:
    return extract(json_schema, instructions)


PRIMITIVE = Primitive("extract", extract, _GUIDE, promptql=_promptql, sees=True)


@functools.lru_cache(maxsize=64)
def _question(schema_text: str, instructions: str, rows_per_request: int) -> Question:
    # Imported here, because it brings in jsonschema.
    from planloom.primitives.schemas.validator import validator_for

    schema, validator = json.loads(schema_text), validator_for(schema_text)
    relaxed = validator.relaxed
    system = render("extract", instructions=instructions, schema=schema, wrapper=relaxed.wrapper, packs=relaxed.packs)
    task = Task(
        "extract", system, relaxed.schema, validator.parse_reply, reply_tokens=50, rows_per_request=rows_per_request
    )
    return Question(task, instructions, options=schema, validate=validator.validate_correction)
