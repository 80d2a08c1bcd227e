"""The tables of a CSV file. Their cells are held in memory only if the file is small, or is not one plain table.

Of a large file, the finder is shown the two ends. If they are the ends of one table, its rows are streamed.
"""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from planloom import cancellation
from planloom.data.files.formats import Findings, TableLocation, UnreadableFile, limits
from planloom.data.files.formats.delimited import HeldTable, TextTable, write
from planloom.data.files.formats.finder import FoundTable, find_tables
from planloom.data.files.formats.grid import Grid, Line, Profile, Row
from planloom.data.files.formats.layout import CsvFile, CsvLayout, csv_file
from planloom.data.files.formats.numbers import amount
from planloom.data.files.formats.streaming import Stream
from planloom.data.files.formats.totals import Columns, Summary, Totals, agreement
from planloom.data.files.formats.vocabulary import TOTAL_WORDS, Label
from planloom.data.files.stamp import Stamp, stamp
from planloom.data.records import Doubt

_SMALL_BYTES = 2**18
# Up to this size, the middle of a file is searched for empty rows, totals and repeated headers.
_SEARCHED_BYTES = 2**24
_HELD_BYTES = 2**28
_END_ROWS = 200
_TAIL_BYTES = 2**16


@dataclass(frozen=True)
class _Ends:
    """A large file's one table."""

    layout: CsvLayout
    without_total: CsvLayout | None = None
    """If its last row may be a total."""
    total: Line | None = None
    figures: tuple[int, ...] = ()


def headers(part: TableLocation) -> list[tuple[str, ...]]:
    return [(table.layout if isinstance(table, _Ends) else table).names for table in _tables(part)]


def table_at(part: TableLocation) -> TextTable:
    tables = _tables(part)
    if part.position >= len(tables):
        raise UnreadableFile(f"It no longer holds {part.position + 1} tables.")
    table = tables[part.position]
    return _with_total_settled(table, part) if isinstance(table, _Ends) else table


def plain_layout(part: TableLocation) -> CsvLayout | None:
    """The layout, if the file is one table whose columns can each be read alone."""
    file = csv_file(part)
    ends = _ends(file, part, stamp(part.path))
    return ends.layout if ends and not ends.total else None


def cells(part: TableLocation) -> list[Row]:
    return _rows(csv_file(part), None, keeps_delimiter=True)[0]


def holds_table(path: Path) -> bool:
    """Whether a text file is a table, and not prose or a log."""
    try:
        file = csv_file(TableLocation(path))
        rows, _ = _rows(file, _END_ROWS)
        tables = find_tables(Grid(rows, delimiter=file.delimiter))
    except UnreadableFile:
        return False
    table, lines = tables[0], [line for table in tables for block in table.blocks for line in block.lines]
    has_header, is_typed = bool(table.blocks[0].header), bool(Profile.of(table.body[:_END_ROWS]).typed)
    if len(table.names) < 3 - has_header or not table.body or 3 * len(lines) < sum(map(any, rows)):
        return False
    if 5 * sum(line.length == lines[0].length for line in lines) < 4 * len(table.blocks[0].lines):
        return False
    is_prose = file.skips_spaces or any(len(name.split()) > 4 for name in table.names)
    return is_typed or (not is_prose and 2 * len(lines) > sum(map(any, rows)))


def _tables(part: TableLocation) -> list[_Ends | TextTable]:
    file = csv_file(part)
    if file.path.stat().st_size > _SMALL_BYTES and (ends := _ends(file, part, stamp(part.path))):
        return [ends]
    if not _fits_in_memory(file):
        said = (
            "It is too large to search for more tables, footnotes and totals, so all below its header is read as rows."
        )
        layout = _below_header(file, part)
        layout.findings.doubts.append(
            Doubt("Large files were not tidied", said, advice="Raise memory_mb, or split it.")
        )
        return [_Ends(layout)]
    try:
        rows, line_ends = _rows(file, None)
    except limits.PastLimit:
        raise
    except UnreadableFile:
        return [_Ends(_below_header(file, part))]  # Arrow allows some quotes that Python doesn't.
    tables = find_tables(Grid(rows, delimiter=file.delimiter), part.options.header_row)
    for table in tables:
        table.findings.doubts += table.totals.doubts()
    first = tables[0]
    if len(tables) == 1 and _is_one_run(first) and not first.totals.aside and not first.blocks[0].below:
        # Only Arrow tells an empty cell from "".
        return [Stream(_layout(file, first, line_ends), True)]
    return [_held(table, file) for table in tables]


def _held(table: FoundTable, file: CsvFile) -> HeldTable:
    columns, findings = dict(zip(table.names, table.columns(), strict=True)), table.findings
    findings.add(table.row_findings())
    if file.doubts and not all((cell or "").isascii() for name, cells in columns.items() for cell in (name, *cells)):
        findings.doubts += file.doubts
    return HeldTable(columns, table.style, findings)


def _rows(file: CsvFile, most: int | None, keeps_delimiter: bool = False) -> tuple[list[Row], list[int]]:
    """The first rows, and the line on which each ends."""
    rows, line_ends, width = list[Row](), [], 0
    for line, row in islice(file.rows(), most):
        if len(row) > width or not len(rows) % 1000:
            cancellation.check()
            limits.require_cells(len(rows), width := max(width, len(row)))
        rows.append([cell or None for cell in row] if "" in row else row)
        line_ends.append(line)
    if file.states_delimiter and not keeps_delimiter:
        rows[0] = []
    return rows, line_ends


def _fits_in_memory(file: CsvFile) -> bool:
    if (size := file.path.stat().st_size) <= _SMALL_BYTES:
        return True
    rows, _ = _rows(file, _END_ROWS)
    row_bytes = sum(len(cell or "") + 1 for row in rows for cell in row) / len(rows)
    with suppress(limits.PastLimit):
        limits.require_cells(int(2 * size / max(row_bytes, 1)), max(map(len, rows)))
        return size <= _HELD_BYTES
    return False


def _is_one_run(table: FoundTable) -> bool:
    """Whether every row from its header to its last row is a row of the table."""
    block, last = table.blocks[0], table.blocks[0].lines[-1].number
    return len(table.blocks) == 1 and table.sections is None and all(line.number > last for line in block.below)


def _layout(file: CsvFile, table: FoundTable, line_ends: list[int]) -> CsvLayout:
    block = table.blocks[0]
    header_rows = block.header[-1].number if block.header else block.body[0].number - 1
    # A delimiter may end the header's line, the rows' lines, or both.
    width = max(table.positions[-1] + 1, *(line.length for line in block.body[:1] if line.count > 1), 0)
    table.findings.doubts += file.doubts
    return CsvLayout(
        file,
        tuple(table.names),
        tuple(table.positions),
        width,
        line_ends[header_rows - 1] if header_rows else 0,
        table.style,
        table.findings,
        trims=table.is_laid_out,
    )


def _below_header(file: CsvFile, part: TableLocation) -> CsvLayout:
    rows, line_ends = list[Row](), list[int]()
    for most in (_END_ROWS // 4, _END_ROWS):
        try:
            rows, line_ends = _rows(file, (part.options.header_row or 0) + most)
        except UnreadableFile:
            if not rows:
                raise
    table = find_tables(Grid(rows, delimiter=file.delimiter), part.options.header_row)[0]
    names = table.names[: len(table.positions)]
    return _layout(file, replace(table, names=names), line_ends)


@lru_cache(maxsize=4)
def _ends(file: CsvFile, part: TableLocation, version: Stamp) -> _Ends | None:
    """One query asks for it up to three times."""
    head, line_ends = _rows(file, (part.options.header_row or 0) + _END_ROWS)
    tail = _tail(file)
    if (
        not tail
        or not any(map(any, head))
        or sum(1 for _ in islice(file.rows(), len(head) + len(tail) + 1)) <= len(head) + len(tail)
    ):
        return None
    try:
        tables = find_tables(Grid(head + [row for row, _ in tail], delimiter=file.delimiter), part.options.header_row)
    except UnreadableFile:
        return None  # Its message would have the wrong line.
    table, body = tables[0], tables[0].blocks[0].body
    if len(tables) > 1 or not _is_one_run(table) or not body or not body[0].number <= len(head) < body[-1].number:
        return None
    columns, last = Columns.of(body), body[-1]
    labels = [columns.label(line) for line in body[:-1]]
    if Label.TOTAL in labels or any(line is not last for line in table.totals.aside) or _has_breaks(file, table, tail):
        return None

    def ending_at(line: Line) -> CsvLayout:
        after = tail[max(0, line.number - len(head)) :]
        return replace(layout, footer=(len(after), sum(size for _, size in after)))

    layout = _layout(file, table, line_ends)
    layout = replace(layout, label_column=next((at for at in columns.labels if at not in columns.dates), None))
    is_bare = columns.is_unlabelled(last) and not any(map(columns.is_unlabelled, body[:-1]))
    if columns.figures and (is_bare or columns.label(last) in (Label.TOTAL, Label.WITH_TOTAL)):
        return _Ends(ending_at(last), ending_at(body[-2]), replace(last, number=0), tuple(columns.figures))
    return _Ends(ending_at(last))


def _tail(file: CsvFile) -> list[tuple[Row, int]]:
    """The last rows, each with its size in bytes. None are given where a row's start can't be found."""
    if "\n".encode(file.encoding) != b"\n":
        return []
    with file.path.open("rb") as opened:
        size = opened.seek(0, 2)
        for most in (_TAIL_BYTES, 2**6 * _TAIL_BYTES):
            opened.seek(max(0, size - most))
            if len(lines := opened.read().splitlines(keepends=True)[1:][-_END_ROWS:]) > _END_ROWS // 10:
                break
    # A line starts a row if the quotes from there on are in pairs.
    quotes = sum(line.count(b'"') for line in lines)
    while lines and quotes % 2:
        quotes -= lines.pop(0).count(b'"')
    found, start = list[tuple[Row, int]](), 0
    try:
        for end, row in file.parse(line.decode(file.encoding) for line in lines):
            found.append(([cell or None for cell in row], sum(map(len, lines[start:end]))))
            start = end
    except UnreadableFile:
        return []
    return found


def _has_breaks(file: CsvFile, table: FoundTable, tail: list[tuple[Row, int]]) -> bool:
    """Whether the rows between the ends include an empty one, a total or the header again."""
    if (size := file.path.stat().st_size) > _SEARCHED_BYTES:
        return False
    with file.path.open("rb") as opened:
        text = opened.read(size - sum(size for _, size in tail)).decode(file.encoding, "replace")
    block, mark = table.blocks[0], rf"\x{ord(file.delimiter):02x}"
    middle = re.split("\r\n?|\n", text, maxsplit=block.body[0].number)[-1]
    breaks = [rf'\n[{mark} "]*\r?\n|\r[{mark} "]*\r', rf'[\r\n{mark}" ](?i:{TOTAL_WORDS})[\r\n{mark}": ]']
    if block.header and str(name := block.header[0].values[0]).isprintable():
        breaks.append(rf'[\r\n][{mark}"\x{{feff}}]*\Q{name.replace(chr(92), "")}\E["{mark}]')
    return bool(pc.match_substring_regex(pa.array([middle]), "|".join(breaks))[0].as_py())


def _with_total_settled(ends: _Ends, part: TableLocation) -> TextTable:
    """Reads the figures once, to see whether the last row is their total."""
    layout, total = ends.layout, ends.total
    if not total or not ends.without_total:
        return Stream(layout, True)
    names = [layout.names[layout.positions.index(at)] for at in ends.figures]
    stated = [amount(total.cells[at], layout.style.mark) for at in ends.figures]
    with tempfile.TemporaryDirectory() as folder:
        write([Stream(ends.without_total, True)], names, part.options, copy := Path(folder, "figures"))
        sums, others = agreement(stated, [_summary(pq.read_table(copy, columns=[name])[0]) for name in names])
    if sums and others <= sums:
        layout, totals = ends.without_total, Totals([total], [])
    elif _fits_in_memory(layout.file):
        # It may end a group, or follow subtotals.
        rows, _ = _rows(layout.file, None)
        table = find_tables(Grid(rows, delimiter=layout.file.delimiter), part.options.header_row)[0]
        table.findings.doubts += table.totals.doubts()
        return _held(table, layout.file)
    else:
        totals = Totals([], [total])
    (findings := Findings(doubts=totals.doubts())).add(layout.findings)
    return Stream(replace(layout, findings=findings), True)


def _summary(values: pa.ChunkedArray) -> Summary:
    if values.type == pa.string() or values.null_count == len(values) or pa.types.is_temporal(values.type):
        return Summary(0, 0, 0, 0)
    values = values.cast(pa.float64(), safe=False)
    return Summary(len(values) - values.null_count, pc.sum(values).as_py(), *pc.min_max(values).as_py().values())
