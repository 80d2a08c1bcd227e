"""How a CSV file is laid out: its encoding, its delimiter and its header. An option overrides what is detected."""

import codecs
import importlib.util
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from planloom import cancellation
from planloom.data.files.formats import TableLocation, UnreadableFile, renamed
from planloom.data.files.formats.header import HEADER_WITHIN, Row, filled, header_position, title_doubts
from planloom.data.names import unique
from planloom.data.records import Doubt
from planloom.text import guess_encoding

_BLOCK = 2**18


def _private_csv() -> Any:
    """A second instance of the module behind `csv`. Its limit on a cell's length is its own, not the host's."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**30)
    return module


_CSV = _private_csv()


@dataclass(frozen=True)
class CsvLayout:
    path: Path
    encoding: str
    delimiter: str
    names: tuple[str, ...]
    header_lines: int
    has_quotes: bool
    is_ascii: bool
    doubts: tuple[Doubt, ...]


def layout_of(part: TableLocation) -> CsvLayout:
    path, options = part.path, part.options
    sample, has_quotes, is_ascii = _survey(path)
    try:
        encoding, guess = (codecs.lookup(options.encoding).name, None) if options.encoding else guess_encoding(sample)
    except ValueError as error:
        raise UnreadableFile(f"{error} Save it as UTF-8, or add ?encoding=NAME after the path.") from None
    with path.open(encoding=_without_mark(encoding), errors="replace", newline="") as file:
        lines = file.readlines(2**16)
    # Excel reads a first line such as "sep=;".
    stated = re.match(r'"?sep=([,;|\t])"?\s*$', lines[0]) if lines else None
    delimiter = options.delimiter or (stated[1] if stated else _delimiter(path, lines))

    numbered = rows(path, encoding, delimiter)
    top = list(islice(numbered, options.header_row or HEADER_WITHIN))
    while not options.header_row and not any(any(row) for _, row in top) and (following := next(numbered, None)):
        top.append(following)
    grid = [[] if stated and line == 1 else list(map(_kind_of_cell, row)) for line, row in top]
    if options.header_row and (len(grid) < options.header_row or not filled(grid[-1])):
        raise UnreadableFile(f"Row {options.header_row} is empty. Set ?header_row= to the row of column names.")
    if not any(map(filled, grid)):
        raise UnreadableFile("It is empty. It needs at least a line of column names.")
    start = options.header_row - 1 if options.header_row else _header(grid)
    line, header = top[start]
    names, repeats = unique([name.strip() or f"column_{n}" for n, name in enumerate(header, 1)])
    doubts = renamed(repeats)
    if not options.header_row:
        doubts += title_doubts(grid[:start])
        if all(name.strip().lstrip("-").replace(".", "", 1).isdigit() for name in header):
            said = f"Row {start + 1} holds only numbers, and was taken for the column names."
            advice = (
                f"If it is data, put a line of names above it. Otherwise add ?header_row={start + 1} after the path."
            )
            doubts.append(Doubt("Headers were guessed", said, advice=advice))
    if guess:
        advice = f"Add ?encoding={encoding} after the path to confirm that, or name another encoding."
        doubts.append(Doubt("Encodings were guessed", guess, advice=advice))
    return CsvLayout(
        path, encoding, delimiter, tuple(names), line, has_quotes or encoding != "utf-8", is_ascii, tuple(doubts)
    )


def rows(path: Path, encoding: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it ends."""
    with path.open(encoding=_without_mark(encoding), newline="") as file:
        reader, line = _CSV.reader(file, delimiter=delimiter, strict=True), 0
        try:
            for row in reader:
                line = reader.line_num
                yield line, row
        except _CSV.Error as error:
            raise UnreadableFile(
                f'The row on line {line + 1:,} has a stray quote ({error}). Close it, or write a " in a cell as "".'
            ) from None
        except UnicodeError:
            raise UnreadableFile(
                f"It is not {encoding} text. Save it as UTF-8, or add ?encoding=NAME after the path."
            ) from None


def _survey(path: Path) -> tuple[bytes, bool, bool]:
    """The file's start and first bytes that aren't ASCII, whether it has a quote, and whether it is all ASCII."""
    with path.open("rb") as file:
        sample = block = file.read(_BLOCK)
        if block.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
            raise UnreadableFile("It is a workbook or an archive, not text. Export or unpack it as CSV.")
        has_quotes, is_ascii = False, True
        while block:
            cancellation.check()
            if is_ascii and not block.isascii():
                is_first, block = block is sample, block + file.read(_BLOCK)
                sample, is_ascii = block if is_first else sample + block, False
            has_quotes = has_quotes or b'"' in block
            block = file.read(_BLOCK)
    return sample, has_quotes, is_ascii


def _delimiter(path: Path, lines: list[str]) -> str:
    def evidence(delimiter: str) -> tuple[int, int]:
        """How many rows share a width, which is that of the first row or of most."""
        widths = [len(row) for row in islice(filter(None, _CSV.reader(lines, delimiter=delimiter)), HEADER_WITHIN)]
        shared = [(widths.count(width), width) for width in set(widths) - {1}]
        likely = [(n, width) for n, width in shared if width == widths[0] or n >= max(2, widths.count(1))]
        return max(likely, default=(0, 0))

    return "\t" if path.suffix.lower() == ".tsv" else max(",;\t|", key=evidence)


def _header(grid: list[Row]) -> int:
    """Unlike a sheet's, a row has a length of its own, which a header shares with the rows below it."""
    first, found = next(index for index, row in enumerate(grid) if filled(row)), header_position(grid)
    below = [row for row in grid[found + 1 :] if filled(row)]
    fits = 2 * sum(len(row) == len(grid[found]) for row in below) > len(below)
    # Rows of one length may as well be a header with blank names above its data, so these need to look like names.
    is_padded = len(grid[first]) >= len(grid[found]) and not all(isinstance(c, str) for c in filled(grid[found]))
    return found if fits and not (is_padded and filled(grid[found - 1])) else first


def _kind_of_cell(cell: str) -> str | int | None:
    text = cell.strip()
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text or None


def _without_mark(encoding: str) -> str:
    return "utf-8-sig" if encoding == "utf-8" else encoding
