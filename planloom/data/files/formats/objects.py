"""JSON and JSON Lines files, in which each object is a row. Values keep their JSON types: text is never parsed."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa

from planloom import cancellation
from planloom.data.files.formats import UNTIDIED, Findings, TableLocation, UnreadableFile, limits
from planloom.data.files.formats.shapes import of_one_shape
from planloom.data.names import listing
from planloom.data.records import Doubt
from planloom.text import decode
from planloom.values.tables import from_columns

_DOUBLE_DIGITS = 17
# A key that a row lacks still takes a place in a list and in a column.
_GAP_BYTES = 16
_MARK_BYTES = {b"{": 200, b"[": 80, b",": 40, b"\n": 10}
_parsed_values = count()
Row = dict[str, Any]


def read(part: TableLocation) -> tuple[pa.Table, Findings]:
    try:
        text, guess = decode(_bytes_within_limits(part.path))
    except ValueError:
        raise UnreadableFile("It is not text in any one usual encoding. Save it as UTF-8.") from None
    try:
        if part.path.suffix.lower() == ".json" and not _has_lines(text):
            rows, notes = _document(_parsed(text, None))
        else:
            rows, notes = list(_lines(text)), []
        keys, columns = dict.fromkeys(chain.from_iterable(rows)), {}
        limits.require_columns(len(keys))
        limits.require_room(_GAP_BYTES * len(rows) * len(keys))
        for key in keys:
            cancellation.check()
            columns[key] = cells = _one_kind_of_fraction([row.get(key) for row in rows])
            _require_within_limits(cells)
            if part.options.tidies:
                columns[key] = of_one_shape(cells) or cells
            elif part.options.compare_tidy and of_one_shape(cells):
                said = f'Column "{key}" holds objects whose keys differ. It is text here, and a struct when tidied.'
                notes.append(Doubt(UNTIDIED, said, key, "Set tidy to true or false."))
        if not columns:
            raise UnreadableFile("It is empty. It needs at least one object with a key.")
        if guess:
            notes.append(Doubt("Encodings were guessed", guess, advice="If that is wrong, save it as UTF-8."))
        return from_columns(columns), Findings(doubts=notes)
    except RecursionError:
        raise _too_deep() from None


def _bytes_within_limits(path: Path) -> bytes:
    """The parser can't be stopped at a size, so what it will build is reckoned from the punctuation."""
    limits.require_room(3 * path.stat().st_size)
    data = path.read_bytes()
    limits.require_room(3 * len(data) + sum(size * data.count(mark) for mark, size in _MARK_BYTES.items()))
    return data


def _require_within_limits(values: list[Any]) -> None:
    for _ in range(limits.MAX_NESTING):
        kinds = set(map(type, values))
        if str in kinds and any(len(value) > limits.MAX_CELL for value in values if type(value) is str):
            raise limits.cell_too_long()
        if not kinds & {dict, list}:
            return
        cancellation.check()
        nested = (value.values() if type(value) is dict else value for value in values if type(value) in (dict, list))
        values = list(chain.from_iterable(nested))
    raise _too_deep()


def _too_deep() -> UnreadableFile:
    return limits.PastLimit(
        f"Its values are nested too deeply: the limit is {limits.MAX_NESTING} levels. Flatten them."
    )


def _has_lines(text: str) -> bool:
    """Whether a file that is named .json really holds JSON Lines, or nothing."""
    first, _, rest = text.strip().partition("\n")
    if not rest:
        return not first
    try:
        json.loads(first)
    except ValueError:
        return False
    return True


def _lines(text: str) -> Iterator[Row]:
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if number % 1000 == 0:
            cancellation.check()
        if line.strip():
            yield _row(_parsed(line, number), f"Line {number:,}")


def _document(value: Any) -> tuple[list[Row], list[Doubt]]:
    notes = []
    if isinstance(value, dict):
        members = list(_members(value, ""))
        arrays = [(key, item) for key, item in members if isinstance(item, list) and dict in map(type, item)]
        if len(arrays) > 1:
            keys = listing([key for key, _ in arrays])
            raise UnreadableFile(f"It holds several arrays of objects ({keys}). Save each as a file of its own.")
        if not arrays:
            return [value], []
        ((chosen, value),) = arrays
        if others := [key for key, _ in members if key != chosen]:
            said = f'The rows are those of "{chosen}". Left out: {listing(others)}.'
            notes.append(Doubt("Keys beside the rows were left out", said))
    if not isinstance(value, list):
        raise UnreadableFile("It holds a single value. A table is an array of objects, or one object on each line.")
    return [_row(item, f"Item {number:,} of the array") for number, item in enumerate(value, 1)], notes


def _members(wrapper: Row, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in wrapper.items():
        if isinstance(value, dict) and value:
            yield from _members(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _row(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise UnreadableFile(f'{place} is not an object. Write each row as {{"column": value}}.')
    return value


def _parsed(text: str, line: int | None) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        place = f"Line {line or error.lineno:,} is not valid JSON at character {error.colno:,}"
        raise UnreadableFile(f"{place} ({error.msg}). Correct it.") from None
    except (ValueError, ArithmeticError) as error:
        raise UnreadableFile(f"{f'Line {line:,}' if line else 'It'} can't be kept as it is: {error}.") from None


def _check_now_and_then() -> None:
    """The parser comes back to Python only through its hooks."""
    if not next(_parsed_values) % 1000:
        cancellation.check()


def _object(pairs: list[tuple[str, Any]]) -> Row:
    _check_now_and_then()
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'an object has the key "{key}" twice. Rename one')
    return found


def _fraction(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    _check_now_and_then()
    number = float(text)
    if repr(number) == text:
        return number
    exact = Decimal(text)
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    in_range = math.isfinite(number) and bool(number) == bool(exact)
    return number if in_range and len(digits) <= _DOUBLE_DIGITS else exact


def _one_kind_of_fraction(cells: list[Any]) -> list[Any]:
    kinds = set(map(type, cells)) - {type(None)}
    if Decimal in kinds and kinds <= {Decimal, float, int}:
        return [None if cell is None else Decimal(str(cell)) for cell in cells]
    return cells


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_fraction)
