"""What the model is asked about one input and its shortlist. It answers with a place in that list, counted from 1."""

import functools
import re
from collections.abc import Sequence

from planloom.primitives.inputs import quoted
from planloom.primitives.replies import read_json
from planloom.primitives.task import BadReply, Task, render

# For a request's rows, where the model's window is larger or unknown.
_MOST_TOKENS = 12_000
# Fewer than in prose, since rows are full of codes and figures.
_BYTES_IN_A_TOKEN = 3
# The number before a row, and the mark of its cut.
_BYTES_AROUND_A_ROW = 12
_LEAST_BYTES_OF_A_ROW = 60
_BARE_REPLY = re.compile(r"""["'`*]*(?:(\d{1,4})|none|null|no match)\.?["'`*]*""", re.IGNORECASE)


@functools.lru_cache(maxsize=64)
def task_for(instructions: str, size: int) -> Task:
    """For shortlists of this size, so that the schema and the parser allow no other number."""
    choice = {"anyOf": [{"type": "integer", "enum": list(range(1, size + 1))}, {"type": "null"}]}
    schema = {"type": "object", "properties": {"match": choice}, "required": ["match"], "additionalProperties": False}
    system = render("match", instructions=instructions)
    return Task("match", system, schema, functools.partial(_parse, size), reply_tokens=10)


def request_text(text: str, shortlist: Sequence[str], room: int | None) -> tuple[str, bool]:
    """And whether its longest rows were shortened, to fit in `room` tokens."""
    # A row has one line, so that it can't pose as another.
    rows = [" ".join(each.splitlines()) for each in (text, *shortlist)]
    sizes = [len(row.encode(errors="replace")) for row in rows]
    tokens = _MOST_TOKENS if room is None else min(room, _MOST_TOKENS)
    most = max(_longest_that_fits(sizes, tokens * _BYTES_IN_A_TOKEN), _LEAST_BYTES_OF_A_ROW)
    item, *candidates = (
        row if size <= most else row.encode(errors="replace")[:most].decode(errors="ignore") + "…"
        for row, size in zip(rows, sizes, strict=True)
    )
    numbered = "\n".join(f"{number}. {candidate}" for number, candidate in enumerate(candidates, 1))
    return f"Item: {item}\n\nCandidates:\n{numbered}", max(sizes) > most


def _longest_that_fits(sizes: list[int], room: int) -> int:
    """Short rows stay whole, and the others share what is left."""
    room -= _BYTES_AROUND_A_ROW * len(sizes)
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes)


def _parse(size: int, text: str) -> int | None:
    if bare := _BARE_REPLY.fullmatch(text):
        choice = bare[1]
    else:
        reply = read_json(text)
        if not isinstance(reply, dict) or "match" not in reply:
            raise BadReply('the reply has no "match"')
        choice = reply["match"]
    if choice is None:
        return None
    if str(choice) not in map(str, range(1, size + 1)):
        raise BadReply(f"{quoted(choice)} is neither null nor a candidate's number, from 1 to {size}")
    return int(choice)
