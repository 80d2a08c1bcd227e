"""JSON from a model's text. Wrapping is forgiven; anything that would have to be guessed is not."""

import json
import math
import re
from typing import Any

from planloom.primitives.task import BadReply

_FENCED = re.compile(r"```[a-zA-Z]*(.*)```", re.DOTALL)
_OBJECT_IN_PROSE = re.compile(r'[^\[\]{}"]*(\{.*\})[^\[\]{}]*', re.DOTALL)


def read_json(text: str) -> Any:
    if wrapped := _FENCED.fullmatch(text) or _OBJECT_IN_PROSE.fullmatch(text):
        text = wrapped[1]
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise BadReply(f"the reply is not valid JSON ({error})") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs) and any(members[key] != value for key, value in pairs):
        raise ValueError("a property has two values")
    return members


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unambiguous, strict=False)
