"""Parts the lines of a grid, from the top down, into blocks of rows under a header and the text around them.

A row stays in its block unless something shows that it doesn't belong. Every line ends up in a block or in a note.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from planloom import cancellation
from planloom.data.files.formats.grid import SAMPLE_ROWS, TYPED, Kind, Line, Merge, Profile, kind_of, unit_of, year_of
from planloom.data.files.formats.headings import (
    Heading,
    Verdict,
    could_be_names,
    find_heading,
    has_total_label,
    is_preamble,
    judge,
    named_heading,
    run_from,
)
from planloom.data.files.formats.vocabulary import ends_in_colon, is_footnote, is_key

# More rows than this are a table, whatever they look like.
_MOST_NOTE_ROWS = 15
_SENTENCE_WORDS = 5


@dataclass
class Block:
    heading: Heading
    header: Sequence[Line]
    """With its row of units."""
    body: list[Line]
    above: list[Line] = field(default_factory=list)
    """The text between it and the block before."""
    below: list[Line] = field(default_factory=list)
    """Text among its rows, and after the last block."""

    @property
    def lines(self) -> list[Line]:
        return [*self.header, *self.body]

    @property
    def title(self) -> Line | None:
        """The lone cell that is nearest above it."""
        if not self.above or (line := self.above[-1]).count > 1 or is_footnote(line.values[0]):
            return None
        return None if self.lines[0].gap and line.text.endswith(".") else line


def find_blocks(lines: list[Line], merges: Sequence[Merge], header_at: int | None = None) -> list[Block]:
    """At least one. `header_at` is the position of the first header, if the user named it."""
    if all(line.count == 1 for line in lines):
        return [_one_column(lines, header_at)]
    blocks: list[Block] = []
    floor, at = 0, header_at or 0
    while at < len(lines):
        cancellation.check()
        if at == header_at:
            heading = named_heading(lines, at)
        elif blocks and _repeats_header(blocks[-1], lines, at):
            heading = replace(blocks[-1].heading, start=at, end=at + len(blocks[-1].header))
        elif lines[at].count > 1:
            heading = find_heading(lines, at, floor, merges)
        else:
            at += 1
            continue
        block = Block(heading, lines[heading.start : heading.end], [], lines[floor : heading.start])
        floor = at = _take_body(block, lines)
        blocks.append(block)
    blocks[-1].below += lines[floor:]
    return _without_notes(blocks, keeps_first=header_at is not None)


def _repeats_header(block: Block, lines: list[Line], at: int) -> bool:
    again = lines[at : at + len(block.header)]
    return bool(block.header) and [line.cells for line in again] == [line.cells for line in block.header]


def _one_column(lines: list[Line], header_at: int | None) -> Block:
    at = header_at or 0
    if header_at is None:
        starts = (n for n, line in enumerate(lines[:_MOST_NOTE_ROWS]) if n and line.gap and line.is_lone_text)
        titled = next(starts, 0)
        is_titled = titled and titled + 1 < len(lines) and all(line.is_lone_text for line in lines[:titled])
        at = titled if is_titled and kind_of(lines[titled + 1].values[0]) in TYPED else 0
        has_header = kind_of(lines[at].values[0]) not in TYPED or judge(lines, at) is not Verdict.DATA
    heading = named_heading(lines, at) if header_at is not None or has_header else find_heading(lines, at, at, ())
    end = len(lines)
    is_typed = any(kind_of(line.values[0]) in TYPED for line in lines[heading.end : heading.end + 3])
    while end > heading.end and is_footnote(lines[end - 1].values[0]) and (is_typed or lines[end - 1].gap):
        end -= 1
    return Block(heading, lines[at : heading.end], lines[heading.end : end], lines[:at], lines[end:])


def _take_body(block: Block, lines: list[Line]) -> int:
    """Fills in the block's rows, and gives the position of the line after them."""
    at, body = block.heading.end, block.body
    header = block.header[0].cells if block.header else None
    profile, profiled = Profile(), 0
    while at < len(lines):
        line = lines[at]
        if line.cells == header and line.count > 1:
            break
        if line.count > 1 and not line.gap:
            body.append(line)
            at += 1
            continue
        cancellation.check()
        if profiled < min(len(body), SAMPLE_ROWS):
            profile, profiled = _profile(body), len(body)
        after = next((n for n in range(at, len(lines)) if lines[n].count > 1), len(lines))
        if after == len(lines) or _ends_before(block, profile, lines, at, after):
            # Up to an empty row, a lone cell may be a row with nothing else filled in. Above a header it is a title.
            is_titled = after < len(lines) and lines[after - 1].could_be_title
            last = after - (is_titled and bool(lines[after - 1].gap or not lines[after].gap))
            while at < last and not (lines[at].gap and lines[at].is_lone_text):
                body.append(lines[at])
                at += 1
            break
        for line in lines[at : after + 1]:
            is_note = line.count == 1 and is_footnote(line.values[0]) and (line.gap or _is_odd(line, profile))
            (block.below if is_note else body).append(line)
        at = after + 1
    while body and _is_footer(body[-1], block):
        block.below.insert(0, body.pop())
    if len(body) > 2 and body[0].count > 1 and is_key(body[0].values[0]) and _is_odd(body[0], _profile(body[1:])):
        block.below.insert(0, body.pop(0))  # An opening balance.
    return at


def _profile(body: Sequence[Line]) -> Profile:
    sample = body[:SAMPLE_ROWS]
    return Profile.of([line for line in sample if not has_total_label(line)] or sample)


def _ends_before(block: Block, profile: Profile, lines: list[Line], at: int, after: int) -> bool:
    """Whether the line at `after`, which follows an empty row or lone cells from `at`, is no row of the block."""
    line, is_titled = lines[after], after > at and lines[after - 1].could_be_title
    gap = max(other.gap for other in lines[at : after + 1])
    if block.header and line.cells == block.header[0].cells:
        return True
    if not profile.kinds:
        if not gap or not block.header:
            return False
        is_apart = line.columns[-1] > max(block.heading.names) or ends_in_colon(block.header[0].values[0])
        return is_apart or (could_be_names(line) and judge(lines, after) in (Verdict.HEADER, Verdict.LIKELY))
    if line.count > 1 and could_be_names(line) and _starts_table(block, profile, lines, after, gap, is_titled):
        return True
    return bool(gap) and _is_foreign(block, profile, run_from(lines, after))


def _starts_table(block: Block, profile: Profile, lines: list[Line], at: int, gap: int, is_titled: bool) -> bool:
    line = lines[at]
    if not gap and not profile.typed:
        return False
    verdict = judge(lines, at)
    if verdict is Verdict.HEADER:
        return bool(gap) or not any(kind_of(line.cells[column]) is Kind.NOTHING for column in profile.typed)
    if verdict is Verdict.LIKELY:
        holds_years = all(any(map(year_of, row.values)) for row in block.body[:5])
        return not holds_years and (gap > 1 or (gap > 0 and is_titled))
    has_sections = block.body[0].is_lone_text
    return not profile.typed and is_titled and not has_sections and len(run_from(lines, at)) > 1


def _is_foreign(block: Block, profile: Profile, run: Sequence[Line]) -> bool:
    """Whether rows that follow an empty row are of another shape."""
    rows = [line for line in run if line.count > 1 and not has_total_label(line)]
    if not rows or (has_total_label(run[0]) and all(is_footnote(line.values[0]) for line in rows)):
        return False
    first = rows[0].values[0]
    if is_footnote(first) or (ends_in_colon(first) and not ends_in_colon(block.body[0].values[0])):
        return True
    known = {*profile.kinds, *block.heading.names}
    misfits = [_misfits(line, profile, known) for line in rows]
    whole = [profile.always_filled <= set(line.columns) <= known for line in rows]
    if all(whole):
        is_all_wrong = all(count >= max(1, len(profile.typed)) for count in misfits)
        return is_all_wrong and (len(rows) > 1 or len(profile.typed) > 1 or is_preamble(rows))
    if not any(misfits):
        return not profile.typed and len(rows) > 1 and not any(whole) and len(block.body) > 1
    is_none_right = not any(is_whole and not count for is_whole, count in zip(whole, misfits, strict=True))
    return is_none_right or 2 * sum(map(bool, misfits)) > len(rows)


def _misfits(line: Line, profile: Profile, known: set[int]) -> int:
    count = 0
    for column in line.columns:
        cell, expected = line.cells[column], profile.kinds.get(column)
        count += (
            column not in known
            or (expected in TYPED and kind_of(cell) not in (expected, Kind.NOTHING))
            or (expected is Kind.NUMBER and unit_of(cell) not in {"", *profile.units[column]})
        )
    return count


def _is_odd(line: Line, profile: Profile) -> bool:
    """Whether it starts with text where the table has numbers or dates, and lacks cells that the others have."""
    is_text = kind_of(line.values[0]) is Kind.TEXT and profile.kinds.get(line.columns[0]) in TYPED
    return is_text and not profile.always_filled <= set(line.columns)


def _is_footer(line: Line, block: Block) -> bool:
    """Whether the last row, which no empty row sets apart, is a note."""
    first, column = line.values[0], line.columns[0]
    others = [other for other in block.body[: min(SAMPLE_ROWS, len(block.body) - 1)] if not other.is_lone_text]
    if not others or kind_of(first) is not Kind.TEXT or (line.count > 1 and has_total_label(line)):
        return False
    profile = _profile(others)
    if column > min(profile.kinds, default=0):
        return False
    labels = [other.cells[column] for other in others]
    if is_footnote(first) and not any(map(is_footnote, labels[: (len(labels) + 1) // 2])):
        return not profile.typed or not any(kind_of(line.cells[at]) in TYPED for at in profile.typed) or line.count < 3
    words = len(first.split())
    if _is_odd(line, profile):
        return (words > 1 or is_key(first) or not any(map(str.isalnum, first))) and all(
            kind_of(label) is not Kind.TEXT for label in labels
        )
    is_sentence = words >= _SENTENCE_WORDS or (words > 2 and (first.rstrip().endswith(".") or line.length == 1))
    return line.count == 1 and is_sentence and all(words > 2 * len(str(label or "").split()) for label in labels)


def _without_notes(blocks: list[Block], keeps_first: bool) -> list[Block]:
    """Turns a preamble, a few stray figures or a sentence with commas into the text around the real blocks."""
    real = [block for n, block in enumerate(blocks) if (keeps_first and not n) or not _is_note(block, blocks[n + 1 :])]
    real = real or [max(blocks, key=lambda block: sum(line.count for line in block.lines))]
    kept, text = set(map(id, real)), list[Line]()
    for block in blocks:
        text += block.above
        if id(block) in kept:
            block.above, text = text, []
        else:
            text += block.lines + block.below
    real[-1].below += text
    return real


def _is_note(block: Block, later: list[Block]) -> bool:
    if len(block.body) > _MOST_NOTE_ROWS:
        return False
    lines = block.lines
    width = len(Profile.of(lines).always_filled)
    if not block.body or (width <= 2 and is_preamble(lines)) or all(ends_in_colon(line.values[0]) for line in lines):
        return True
    if not block.header:
        return width <= 2 or len(lines) == 1 or is_preamble(lines)
    following = later[0].body if later else []
    if len(following) <= len(block.body) and not (following and width == 2):
        return False
    profile = _profile(following)
    if len(block.body) == 1 and Kind.DATE in profile.kinds.values() and is_key(lines[0].values[0]):
        return 2 * sum(map(is_key, lines[0].values)) > lines[0].count  # A statement's account, under its own header.
    if width == 2 and Kind.DATE in profile.kinds.values() and sum(is_key(line.values[0]) for line in block.body) > 1:
        return True  # A statement's summary, with its balances.
    values = {kind_of(line.values[-1]) for line in block.body if line.count == 2} - {Kind.NOTHING}
    return width == 2 and len(profile.kinds) > 2 and len(values) > 1 and any(is_key(line.values[0]) for line in lines)
