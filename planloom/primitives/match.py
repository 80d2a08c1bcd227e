"""match: for each row, the index of the candidate that is the same thing, which the model picks from a shortlist.

An index holds for one list only. So the cache has a place in a shortlist, which is part of its key, and a correction
names a candidate by the digest of its text. Either becomes an index last of all.
"""

import dataclasses
import functools
import operator
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from planloom import cancellation
from planloom.errors import LimitError, PrimitiveError, UsageError, with_advice, with_setting
from planloom.primitives.inputs import BinaryInput, quoted, row_key, sha256, text_of
from planloom.primitives.matching.fields import fields_of
from planloom.primitives.matching.request import request_text, task_for
from planloom.primitives.primitive import Primitive, Question
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.values import as_rows, snapshot
from planloom.values.stand_in import MARK

_GUIDE = (
    'primitives_match(instructions, inputs, candidates, *, on_error="raise") -> list[int | None]\n'
    "    Joins lists that share no key: for each input, the position of the candidate that is the same thing, or None. "
    "Pass only identifying fields. Given one list twice, it finds duplicates."
)
_KEY_BYTES = 8


def match(instructions: str, inputs: Any, candidates: Any, *, on_error: str = "raise") -> Question:
    given, rows = snapshot(candidates, as_rows), snapshot(inputs, as_rows)
    if not isinstance(given, list):
        raise PrimitiveError(f"candidates must be a list or a DataFrame, not {quoted(given, 40)}.")
    texts = [_candidate_text(index, candidate) for index, candidate in enumerate(given)]
    is_as_long = isinstance(rows, list) and len(rows) == len(given)
    is_one_list = is_as_long and all(map(operator.eq, map(row_key, rows), map(row_key, given)))
    validate = functools.partial(_validate, len(texts))
    return Match(task_for(instructions, 1), instructions, is_one_list, validate, texts=texts, is_one_list=is_one_list)


def _candidate_text(index: int, candidate: Any) -> str:
    try:
        return text_of(candidate)
    except BinaryInput as error:
        raise PrimitiveError(f"primitives_match can't use candidate {index}: {error.reason}.") from None


def _stand_ins(arguments: Mapping[str, Any], earlier: list[Any]) -> list[Any]:
    """An earlier answer may be past the end of these candidates."""
    return [None if arguments["candidates"] == [] else 0, None]


PRIMITIVE = Primitive("match", match, _GUIDE, stand_ins=_stand_ins, candidates="candidates")


@dataclass(frozen=True, kw_only=True)
class Match(Question):
    """Until it is delivered, an answer is `{"match": key}`, to which a person's adds which `copy` of equal candidates.

    A person's None is `{"rejected": keys}`. It says nothing of a candidate that has been added since.
    """

    # The candidates'.
    texts: list[str]
    is_one_list: bool

    @functools.cached_property
    def _places(self) -> dict[bytes, list[int]]:
        """By key, the indexes of the candidates that aren't blank."""
        places = defaultdict(list)
        for index, text in enumerate(self.texts):
            if not self.is_blank(text):
                places[_key(text)].append(index)
        return dict(places)

    @functools.cached_property
    def _distinct(self) -> list[str]:
        return sorted(self.texts[indexes[0]] for indexes in self._places.values())

    def is_blank(self, text: str) -> bool:
        return not fields_of(text)

    def answer(self, solver: Solver, context: PrimitiveContext, texts: list[str]) -> list[Any]:
        shortlists, why_by_spelling = self._shortlists(context, list(dict.fromkeys(texts)))
        by_size: dict[int, list[int]] = defaultdict(list)
        for row, text in enumerate(texts):
            if shortlists[text]:
                by_size[len(shortlists[text])].append(row)
        answers: list[Any] = [None] * len(texts)
        shortened, left = 0, sum(map(len, by_size.values()))
        for size, rows in sorted(by_size.items(), reverse=True):
            task = task_for(self.instructions, size)
            room = solver.max_input_tokens(task)
            requests = [request_text(texts[row], shortlists[texts[row]], room) for row in rows]
            shortened += sum(is_shortened for _, is_shortened in requests)
            choices = solver.solve(_after(len(texts) - left, len(texts), context), task, [each for each, _ in requests])
            left -= len(rows)
            for row, choice in zip(rows, choices, strict=True):
                answers[row] = {"match": _key(shortlists[texts[row]][choice - 1])} if type(choice) is int else choice
        if shortened:
            context.warn(
                f"primitives_match showed the model only the start of the longest rows, for {shortened:,} of "
                f"{len(texts):,} inputs. Pass only the fields that identify a thing."
            )
        if self.is_one_list and answers == [None] * len(self.texts):
            context.warn(
                "primitives_match got two equal lists, so it looked for duplicates, and found none. "
                "If they are different lists, each input is the candidate at its own position."
            )
        if why_by_spelling and None in answers:
            warning = "primitives_match shortlisted by spelling alone, so it may have missed a match in other words."
            context.warn(with_advice(warning, why_by_spelling))
        return answers

    def estimate(
        self, solver: Solver, context: PrimitiveContext, texts: list[str], may_ask_more: Callable[[str], object]
    ) -> list[Any]:
        if any(MARK in text for text in self.texts):
            may_ask_more("has a candidate that is made from a result that isn't known yet")
        return self.answer(solver, context, texts)

    def correction(self, row: int, value: Any) -> Any:
        if (index := self.validate(value)) is None:
            return {"rejected": b"".join(key for key in self._places if self._has_other(key, row))}
        if self.is_one_list and index == row:
            raise UsageError(f"Row {row} can't match itself. Give another row's index, or null (None) for no match.")
        if (key := _key(self.texts[index])) not in self._places:
            raise UsageError(f"Candidate {index} is blank, so nothing can match it.")
        return {"match": key, "copy": self._places[key].index(index)}

    def is_settled_by(self, row: int, correction: Any) -> bool:
        if "match" in correction:
            return self._has_other(correction["match"], row)
        rejected = _rejected(correction)
        return not any(self._has_other(key, row) for key in self._places.keys() - rejected)

    def delivered(self, row: int, answer: Any) -> Any:
        if not isinstance(answer, dict):
            return answer
        if "match" not in answer:
            return None
        indexes, copy = self._places[answer["match"]], answer.get("copy", 0)
        return next(index for index in [*indexes[copy : copy + 1], *indexes[:2]] if self._is_other(index, row))

    def closest(self, text: str) -> list[int]:
        """The indexes of a few candidates that are spelled most like this text, for a person to choose among."""
        from planloom.primitives.matching.shortlist import closest_by_spelling

        found = closest_by_spelling(text, self._distinct, cancellation.check)
        return [index for each in found for index in self._places[_key(each)][: 1 + self.is_one_list]]

    def _is_other(self, index: int, row: int) -> bool:
        return not self.is_one_list or index != row

    def _has_other(self, key: bytes, row: int) -> bool:
        return any(self._is_other(index, row) for index in self._places.get(key, ()))

    def _shortlists(self, context: PrimitiveContext, texts: list[str]) -> tuple[dict[str, list[str]], str | None]:
        """By text, without the candidates that a person has rejected; and why they are by spelling alone."""
        # Imported here, because it brings in numpy.
        from planloom.primitives.matching.shortlist import Shortlister

        def check() -> None:
            cancellation.check()
            if time.monotonic() > context.deadline:
                raise LimitError(
                    with_setting("The time limit passed while shortlisting. Use fewer rows.", "wall_seconds")
                )

        def has_no_twin(text: str) -> bool:
            return self.is_one_list and len(self._places[_key(text)]) == 1

        shortlister: Shortlister = context.shared.setdefault("match", Shortlister(context.encoder))
        found, why_by_spelling = shortlister.shortlists(texts, self._distinct, has_no_twin, check)
        shortlists, keys = dict(zip(texts, found, strict=True)), list(map(sha256, texts))
        corrections = context.corrections(self.digest, keys)
        for text, key in zip(texts, keys, strict=True):
            if rejected := _rejected(corrections.get(key, {})):
                shortlists[text] = [each for each in shortlists[text] if _key(each) not in rejected]
        return shortlists, why_by_spelling


def _key(text: str) -> bytes:
    return bytes.fromhex(sha256(text))[:_KEY_BYTES]


def _rejected(correction: Mapping[str, Any]) -> set[bytes]:
    keys = correction.get("rejected", b"")
    return {keys[start : start + _KEY_BYTES] for start in range(0, len(keys), _KEY_BYTES)}


def _after(earlier: int, total: int, context: PrimitiveContext) -> PrimitiveContext:
    """For some of a call's rows, so that progress still counts them all."""
    return dataclasses.replace(context, progress=lambda done, _: context.progress(earlier + done, total))


def _validate(count: int, value: Any) -> int | None:
    if value is None or (type(value) is int and 0 <= value < count):
        return value
    indexes = f"a candidate's index, from 0 to {count - 1}, or " if count else ""
    raise UsageError(f"A match is {indexes}null (None) for no match, not {quoted(value)}.")
