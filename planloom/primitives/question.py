"""What a call asks about each of its rows, whatever the model or the prompt. A person's correction belongs to this."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from planloom.errors import UsageError, suggest
from planloom.primitives.classify import Classification
from planloom.primitives.inputs import quoted, sha256, text_of
from planloom.primitives.labels import Labels
from planloom.values import jsonable


@dataclass(frozen=True)
class Question:
    """`accept` gives a person's value as a plan would receive it, or raises UsageError.

    Workspaces keep `digest` and `row_key`, so a change to either would orphan their corrections.
    """

    primitive: str
    instructions: str
    terms: Any
    accept: Callable[[Any], Any]

    @classmethod
    def classify(cls, asked: Classification) -> "Question":
        terms = [asked.categories, asked.examples, asked.allow_multiple]
        return cls("classify", asked.instructions, terms, partial(_labels if asked.allow_multiple else _label, asked))

    @classmethod
    def extract(cls, json_schema: Any, instructions: str) -> "Question":
        return cls("extract", instructions, json_schema, partial(_fitting, json_schema))

    @classmethod
    def summarize(cls, instructions: str) -> "Question":
        return cls("summarize", instructions, None, _summary)

    @property
    def digest(self) -> str:
        return sha256(json.dumps([self.primitive, self.instructions, jsonable(self.terms)], sort_keys=True))


def row_key(row: Any) -> str:
    return text_key(text_of(row))


def text_key(text: str) -> str:
    """The key of a row that is already written as a model reads it."""
    return sha256(text)


def _label(asked: Classification, value: Any) -> str:
    if isinstance(value, str) and (label := Labels(asked.categories).spelled(value)):
        return label
    hint = suggest(value, asked.categories) if isinstance(value, str) else ""
    raise UsageError(f"{quoted(value)} is not one of the call's labels, {quoted([*asked.categories], 400)}.{hint}")


def _labels(asked: Classification, value: Any) -> list[str]:
    given = value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(_label(asked, each) for each in given))


def _fitting(json_schema: Any, value: Any) -> Any:
    # Imported here, because it brings in jsonschema.
    from planloom.primitives.schemas.keywords import TooSlow, time_limit
    from planloom.primitives.schemas.schema import Schema, explain

    schema = Schema(jsonable(json_schema))
    try:
        value = jsonable(value)
        with time_limit():
            errors = schema.errors(value)
    except TooSlow as slow:
        raise UsageError(f"Checking the correction against {slow} took too long. Simplify the schema.") from None
    except RecursionError:
        raise UsageError("The correction can't be validated: it, or the schema's references, go too deep.") from None
    if errors:
        raise UsageError(f"The correction is refused, because {explain(errors)}.")
    return value


def _summary(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"A summary is text that isn't blank, not {quoted(value)}.")
    return value
