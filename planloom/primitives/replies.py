"""Reads JSON and labels from a model's text. Decoration is tolerated, but nothing is guessed."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from planloom.primitives.task import BadReply

_FENCED = re.compile(r"```[a-zA-Z]*(.*)```", re.DOTALL)
_OBJECT_IN_PROSE = re.compile(r'[^\[\]{}"]*(\{.*\})[^\[\]{}]*', re.DOTALL)
_DECORATION = "\"'`*“”‘’«» \t\r\n"
_GAPS = re.compile(r"[\s_]+|(?<=\w)-(?=\w)")
_PREAMBLE = re.compile(r"\A(?:label|category|answer|classification)\s*:\s*", re.IGNORECASE)
_BEFORE_EXPLANATION = re.compile(r"\n|[.,;:!]\s|\s[-–(]|—|\s(?:because|since)\s")
_DOUBT = re.compile(r"\W*(?:no|not|false|or|maybe|perhaps|unlikely)\b", re.IGNORECASE)
_LONGEST_PREAMBLE = 40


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


class Labels:
    """Finds the caller's label in what a model wrote. A near miss counts only if it can mean nothing else."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._labels = set(labels)
        self._by_normal_form: dict[str, list[str]] = {}
        for label in self._labels:
            self._by_normal_form.setdefault(_normalize(label), []).append(label)
        self._search_length = max(map(len, self._labels), default=0) + _LONGEST_PREAMBLE

    def lookup(self, text: str) -> str | None:
        """The label that differs from `text` only in letter case, quotes or spacing."""
        for candidate in (text, text.strip(_DECORATION)):
            if candidate in self._labels:
                return candidate
        form = _normalize(text)
        matches = self._by_normal_form.get(form, [])
        return matches[0] if form and len(matches) == 1 else None

    def parse(self, text: str) -> str | None:
        """The label that `text` is, or that it begins with and then explains without naming another."""
        if label := self.lookup(text) or self.lookup(text := _PREAMBLE.sub("", text)):
            return label
        # From the right, because one label may begin with another.
        for gap in reversed(list(_BEFORE_EXPLANATION.finditer(text, 0, self._search_length))):
            if label := self.lookup(text[: gap.start()]):
                rest = text[gap.end() :]
                return None if _DOUBT.match(rest) or self._names_another(rest, label) else label
        return None

    def _names_another(self, text: str, label: str) -> bool:
        words = _normalize(text)
        others = (form for form, labels in self._by_normal_form.items() if form and label not in labels)
        return any(form in words and re.search(rf"(?<!\w){re.escape(form)}(?!\w)", words) for form in others)


def _normalize(text: str) -> str:
    bare = text.strip(_DECORATION).removesuffix(".").strip(_DECORATION)
    return _GAPS.sub(" ", unicodedata.normalize("NFC", bare).casefold())
