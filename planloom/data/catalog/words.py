"""Words, reduced so that those of a question meet those of names and values."""

import re
from functools import lru_cache
from itertools import pairwise

_WORD = re.compile(r"[A-Z]{2,}s\b|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_ENDING = re.compile(r"(?<=..)(ies|ie|(?<![aeou])y|e|es|(?<!s)s)$|(?<=...)(ied|ed|ing|ings)$")
_COMMON_TEXT = """
    a all an and any are as at be been by did do does each for from has have how in is it its many me much not of on
    or s than that the their them there these they this those to was we were what when where which who whose with
"""
_COMMON = frozenset(_COMMON_TEXT.split())


@lru_cache(maxsize=50_000)
def stems(text: str) -> tuple[str, ...]:
    """The words of prose or of a name such as `InvoiceLine`, in order and without their endings."""
    found = (word.casefold() for word in _WORD.findall(text))
    return tuple(_ENDING.sub("", word) for word in found if word not in _COMMON)


@lru_cache(maxsize=50_000)
def words(text: str) -> frozenset[str]:
    return frozenset(stems(text))


def asked_words(question: str) -> frozenset[str]:
    """Also each two neighbours run together, as in a table named `highschooler`."""
    plain = [word.casefold() for word in _WORD.findall(question)]
    joined = (_ENDING.sub("", first + second) for first, second in pairwise(plain))
    return words(question).union(joined)
