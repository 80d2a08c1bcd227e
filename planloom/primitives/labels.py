"""Finds the caller's label in what a model wrote. A near miss counts only if it can mean nothing else."""

import re
import unicodedata
from collections.abc import Iterable

_DECORATION = "\"'`*“”‘’«» \t\r\n"
_GAPS = re.compile(r"[\s_]+|(?<=\w)-(?=\w)")
_PREAMBLE = re.compile(r"\A(?:label|category|answer|classification)\s*:\s*", re.IGNORECASE)
_BEFORE_EXPLANATION = re.compile(r"\n|[.,;:!]\s|\s[-–(]|—|\s(?:because|since)\s")
_DOUBT = re.compile(r"\W*(?:no|not|false|or|maybe|perhaps|unlikely)\b", re.IGNORECASE)
_LONGEST_PREAMBLE = 40


class Labels:
    def __init__(self, labels: Iterable[str]) -> None:
        self._exact = set(labels)
        self._by_form: dict[str, list[str]] = {}
        for label in self._exact:
            self._by_form.setdefault(_form(label), []).append(label)
        self._reach = max(map(len, self._exact), default=0) + _LONGEST_PREAMBLE

    def spelled(self, text: str) -> str | None:
        """The label that differs from `text` only in letter case, quotes or spacing."""
        for candidate in (text, text.strip(_DECORATION)):
            if candidate in self._exact:
                return candidate
        form = _form(text)
        matches = self._by_form.get(form, [])
        return matches[0] if form and len(matches) == 1 else None

    def meant(self, text: str) -> str | None:
        """The label that `text` spells, or begins with and then explains without naming another."""
        if label := self.spelled(text) or self.spelled(text := _PREAMBLE.sub("", text)):
            return label
        # From the right, because one label may begin with another.
        for gap in reversed(list(_BEFORE_EXPLANATION.finditer(text, 0, self._reach))):
            if label := self.spelled(text[: gap.start()]):
                rest = text[gap.end() :]
                return None if _DOUBT.match(rest) or self._names_another(rest, label) else label
        return None

    def _names_another(self, text: str, label: str) -> bool:
        words = _form(text)
        others = (form for form, labels in self._by_form.items() if form and label not in labels)
        return any(form in words and re.search(rf"(?<!\w){re.escape(form)}(?!\w)", words) for form in others)


def _form(text: str) -> str:
    bare = text.strip(_DECORATION).removesuffix(".").strip(_DECORATION)
    return _GAPS.sub(" ", unicodedata.normalize("NFC", bare).casefold())
