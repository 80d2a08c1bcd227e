"""Line diffs, by difflib: as a patch, as a summary of bounded length, and as rows for the console."""

import difflib
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

_CONTEXT = 3
_ROW_CONTEXT = 2
_MAX_SHOWN = 200
# difflib is quadratic at worst.
_MAX_COMPARED = 2_000


def patch(before: str, after: str, names: tuple[str, str]) -> list[str]:
    """The lines of a whole unified diff, with its header."""
    return list(difflib.unified_diff(_lines(before), _lines(after), *names, n=_CONTEXT, lineterm=""))


def unified(before: str, after: str) -> str:
    """A unified diff with no header, which says so if it is cut short."""
    if before == after:
        return ""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    start = max(0, _common_start(old, new) - _CONTEXT)
    end = start + _MAX_COMPARED
    lines = []
    for line in list(difflib.unified_diff(old[start:end], new[start:end], n=_CONTEXT))[2:]:
        if line.startswith("@@"):
            lines.append(re.sub(r"(?<=[-+])\d+", lambda found: str(int(found[0]) + start), line.rstrip()))
        else:
            lines += [line[:-1]] if line.endswith("\n") else [line, "\\ No newline at end of text"]
    if len(lines) > _MAX_SHOWN or old[end:] != new[end:]:
        lines = [*lines[:_MAX_SHOWN], f"(cut short: the texts have {len(old):,} and {len(new):,} lines)"]
    return "\n".join(lines)


def rows(before: str, after: str) -> list[dict[str, Any]]:
    """Every changed line and those around it, as `{sign, text}`. `{skipped}` counts unchanged lines between them."""
    old, new = (_lines(text.replace("\r\n", "\n")) for text in (before, after))
    lines = list(_signed_lines(old, new))
    changed = (number for number, (sign, _) in enumerate(lines) if sign != " ")
    near = {number + offset for number in changed for offset in range(-_ROW_CONTEXT, _ROW_CONTEXT + 1)}
    found: list[dict[str, Any]] = []
    for is_near, numbers in groupby(range(len(lines)), near.__contains__):
        group = [lines[number] for number in numbers]
        found += [{"sign": sign, "text": text} for sign, text in group] if is_near else [{"skipped": len(group)}]
    return found


def _signed_lines(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(removed) * len(added) > _MAX_COMPARED**2:  # Shown as replaced whole.
        blocks = [difflib.Match(len(removed), len(added), 0)]
    else:
        blocks = difflib.SequenceMatcher(None, removed, added).get_matching_blocks()
    yield from ((" ", line) for line in old[:head])
    old_end = new_end = 0
    for old_start, new_start, size in blocks:
        yield from (("-", line) for line in removed[old_end:old_start])
        yield from (("+", line) for line in added[new_end:new_start])
        old_end, new_end = old_start + size, new_start + size
        yield from ((" ", line) for line in removed[old_start:old_end])
    yield from ((" ", line) for line in old[len(old) - tail :])


def _common_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
