"""How a CSV file is written: its encoding and its delimiter. An option overrides what is detected."""

import codecs
import importlib.util
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from planloom import cancellation
from planloom.data.files.formats import Findings, TableLocation, UnreadableFile, limits
from planloom.data.files.formats.numbers import NumberStyle, split
from planloom.data.files.stamp import Stamp, settled_stamp
from planloom.data.records import Doubt
from planloom.text import guess_encoding

HEADER_WITHIN = 50
_BLOCK = 2**18


def _private_csv() -> Any:
    """A second instance of the module behind `csv`. Its limit on a cell's length is its own, not the host's."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.MAX_CELL)
    return module


_CSV = _private_csv()


@dataclass(frozen=True)
class CsvFile:
    path: Path
    encoding: str
    delimiter: str
    has_quotes: bool
    is_ascii: bool
    states_delimiter: bool
    """Whether its first line is such as "sep=;", which Excel reads."""
    skips_spaces: bool
    """Whether a space follows every delimiter."""
    doubts: tuple[Doubt, ...]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line on which it ends."""
        with self.path.open(encoding=_without_mark(self.encoding), newline="") as file:
            yield from self.parse(file)

    def parse(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        reader, line = _CSV.reader(lines, delimiter=self.delimiter, skipinitialspace=self.skips_spaces, strict=True), 0
        try:
            for row in reader:
                line = reader.line_num
                yield line, row
        except _CSV.Error as error:
            if "field limit" in str(error):
                raise limits.cell_too_long() from None
            raise UnreadableFile(
                f'The row on line {line + 1:,} has a stray quote ({error}). Close it, or write a " in a cell as "".'
            ) from None
        except UnicodeError:
            raise UnreadableFile(
                f"It is not {self.encoding} text.", "Save it as UTF-8, or add ?encoding=NAME after the path."
            ) from None


@dataclass(frozen=True)
class CsvLayout:
    """Where one table is in a CSV file, so that its rows can be streamed."""

    file: CsvFile
    names: tuple[str, ...]
    positions: tuple[int, ...]
    """Of each name's cell in a row."""
    width: int
    header_lines: int
    style: NumberStyle
    findings: Findings
    footer: tuple[int, int] = (0, 0)
    """How many rows, and how many bytes, follow the table."""
    trims: bool = False
    label_column: int | None = None
    """Where to watch for totals, in a file of which only the ends were looked at."""

    @property
    def path(self) -> Path:
        return self.file.path


def csv_file(part: TableLocation) -> CsvFile:
    path, options = part.path, part.options
    sample, has_quotes, is_ascii = _survey(path, settled_stamp(path))
    try:
        encoding, guess = (codecs.lookup(options.encoding).name, None) if options.encoding else guess_encoding(sample)
    except ValueError as error:
        raise UnreadableFile(str(error), "Save it as UTF-8, or add ?encoding=NAME after the path.") from None
    with path.open(encoding=_without_mark(encoding), errors="replace", newline="") as file:
        lines = file.readlines(2**16)
    stated = re.match(r'"?sep=([,;|\t])"?\s*$', lines[0]) if lines else None
    try:
        delimiter = options.delimiter or (stated[1] if stated else _delimiter(path, lines, options.tidies))
    except _CSV.Error:
        raise limits.cell_too_long() from None
    advice = f"Add ?encoding={encoding} after the path to confirm that, or name another encoding."
    doubts = (Doubt("Encodings were guessed", guess, advice=advice),) if guess else ()
    is_spaced = options.tidies and _is_spaced(lines[: 4 * HEADER_WITHIN], delimiter)
    return CsvFile(
        path, encoding, delimiter, has_quotes or encoding != "utf-8", is_ascii, bool(stated), is_spaced, doubts
    )


@lru_cache(maxsize=4)
def _survey(path: Path, version: Stamp) -> tuple[bytes, bool, bool]:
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


def _delimiter(path: Path, lines: list[str], tidies: bool) -> str:
    def evidence(delimiter: str) -> tuple[int, int]:
        """How many rows share a width, which is that of the first row or of most."""
        widths = [len(row) for row in islice(filter(None, _CSV.reader(lines, delimiter=delimiter)), HEADER_WITHIN)]
        shared = [(widths.count(width), width) for width in set(widths) - {1}]
        likely = [(n, width) for n, width in shared if width == widths[0] or n >= max(2, widths.count(1))]
        return max(likely, default=(0, 0))

    if path.suffix.lower() == ".tsv":
        return "\t"
    best = max(",;\t|", key=evidence)
    return next((other for other in ";\t|" if tidies and best == "," and _parts_numbers(lines, other)), best)


def _parts_numbers(lines: list[str], delimiter: str) -> bool:
    """Whether it gives rows of one width with numbers in them, though decimals and titles have more commas."""
    rows = [row for row in islice(_CSV.reader(lines, delimiter=delimiter), 4 * HEADER_WITHIN) if len(row) > 1]
    widths = Counter(map(len, rows))
    if not widths or max(widths.values()) < 2:
        return False
    first, *rest = (row for row in rows if len(row) == widths.most_common(1)[0][0])
    # In a file of commas, the other mark would be inside a cell, with a comma close by.
    has_commas = any(re.search(r"\D,|,\D", cell) and not re.search(", ", cell) for row in rows for cell in row)
    is_whole = len(rest) + 1 == len(lines) or not any(re.search(r"\d,\d", cell) for cell in first)
    return not has_commas and is_whole and 2 * sum(any(split(cell.strip()) for cell in row) for row in rest) > len(rest)


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    bare = [re.sub(r'"[^"]*"', "x", line).rstrip() for line in lines]
    spaced = [line for line in bare if f"{delimiter} " in line]
    tight = re.compile(rf"{re.escape(delimiter)}[^ {re.escape(delimiter)}]")
    return delimiter != " " and len(spaced) > 1 and not any(map(tight.search, bare))


def _without_mark(encoding: str) -> str:
    return "utf-8-sig" if encoding == "utf-8" else encoding
