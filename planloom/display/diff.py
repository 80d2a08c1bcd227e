"""Two texts as a unified diff of bounded length."""

import difflib
import re

_CONTEXT = 3
_MOST_SHOWN = 200
# difflib is quadratic at worst.
_MOST_COMPARED = 2_000


def unified(before: str, after: str) -> str:
    if before == after:
        return ""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    pairs = enumerate(zip(old, new, strict=False))
    first = next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))
    start = max(0, first - _CONTEXT)
    end = start + _MOST_COMPARED
    lines = []
    for line in list(difflib.unified_diff(old[start:end], new[start:end], n=_CONTEXT))[2:]:
        if line.startswith("@@"):
            lines.append(re.sub(r"(?<=[-+])\d+", lambda found: str(int(found[0]) + start), line.rstrip()))
        else:
            lines += [line[:-1]] if line.endswith("\n") else [line, "\\ No newline at end of text"]
    if len(lines) > _MOST_SHOWN or old[end:] != new[end:]:
        lines = [*lines[:_MOST_SHOWN], f"(cut short: the texts have {len(old):,} and {len(new):,} lines)"]
    return "\n".join(lines)
