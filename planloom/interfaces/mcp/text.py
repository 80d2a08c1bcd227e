"""What every result is made of: a ceiling, and the marking of data as the planner's brief marks it."""

from collections.abc import Sequence

from planloom.engine.internal import as_data
from planloom.text_budget import by_relevance, clip

# Characters. Common clients pass on a result of this size whole.
CEILING = 24_000
_LIST = 12_000


def data(text: str, budget: int) -> str:
    """Clipped before it is marked, so that the mark always closes."""
    return as_data(clip(text, budget)) if text else ""


def section(title: str, body: str) -> str:
    return f"# {title}\n\n{body}" if body else ""


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def listing(entries: Sequence[str], noun: str, query: str, offset: int) -> str:
    """One page of the entries, led by those that bear most on `query`."""
    if offset >= len(entries):
        return f"There are {len(entries):,} {noun}, so none is at offset {offset:,}." if entries else f"No {noun}."
    shown: list[str] = []
    room = _LIST
    for position in by_relevance(entries, query)[offset:]:
        entry = clip(entries[position], 1_500)
        if (room := room - len(entry) - 1) < 0:
            break
        shown.append(entry)
    return joined(data("\n".join(shown), _LIST), extent(noun, offset, len(shown), len(entries)))


def extent(noun: str, offset: int, shown: int, total: int) -> str:
    """Which part of the whole a page is, and how to get the next."""
    end = offset + shown
    if shown == total:
        return f"That is all the {noun}: {total:,}."
    rest = f"{total - end:,} more not shown: call again with offset={end}." if end < total else "That is the end."
    return f"Shown: {noun} {offset + 1:,} to {end:,} of {total:,}. {rest}"


def text_page(text: str, offset: int) -> str:
    if offset >= len(text):
        return f"It has {len(text):,} characters, so none is at offset {offset:,}."
    page = text[offset : offset + 16_000]
    return joined(data(page, len(page)), extent("characters", offset, len(page), len(text)))
