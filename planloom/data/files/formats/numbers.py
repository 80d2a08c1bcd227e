"""Numbers as people write them: with a currency, a percent sign, thousands marks, or an accountant's signs.

A cell is its digits and what stands around them. A column has few distinct surroundings, so those are read in Python,
and the digits by Arrow.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

SPACES = " \u00a0\u202f\u2009"
GROUP_MARKS = SPACES + "'\u2019"
_CODES = """
    AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW MXN MYR NGN NOK NZD
    PEN PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR
"""
_SYMBOL = r"(?:US|AU|CA|NZ|HK|MX|NT|[ACRS])?\$|[€£¥￥₹₩₽₺₪₫₱₦฿₴円元]"
_WORD = rf"{'|'.join(_CODES.split())}|kr\.?|zł|Kč|Fr\.|Rs\.?|Rp"
CURRENCY = f"{_SYMBOL}|{_WORD}"
_SCALES = {"k": 3, "K": 3, "m": 6, "M": 6, "MM": 6, "mn": 6, "B": 9, "bn": 9, "thousand": 3, "million": 6, "billion": 9}
# Before the digits and after them.
_SIGNS: set[tuple[str, str]] = {("", ""), ("+", ""), ("-", ""), ("", "-"), ("(", ")")}
# A word needs a space before the digits, since CAD100 is a code.
_AROUND = re.compile(
    rf"(?P<open>[-+(]?) ?(?P<before>{_SYMBOL}|(?:{_WORD})(?= )|%)? ?(?P<inner>[-+(]?) ?#"
    rf" ?(?P<scale>{'|'.join(_SCALES)})?(?P<early>[-)]?) ?(?P<after>{CURRENCY}|%)? ?(?P<close>[-)]?)"
)
PARTS = rf"^(?P<before>[^0-9]*)(?P<digits>[0-9](?:[0-9.,{GROUP_MARKS}]*[0-9])?(?:[eE][+-]?[0-9]+)?)(?P<after>[^0-9]*)$"
DASH = rf"^((?:{CURRENCY})?[{SPACES}]*)(?:--?|[–—−])([{SPACES}]*(?:{CURRENCY}|%)?)$"
BARE_POINT = r"^([-+($€£ ]*)\.([0-9])"
EITHER_MARK = r"[1-9][0-9]{0,2}[.,][0-9]{3}"
"""Digits whose mark may be for decimals or for thousands."""
_PARTS, _DASH, _BARE_POINT, _EITHER_MARK = map(re.compile, (PARTS, DASH, BARE_POINT, EITHER_MARK))


class Surroundings(NamedTuple):
    is_negative: bool
    unit: str
    exponent: int
    """The power of ten by which the digits are multiplied: 6 for $5M, and -2 for 5%."""


class Amount(NamedTuple):
    value: float
    step: float
    """The size of its last digit, to which it may have been rounded."""


@lru_cache(maxsize=4096)
def surroundings(shape: str) -> Surroundings | None:
    """What a cell says besides its digits, which are given as #. None if it is no number."""
    if len(shape) > 40 or not (found := _AROUND.fullmatch(" ".join(re.sub("[−–]", "-", shape).split()))):
        return None
    signs = found["open"] + found["inner"], found["early"] + found["close"]
    unit = found["before"] or found["after"] or ""
    if signs not in _SIGNS or (found["before"] and found["after"]):
        return None
    if found["scale"] and unit in ("", "%"):
        return None  # 5M and 10K may be sizes or codes.
    return Surroundings(signs[0] == "(" or "-" in signs, unit, -2 if unit == "%" else _SCALES.get(found["scale"], 0))


def digits_pattern(mark: str) -> str:
    """Digits with `mark` for decimals, and any other mark for thousands."""
    groups = GROUP_MARKS + ("," if mark == "." else ".")
    grouped = "".join(rf"|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+" for group in groups)
    if mark == ".":
        grouped += "|[1-9][0-9]?(?:,[0-9][0-9])+,[0-9]{3}"  # Lakhs and crores.
    return rf"(?:[0-9]+{grouped})(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]+)?"


_DIGITS = {mark: re.compile(digits_pattern(mark)) for mark in ".,"}


def is_dash(text: str) -> bool:
    return bool(_DASH.match(text))


def split(text: str) -> tuple[str, Surroundings] | None:
    """A number's digits and their surroundings."""
    found = _PARTS.match(_BARE_POINT.sub(r"\g<1>0.\2", text)) if len(text) <= 60 else None
    if not found or not any(pattern.fullmatch(found["digits"]) for pattern in _DIGITS.values()):
        return None
    around = surroundings(f"{found['before']}#{found['after']}")
    return (found["digits"], around) if around else None


def amount(cell: Any, mark: str) -> Amount | None:
    """The cell's value, nearly enough to check a sum. `mark` is for decimals, unless the cell shows otherwise."""
    if type(cell) in (int, float):
        return Amount(cell, 0)
    if not isinstance(cell, str):
        return None
    if not (parts := split(text := cell.strip())):
        return Amount(0, 0) if is_dash(text) else None
    digits, around = parts
    if not _DIGITS[mark].fullmatch(digits):
        mark = "," if mark == "." else "."
    plain = re.sub(f"[^0-9eE+{mark}-]", "", digits).replace(mark, ".")
    size = 10.0**around.exponent
    return Amount(float(plain) * (-size if around.is_negative else size), size / 10 ** len(plain.partition(".")[2]))


@dataclass(frozen=True)
class NumberStyle:
    """What a whole file says of its decimal mark, for the columns that don't show their own."""

    delimiter: str = ""
    """Empty for a workbook."""
    marks: frozenset[str] = frozenset()
    """The decimal marks that its cells prove."""

    @property
    def mark(self) -> str:
        # Semicolons are the sign of a country that writes a comma for decimals.
        return next(iter(self.marks)) if len(self.marks) == 1 else "," if self.delimiter == ";" else "."

    def settles(self, mark: str) -> bool:
        """Whether it is beyond doubt that `mark` is for decimals."""
        if self.delimiter == ",":
            return mark == "." and "," not in self.marks
        return self.marks == {mark}

    @staticmethod
    def shared(styles: Iterable["NumberStyle"]) -> "NumberStyle":
        delimiters, marks = zip(*((style.delimiter, style.marks) for style in styles), strict=True)
        return NumberStyle(delimiters[0] if len(set(delimiters)) == 1 else "", frozenset().union(*marks))


def proven_marks(cells: Iterable[Any], delimiter: str) -> frozenset[str]:
    """The decimal marks of those cells that can be read in only one way."""
    marks: set[str] = set()
    for cell in cells:
        if not isinstance(cell, str) or not ("," in cell or ("." in cell and "." not in marks) or cell.count(".") > 1):
            continue
        if not (parts := split(cell.strip())):
            continue
        digits, around = parts
        if not _EITHER_MARK.fullmatch(digits):
            is_list = delimiter == "," and not around.unit and re.fullmatch("[0-9]+,[0-9]", digits)
            if digits.count(".") != 3 and not is_list:  # Nor is an IP address any proof.
                marks.update(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))
        elif around.unit in ("$", "£") and "," in digits:
            marks.add(".")
    return frozenset(marks)
