"""From the cells of a CSV file or a sheet to its tables, each with its names and notes. Nothing has a type yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from planloom import cancellation
from planloom.data.files.formats import Findings, UnreadableFile, limits, renamed
from planloom.data.files.formats.blocks import Block, find_blocks
from planloom.data.files.formats.grid import (
    SAMPLE_ROWS,
    TYPED,
    Grid,
    Kind,
    Line,
    Merge,
    Profile,
    Row,
    is_blank,
    kind_of,
    lines_of,
    year_of,
)
from planloom.data.files.formats.numbers import NumberStyle, proven_marks
from planloom.data.files.formats.side_by_side import regions
from planloom.data.files.formats.totals import Totals, find_totals
from planloom.data.names import unique
from planloom.data.records import Doubt
from planloom.text import shorten

_SECTION = "section"
_MOST_TABLES = 200
_MOST_NOTES = 40
_NOTE_LENGTH = 1000
_STYLE_ROWS = 5000


@dataclass
class FoundTable:
    names: list[str]
    positions: list[int]
    """The grid's column for each name, but for a last column of sections."""
    body: list[Line]
    sections: list[str | None] | None
    """The title of each row's block."""
    style: NumberStyle
    findings: Findings
    blocks: list[Block]
    totals: Totals

    @property
    def is_laid_out(self) -> bool:
        """Whether it has text around it, as a table for people to read has. Its labels' padding then means nothing."""
        return any(block.above or block.below for block in self.blocks)

    def row_findings(self) -> Findings:
        skipped = sum(line.gap for block in self.blocks for line in block.body[1:])
        short = sum(line.length <= self.positions[-1] for line in self.body)
        return mended_rows(skipped, short, is_certain=len(self.positions) > 1)

    def columns(self) -> list[Row]:
        columns = [[line.cells[at] for line in self.body] for at in self.positions]
        if self.is_laid_out:
            columns = [[cell.strip() or None if isinstance(cell, str) else cell for cell in each] for each in columns]
        return columns if self.sections is None else [*columns, list(self.sections)]


def mended_rows(empty: int, short: int, is_certain: bool) -> Findings:
    """`is_certain` is whether an empty row is surely no record, which in a table of one column it may be."""
    found, skipped = Findings(), f"Rows with nothing in any cell ({empty:,}) were skipped."
    if short:
        said = f"Rows with fewer cells than the header ({short:,}) were filled with NULL."
        found.doubts.append(Doubt("Short rows were filled with NULL", said))
    if empty and is_certain:
        found.notes.append(skipped)
    elif empty:
        found.doubts.append(Doubt("Empty rows were skipped", skipped))
    return found


def find_tables(grid: Grid, header_row: int | None = None) -> list[FoundTable]:
    """In reading order. `header_row` is the first header's, if the user named it."""
    width = max(map(len, grid.rows), default=0)
    limits.require_cells(len(grid.rows), width)
    lines = lines_of(enumerate(grid.rows, 1), width)
    header_at = next((at for at, line in enumerate(lines) if line.number == header_row), None)
    if header_row and header_at is None:
        raise UnreadableFile(f"Row {header_row} is empty.", "Set ?header_row= to the row of column names.")
    if not lines:
        raise UnreadableFile("It is empty. It needs at least a line of column names.")
    if len(lines) > 3 and all(line.gap for line in lines[1:]):
        lines = [replace(line, gap=line.gap - 1) for line in lines]  # It is double-spaced.
    sample = lines[:_STYLE_ROWS] + lines[_STYLE_ROWS:][-_STYLE_ROWS:]
    style = NumberStyle(grid.delimiter, proven_marks({cell for line in sample for cell in line.cells}, grid.delimiter))

    parts, margin = ([lines], []) if header_row else regions(lines)
    blocks = [block for part in parts for block in find_blocks(part, grid.merges, header_at)]
    blocks[-1].below += margin
    groups = _by_header(blocks)
    if len(groups) > _MOST_TABLES:
        raise limits.PastLimit(
            f"It seems to hold more than the limit of {_MOST_TABLES} tables.", "To read it as one, add ?tidy=false."
        )
    tables = [_table(group, grid, style) for group in groups]
    _add_notes(tables, blocks)
    return tables


def _by_header(blocks: list[Block]) -> list[list[Block]]:
    """Blocks that repeat one header are one table."""
    groups: dict[object, list[Block]] = {}
    previous: list[Block] = []
    for block in blocks:
        names = [name.casefold() for name in block.heading.names.values()]
        earlier = [name.casefold() for name in previous[0].heading.names.values()] if previous else []
        is_titled = len(previous) > 1 and all(other.title for other in previous)
        if is_titled and not block.title and len(names) > 2 and names[1:] == earlier[1:] and names != earlier:
            # Its title was typed over the first name.
            header = block.header[0]
            block.above.append(replace(header, cells=header.cells[: header.columns[0] + 1], count=1))
            names = earlier
        key = (*names, *block.heading.units.values()) if names else id(block)
        previous = groups.setdefault(key, [])
        previous.append(block)
    return list(groups.values())


def _table(blocks: list[Block], grid: Grid, style: NumberStyle) -> FoundTable:
    cancellation.check()
    heading, findings = blocks[0].heading, Findings(doubts=list(blocks[0].heading.doubts))
    body, starts, titles = list[Line](), set[int](), list[str | None]()
    are_titled = any(block.title for block in blocks[1:])
    for block in blocks:
        if grid.delimiter:
            _require_names(block, grid.delimiter)
        _fill_merged_labels(block, grid.merges)
        rows, sections = _sections(block) if len(blocks) == 1 else (block.body, None)
        starts.update(len(body) + at for at, pair in enumerate(pairwise(sections or ()), 1) if pair[0] != pair[1])
        starts.add(len(body))
        body += _moved(rows, min(heading.names, default=0) - min(block.heading.names, default=0))
        titles += sections or [block.title.text if block.title and are_titled else None] * len(rows)

    totals = find_totals(body, starts, style.mark)
    if aside := set(map(id, totals.aside)):
        titles = [title for line, title in zip(body, titles, strict=True) if id(line) not in aside]
        body = [line for line in body if id(line) not in aside]
    columns = range(len(blocks[0].lines[0].cells))
    positions = [at for at in columns if at in heading.names or not all(is_blank(line.cells[at]) for line in body)]
    names = [heading.names.get(at) or f"column_{n}" for n, at in enumerate(positions, 1)]
    names, repeats = unique(names)
    findings.doubts += renamed(repeats)
    if units := {name: heading.units[at] for name, at in zip(names, positions, strict=True) if at in heading.units}:
        # A bare % is the unit of fractions, which these need not be.
        kinds = Profile.of(body[:SAMPLE_ROWS]).kinds
        figures = [name for name, at in zip(names, positions, strict=True) if kinds.get(at) is Kind.NUMBER]
        findings.units = {
            name: "%, as written" if units[name] == "%" else units[name] for name in figures if name in units
        }
        listed = ", ".join(f"{name}: {unit}" for name, unit in units.items())
        findings.notes.append(shorten(f"Units, from the row under the header. {listed}.", _NOTE_LENGTH))
    if has_sections := len(set(titles)) > 1:
        names.append(unique([*names, _SECTION])[0][-1])
        findings.notes.append(f'"{names[-1]}" is the title above each block of rows.')
    return FoundTable(names, positions, body, titles if has_sections else None, style, findings, blocks, totals)


def _require_names(block: Block, delimiter: str) -> None:
    """A CSV row with more cells than its header has had a cell split in two."""
    width = max(line.length for line in block.header or block.body[:1])
    for line in block.body:
        if line.length > width and line.columns[-1] >= width:
            raise too_many_cells(line.number, line.length, width, delimiter)


def too_many_cells(line: int, cells: int, width: int, delimiter: str) -> UnreadableFile:
    return UnreadableFile(
        f"Line {line:,} has {cells} cells, but the header has {width}.",
        f"Quote any cell that holds {delimiter!r}, or add ?header_row=NUMBER or ?delimiter=CHARACTER after the path.",
    )


def _fill_merged_labels(block: Block, merges: Sequence[Merge]) -> None:
    """A merged amount is left in its first row, so that a sum counts it once."""
    if not merges:
        return
    by_number = {line.number: line for line in block.body}
    for top, left, bottom, _ in merges:
        first = by_number.get(top)
        if not first or bottom == top or left >= len(first.cells) or is_blank(label := first.cells[left]):
            continue
        if kind_of(label) is not Kind.NUMBER or year_of(label) or left == first.columns[0]:
            for number in range(top + 1, min(bottom, block.body[-1].number) + 1):
                if (line := by_number.get(number)) and is_blank(line.cells[left]):
                    line.cells, line.count = [*line.cells[:left], label, *line.cells[left + 1 :]], line.count + 1


def _sections(block: Block) -> tuple[list[Line], list[str | None] | None]:
    """Takes out titles that stand among the rows, where they would make a column of numbers or dates text."""
    body = block.body
    if len(body) < 2 or not body[0].is_lone_text:
        return body, None
    column, profile = body[0].columns[0], Profile.of(body[:SAMPLE_ROWS])
    if column != min(profile.kinds) or profile.kinds[column] not in TYPED or len(profile.always_filled) < 2:
        return body, None
    rows, sections, title = [], list[str | None](), None
    for line in body:
        if line.is_lone_text and line.columns == [column]:
            title = line.text
            block.below.append(line)
        else:
            rows.append(line)
            sections.append(title)
    return rows, sections


def _moved(lines: list[Line], by: int) -> list[Line]:
    """Lines a block up with the first of its table, which may be beside it."""
    if not by:
        return lines
    return [replace(line, cells=line.cells[-by:] + line.cells[:-by], length=len(line.cells)) for line in lines]


def _add_notes(tables: list[FoundTable], blocks: list[Block]) -> None:
    """A table has its own title and the text beside it. What heads or ends the whole grid is every table's."""
    own: dict[int, list[Line]] = {id(block): [] for block in blocks}
    for before, block in pairwise(blocks):
        # The last paragraph between two blocks is the title of the second, and the rest are footnotes of the first.
        paragraphs = [at for at, line in enumerate(block.above) if line.gap]
        start = max(paragraphs, default=0) if block.title else len(block.above)
        own[id(before)] += block.above[:start]
        own[id(block)] += block.above[start:]
    top, last = blocks[0].above, blocks[-1]
    if len(tables) > 1 and blocks[0].title and not blocks[0].lines[0].gap:
        own[id(blocks[0])].insert(0, top[-1])
        top = top[:-1]
    for n, table in enumerate(tables, 1):
        lines = [line for block in table.blocks for line in own[id(block)] + (block.below if block is not last else [])]
        texts = [line.text for line in (*top, *lines, *last.below)]
        sections = set(table.sections or ())
        texts = [shorten(text, _NOTE_LENGTH) for text in dict.fromkeys(texts) if text not in sections]
        if len(texts) > _MOST_NOTES:
            texts[_MOST_NOTES:] = [f"{len(texts) - _MOST_NOTES:,} more lines of text are not rows either."]
        if len(tables) > 1:
            texts.append(f"It is table {n} of {len(tables)} in its file or sheet.")
        table.findings.notes[:0] = texts
