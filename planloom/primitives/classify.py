"""classify: a label for each row. An answer is always one of the caller's own strings."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from planloom.errors import PrimitiveError, UsageError, suggest
from planloom.models import LocalModel
from planloom.primitives.inputs import quoted, text_of
from planloom.primitives.learning.question import LearningQuestion, checked_min_agreement
from planloom.primitives.primitive import Primitive, Question
from planloom.primitives.replies import Labels, read_json
from planloom.primitives.solvers.packs import checked_rows_per_request
from planloom.primitives.task import BadReply, Task, render
from planloom.values import to_json

_GUIDE = (
    "primitives_classify(instructions, inputs_to_classify, categories, allow_multiple=False, *, examples=None, "
    'on_error="raise", rows_per_request=1, min_agreement=None) -> list\n'
    "    A label for each input. `categories` is a list, or better a dict from label to description; include one for "
    '"none of these". `examples` maps a label to inputs. For 2,000 or more rows that are to be counted or '
    "grouped, also pass `min_agreement=0.95`: a classifier learns from the model and labels most rows, and an audit "
    "shows that 95% agree. Never use it to find rare rows, or to decide an action's call."
)
_KEYS = ("label", "labels", "category", "categories")

# A plan that classifies row by row sends the same labels every time.
_labels = functools.lru_cache(maxsize=64)(Labels)


def classify(
    instructions: str,
    inputs_to_classify: Any,
    categories: Any,
    allow_multiple: bool = False,
    *,
    examples: Any = None,
    on_error: str = "raise",
    rows_per_request: int = 1,
    min_agreement: float | int | None = None,
) -> Question:
    categories = _categories(categories)
    examples = _examples(examples, categories)
    asked: dict[str, Any] = {"instructions": instructions, "examples": examples, "allow_multiple": allow_multiple}

    def nearest(model: LocalModel, texts: list[str]) -> Sequence[Any]:
        return model.classify(texts, categories, **asked)

    label = {"type": "string", "enum": list(categories)}
    properties = {"labels": {"type": "array", "items": label}} if allow_multiple else {"label": label}
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    system = render("classify", categories=categories, **asked)
    parse = functools.partial(_parse_several if allow_multiple else _parse_one, _labels(tuple(categories)))
    rows = checked_rows_per_request(rows_per_request)
    question: Callable[..., Question] = Question
    if min_agreement is not None:
        share = checked_min_agreement(min_agreement)
        question = functools.partial(
            LearningQuestion, labels=list(categories), allow_multiple=allow_multiple, min_agreement=share
        )
    return question(
        Task("classify", system, schema, parse, reply_tokens=10, embedded=nearest, rows_per_request=rows),
        instructions,
        options=[categories, examples, allow_multiple],
        validate=functools.partial(_validate_several if allow_multiple else _validate_one, categories),
        blank=[] if allow_multiple else None,
    )


def _promptql(
    instructions: str,
    inputs_to_classify: Any = ...,
    categories: Any = None,
    allow_multiple: bool = False,
    *,
    inputs: Any = ...,
) -> Question:
    if (inputs is ...) == (inputs_to_classify is ...):
        raise UsageError("executor.classify takes either inputs or inputs_to_classify.")
    return classify(instructions, inputs_to_classify, categories, allow_multiple)


def _stand_ins(arguments: Mapping[str, Any], earlier: list[Any]) -> list[Any]:
    """Every label, led by those that the model has given."""
    if not isinstance(categories := arguments["categories"], list | dict):
        return earlier
    answers = [[label] if arguments["allow_multiple"] else label for label in categories]
    return [*(each for each in earlier if each in answers), *(each for each in answers if each not in earlier)]


PRIMITIVE = Primitive(
    "classify",
    classify,
    _GUIDE,
    rows=("inputs_to_classify", "inputs"),
    stand_ins=_stand_ins,
    promptql=_promptql,
    sees=True,
)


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
            hint = suggest(str(label), categories)
            raise PrimitiveError(f"examples has {quoted(label)}, which is not in categories.{hint}")
    return {
        label: [text for text in map(text_of, samples if isinstance(samples, list) else [samples]) if text]
        for label, samples in examples.items()
    }


def _parse_one(labels: Labels, text: str) -> str:
    choice = _choice(labels, text)
    return _label(labels, choice[0] if isinstance(choice, list) and len(choice) == 1 else choice)


def _parse_several(labels: Labels, text: str) -> list[str]:
    choice = _choice(labels, text)
    if isinstance(choice, str) and not labels.lookup(choice):
        # What follows a comma is not taken for an explanation: it may be a label that is outside the list.
        choice = [part for part in re.split(r"[,\n]", choice) if part.strip()] or [choice]
    return list(dict.fromkeys(_label(labels, each) for each in (choice if isinstance(choice, list) else [choice])))


def _choice(labels: Labels, text: str) -> Any:
    """What the reply offers as its answer, out of any JSON around it."""
    if label := labels.lookup(text):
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
    if isinstance(text, str) and (label := labels.parse(text)):
        return label
    raise BadReply(f"{quoted(choice)} is not one of the labels")


def _validate_one(categories: dict[str, str | None], value: Any) -> str:
    if isinstance(value, str) and (label := Labels(categories).lookup(value)):
        return label
    hint = suggest(value, categories) if isinstance(value, str) else ""
    raise UsageError(f"{quoted(value)} is not one of the call's labels, {quoted([*categories], 400)}.{hint}")


def _validate_several(categories: dict[str, str | None], value: Any) -> list[str]:
    given = value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(_validate_one(categories, each) for each in given))
