"""The ways to read a column of text as numbers, booleans or dates. Each refuses cells that it would not keep whole."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from planloom.data.files.formats.options import FileOptions
from planloom.data.records import Doubt

_INTEGER = r"-?(0|[1-9]\d*)"
# A double holds a whole number of 15 digits, and is written with up to 17.
_FRACTIONS = "|".join(rf"[1-9]\d{{{whole - 1}}}(\.\d{{1,{17 - whole}}}0*)?" for whole in range(1, 16))
# "12E3" is more often a code than a number, so an exponent needs a point or a sign.
_EXPONENT = r"\d(\.\d+[eE][+-]?|[eE][+-])(\d\d?|[0-2]\d\d)"
_NUMBERS = {
    pa.int64(): _INTEGER,
    pa.float64(): rf"-?(0|0?\.0*\d{{1,17}}0*|{_FRACTIONS}|{_EXPONENT}|inf|Infinity)",
    # Whole numbers too long for BIGINT are identifiers.
    pa.decimal128(38, 18): rf"-?(0|[1-9]\d{{0,17}})|{_INTEGER}\.\d{{1,18}}",
}
NUMBER_TYPES = tuple(_NUMBERS)
_DATE = r"([1-9]\d{3}|0\d\d[1-9])-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_OTHERS = {
    pa.bool_(): "(?i:true|false)",
    pa.date32(): _DATE,
    pa.timestamp("us"): f"{_DATE}({_CLOCK})?",
    pa.timestamp("us", "UTC"): rf"{_DATE}{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)",
}
_SPACES = " \u00a0\u202f'\u2019"
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_FIELD = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_WRITTEN = re.compile(
    rf"{_FIELD}[-/., ]{{1,2}}{_FIELD}[-/., ]{{1,2}}(\d{{1,4}})"
    r"(?:(?:,? |t)(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,6}))?)? ?([ap]m)?)?",
    re.ASCII,
)
_SHORT_YEAR = r"\d\d?[-/]\d\d?[-/]\d\d( \d.*)?|\d\d\.\d\d\.\d\d( \d.*)?|\d\d?-[A-Za-z]{3}-\d\d"
_ORDER = "Add ?dates=day-first or ?dates=month-first after the path."
MARK_ADVICE = 'Add "?decimal=," or "?decimal=." after the path.'
STAYED_TEXT = "Columns that look like numbers or dates are text"
LOOKS_TYPED = rf"[-(\x{{2212}}]?(0|[1-9]\d*)([.,]\d+){{0,4}}[-)]?|{_DATE}|\d\d?[-/.]\d\d?[-/.]\d{{4}}"


class FormatMismatch(Exception):
    """Some cell isn't in this format."""


@dataclass(frozen=True)
class CellFormat:
    type: pa.DataType
    read: Callable[[pa.Array], pa.Array]
    """Raises FormatMismatch or ArrowInvalid."""
    doubt: Doubt | None = None
    """What to say of the column, after its name, with places for `cell` and `text_option`."""


def candidate_formats(options: FileOptions, delimiter: str) -> list[CellFormat]:
    """Without tidying, in order of preference. Of two that would differ, one that keeps a column as text is first."""
    whole, *fractions = (CellFormat(kind, partial(plain_number, kind)) for kind in _NUMBERS)
    found = [whole]
    if options.decimal is None:
        # Semicolons are the sign of a country where a point may mark thousands.
        either = rf"-?(0|[1-9]\d{{0,2}}([,{'.' if delimiter == ';' else ''}]\d{{3}})?)"
        unsure = Doubt(
            STAYED_TEXT, 'is text, as the mark in "{cell}" may be for decimals or for thousands.', advice=MARK_ADVICE
        )
        found.append(CellFormat(pa.string(), partial(matching, either), unsure))
    if options.decimal != ",":
        found += fractions
    found += non_numeric_formats(options)
    if options.decimal != "." and delimiter != ",":
        found += [CellFormat(kind, partial(_marked_number, kind, ",", "")) for kind in _NUMBERS]
    for mark in options.decimal or ".,":
        # A telephone number or a list can look the same.
        said = f'was read as numbers with "{mark}" for decimals, as in "{{cell}}".'
        advice = f'Add "?decimal={mark}" after the path to confirm that, or {{text_option}} to keep it as text.'
        guess = None if options.decimal else Doubt("Decimal marks were guessed", said, advice=advice)
        groups = _SPACES + ("," if mark == "." else ".")
        found += [CellFormat(kind, partial(_marked_number, kind, mark, groups), guess) for kind in _NUMBERS]
    return found


def non_numeric_formats(options: FileOptions) -> list[CellFormat]:
    found = [CellFormat(kind, partial(_cast, kind, pattern)) for kind, pattern in _OTHERS.items()]
    return found + _date_formats(options)


def spaced_offset_format() -> CellFormat:
    """For `2025-01-31 22:30:00 -0500` and `2025-01-31 22:30:00 UTC`."""
    kind = pa.timestamp("us", "UTC")

    def read(cells: pa.Array) -> pa.Array:
        cells = pc.replace_substring_regex(cells, " ?(?:UTC|GMT)$", "Z")
        return _cast(kind, _OTHERS[kind], pc.replace_substring_regex(cells, r" (?:UTC|GMT)?([+-][\d:]+)$", r"\1"))

    return CellFormat(kind, read)


def _date_formats(options: FileOptions) -> list[CellFormat]:
    kinds = (pa.date32(), pa.timestamp("us"))
    if options.dates:
        return [CellFormat(kind, partial(_dates, kind, options.dates, 2)) for kind in kinds]
    unsure = Doubt(STAYED_TEXT, 'is text, as the day and the month in "{cell}" can\'t be told apart.', advice=_ORDER)
    said = 'is text, as the year in "{cell}" has two digits and may be first or last.'
    short = Doubt(STAYED_TEXT, said, advice=f"If it is last: {_ORDER}")
    return [
        *(CellFormat(kind, partial(_dates, kind, None, 4)) for kind in kinds),
        CellFormat(pa.string(), _either_order, unsure),
        *(
            CellFormat(kind, partial(_dates, kind, order, 4))
            for order in ("day-first", "month-first")
            for kind in kinds
        ),
        CellFormat(pa.string(), partial(matching, _SHORT_YEAR), short),
    ]


def matches(pattern: str, cells: pa.Array) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def matching(pattern: str, cells: pa.Array) -> pa.Array:
    if not pc.all(matches(pattern, cells), min_count=0).as_py():
        raise FormatMismatch
    return cells


def _cast(kind: pa.DataType, pattern: str, cells: pa.Array) -> pa.Array:
    return (cells if kind == pa.date32() and _are_iso_days(cells) else matching(pattern, cells)).cast(kind)


def _are_iso_days(cells: pa.Array) -> bool:
    """Whether every cell has ten bytes and no leading zero, so that a cast is check enough."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    if not len(cells) or bounds[-1] - bounds[0] != 10 * (len(cells) - cells.null_count) or np.diff(bounds).max() != 10:
        return False
    return bool(np.frombuffer(data, np.uint8, bounds[-1])[bounds[0] :: 10].min() > ord("0"))


def plain_number(kind: pa.DataType, cells: pa.Array) -> pa.Array:
    return cells.cast(kind) if _are_plain(cells) else _cast(kind, _NUMBERS[kind], cells)


def _are_plain(cells: pa.Array) -> bool:
    """Whether every cell is short and has no leading zero or letter, so that a cast is check enough.

    It is the common case, and several times faster to see in the bytes than by a pattern.
    """
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    starts, ends = bounds[:-1], bounds[1:]
    if cells.null_count:
        starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(starts) or not 0 < (sizes := ends - starts).min() <= sizes.max() <= 15:
        return False
    text = np.frombuffer(data, np.uint8, bounds[-1])
    if (least := text.min()) < ord("-") or text.max() > ord("9"):
        return False
    if least >= ord("0"):
        return not ((text.take(starts) == ord("0")) & (sizes > 1)).any()
    if text.take(ends - 1).min() < ord("0"):
        return False
    first = starts + (text.take(starts) == ord("-"))
    zeros = np.flatnonzero(text.take(first) == ord("0"))
    second = first[zeros] + 1
    return bool((text.take(second[second < ends[zeros]]) == ord(".")).all())


def _marked_number(kind: pa.DataType, mark: str, groups: str, cells: pa.Array) -> pa.Array:
    """Numbers with `mark` for decimals and any of `groups` for thousands. A negative may be (5) or 5-."""
    grouped = "".join(rf"|[1-9]\d{{0,2}}([{group}]\d{{3}})+" for group in groups)
    if "," in groups:
        grouped += r"|[1-9]\d?(,\d\d)+,\d{3}"  # Lakhs and crores.
    cells = pc.replace_substring(cells, "\u2212", "-")
    if groups:
        cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    matching(rf"-?(\d+{grouped})([{mark}]\d+)?([eE][+-]?\d+)?", cells)
    if groups:
        cells = pc.replace_substring_regex(cells, f"[{groups}]", "")
    return plain_number(kind, pc.replace_substring(cells, mark, "."))


def _either_order(cells: pa.Array) -> pa.Array:
    for order in ("day-first", "month-first"):
        _dates(pa.timestamp("us"), order, 4, cells)
    return cells


def _dates(kind: pa.DataType, order: str | None, year_digits: int, cells: pa.Array) -> pa.Array:
    distinct = pc.unique(cells).drop_null()
    if kind == pa.date32():
        matching("[^:]*", distinct)
    moments = [_moment(text, order, year_digits) for text in distinct.to_pylist()]
    return pa.array(moments, pa.timestamp("us")).cast(kind).take(pc.index_in(cells, distinct))


def looks_like_date(text: str) -> bool:
    """In any order of its parts, with or without a time and a zone."""
    bare = re.sub(r"(?<=:\d\d)(\.\d+)? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$", "", text)
    for order in ("day-first", "month-first"):
        with suppress(FormatMismatch):
            return bool(_moment(bare, order, 2))
    return False


def _moment(text: str, order: str | None, year_digits: int) -> datetime:
    if not (found := _WRITTEN.fullmatch(text.lower())):
        raise FormatMismatch
    first, second, third, hour, minute, seconds, fraction, half = found.groups("")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha() or (order == "month-first" and second.isdigit()):
        month, day, year = first, second, third
    elif second.isalpha() or order == "day-first":
        day, month, year = first, second, third
    else:
        raise FormatMismatch
    if len(year) in (4, year_digits) and not (half and int(hour) > 12):
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
        clock = hours, int(minute or 0), int(seconds or 0), int(fraction.ljust(6, "0"))
        with suppress(ValueError):
            return datetime(century + int(year), _MONTH.get(month) or int(month), int(day), *clock)
    raise FormatMismatch
