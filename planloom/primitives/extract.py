"""The task of extraction. An answer always fits the caller's own schema, whatever the provider could enforce."""

import functools
import json
from typing import Any

from planloom.errors import PrimitiveError
from planloom.primitives.replies import read_json
from planloom.primitives.schemas.keywords import TooSlow, time_limit
from planloom.primitives.schemas.relax import Relaxed, relax
from planloom.primitives.schemas.schema import Schema, explain
from planloom.primitives.task import BadReply, Failure, Task, render
from planloom.values import to_json


def extraction(json_schema: Any, instructions: str) -> Task:
    try:
        return _task(to_json(json_schema), instructions)
    except RecursionError:
        raise PrimitiveError("json_schema is not valid: it is nested too deeply.") from None
    except TooSlow:
        raise PrimitiveError("json_schema takes too long to check. Use fewer nested references and unions.") from None


# A loop sends the same schema for every row, even where its instructions differ, and a check takes milliseconds.
@functools.lru_cache(maxsize=64)
def _checked(schema_text: str) -> tuple[Schema, Relaxed]:
    schema = Schema(json.loads(schema_text))
    with time_limit():
        return schema, relax(schema)


@functools.lru_cache(maxsize=64)
def _task(schema_text: str, instructions: str) -> Task:
    written = json.loads(schema_text)
    schema, relaxed = _checked(schema_text)
    system = render("extract", instructions=instructions, schema=written, wrapper=relaxed.wrapper, packs=relaxed.packs)
    return Task("extract", system, relaxed.schema, functools.partial(_parse, schema, relaxed), reply_tokens=50)


def _parse(schema: Schema, relaxed: Relaxed, text: str) -> Any:
    try:
        with time_limit():
            value = relaxed.restore(read_json(text))
            errors = schema.errors(value)
    except TooSlow as slow:
        return Failure(f"checking the value against {slow} took too long (simplify it)")
    except RecursionError:
        return Failure("the value can't be validated: it, or the schema's references, go too deep")
    if not errors:
        return value
    # Asking again for what the model says is absent would press it to make something up.
    if lacking := dict.fromkeys(error.json_path for error in errors if _is_absence(error, relaxed)):
        names = ", ".join(path.removeprefix("$.") if path != "$" else "the value" for path in list(lacking)[:5])
        return Failure(f"the input lacks {names}, which the schema requires")
    missing = any(error.validator == "required" for error in errors)
    raise BadReply(explain(errors) + (" (null stands for what the input lacks)" if missing else ""))


def _is_absence(error: Any, relaxed: Relaxed) -> bool:
    if error.instance is not None:
        return False
    return isinstance(error.path[-1], str) if error.path else relaxed.wrapper is not None
