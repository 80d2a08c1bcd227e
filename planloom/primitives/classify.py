"""The task of labelling. An answer is always one of the caller's own strings."""

import functools
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from planloom.errors import PrimitiveError, suggest
from planloom.primitives.inputs import quoted, text_of
from planloom.primitives.labels import Labels
from planloom.primitives.replies import read_json
from planloom.primitives.task import BadReply, Task, render
from planloom.values import to_json

_KEYS = ("label", "labels", "category", "categories")

# A plan that classifies row by row sends the same labels every time.
_labels = functools.lru_cache(maxsize=64)(Labels)


@dataclass(frozen=True)
class Classification:
    """The checked arguments of a call."""

    instructions: str
    categories: dict[str, str | None]
    examples: dict[str, list[str]]
    allow_multiple: bool

    @classmethod
    def of(cls, instructions: str, categories: Any, examples: Any, allow_multiple: Any) -> "Classification":
        if not isinstance(allow_multiple, bool):
            raise PrimitiveError(f"allow_multiple must be True or False, not {quoted(allow_multiple)}.")
        described = _categories(categories)
        return cls(instructions, described, _examples(examples, described), allow_multiple)

    def task(self) -> Task:
        label = {"type": "string", "enum": list(self.categories)}
        properties = {"labels": {"type": "array", "items": label}} if self.allow_multiple else {"label": label}
        schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        labels = _labels(tuple(self.categories))
        parse = functools.partial(_parse_several if self.allow_multiple else _parse_one, labels)
        return Task("classify", render("classify", **vars(self)), schema, parse, reply_tokens=10)


def _categories(categories: Any) -> dict[str, str | None]:
    if not isinstance(categories, list | dict) or not categories:
        raise PrimitiveError(
            f"categories is {quoted(categories)}. Give a list of labels, or a dict from label to description."
        )
    for label in categories:
        if not isinstance(label, str) or not label.strip():
            raise PrimitiveError(f"categories holds {quoted(label)}. Each label must be a string that isn't empty.")
    if isinstance(categories, dict):
        return {label: text_of(description) or None for label, description in categories.items()}
    label, count = Counter(categories).most_common(1)[0]
    if count > 1:
        raise PrimitiveError(f"categories has a duplicate: {quoted(label)}. List each label once.")
    return dict.fromkeys(categories)


def _examples(examples: Any, categories: dict[str, str | None]) -> dict[str, list[str]]:
    if examples is None:
        return {}
    if not isinstance(examples, dict):
        raise PrimitiveError(f"examples is {quoted(examples)}. Give a dict from label to a list of sample inputs.")
    for label in examples:
        if label not in categories:
            meant = suggest(str(label), categories)
            raise PrimitiveError(f"examples has {quoted(label)}, which is not in categories.{meant}")
    return {
        label: [text for text in map(text_of, samples if isinstance(samples, list) else [samples]) if text]
        for label, samples in examples.items()
    }


def _parse_one(labels: Labels, text: str) -> str:
    choice = _choice(labels, text)
    return _label(labels, choice[0] if isinstance(choice, list) and len(choice) == 1 else choice)


def _parse_several(labels: Labels, text: str) -> list[str]:
    choice = _choice(labels, text)
    if isinstance(choice, str) and not labels.spelled(choice):
        # What follows a comma is not taken for an explanation: it may be a label that is outside the list.
        choice = [part for part in re.split(r"[,\n]", choice) if part.strip()] or [choice]
    return list(dict.fromkeys(_label(labels, each) for each in (choice if isinstance(choice, list) else [choice])))


def _choice(labels: Labels, text: str) -> Any:
    """What the reply offers as its answer, out of any JSON around it."""
    if label := labels.spelled(text):
        return label
    try:
        value = read_json(text)
    except BadReply:
        if text.startswith(("{", "[")):
            raise
        return text
    if isinstance(value, dict):
        offered = [value[key] for key in _KEYS if key in value]
        return offered[0] if len(offered) == 1 else value
    return value


def _label(labels: Labels, choice: Any) -> str:
    text = to_json(choice) if isinstance(choice, int | float) else choice
    if isinstance(text, str) and (label := labels.meant(text)):
        return label
    raise BadReply(f"{quoted(choice)} is not one of the labels")
