"""Several rows as one request, and its reply as an answer for each.

An answer finds its row by an id, never by its position. The ids are scattered numbers, so a model that skips a row
and counts on gives ids that no row has.
"""

import json
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from planloom.errors import PrimitiveError
from planloom.models import Reply, Request
from planloom.primitives.inputs import quoted, sha256
from planloom.primitives.replies import read_json
from planloom.primitives.task import INPUT_TOO_LONG, BadReply, RowFailure, Task, render, tag_for

# What a row's id adds to a prompt, and again to a reply.
ID_TOKENS = 7


def checked_rows_per_request(rows: int) -> int:
    if isinstance(rows, bool) or rows < 1:
        raise PrimitiveError(f"rows_per_request is {quoted(rows)}. Give a whole number, 1 or more.")
    return rows


@dataclass(frozen=True)
class Pack:
    """`keys` are its rows', by the id that each has in `prompt`."""

    keys: dict[str, str]
    prompt: str

    @classmethod
    def of(cls, rows: Mapping[str, str]) -> "Pack":
        texts = "\n".join(rows.values())
        lowest = max(101, len(rows) + 1)
        ids = random.Random(sha256(texts)).sample(range(lowest, 9 * lowest), len(rows))
        prompt = render("pack", tag=tag_for(texts), rows=zip(ids, rows.values(), strict=True))
        return cls(dict(zip(map(str, ids), rows, strict=True)), prompt)


class PackTask(Task):
    """Its rows are the prompts of packs. The answer to one is its rows' valid answers, by id."""

    @classmethod
    def of(cls, task: Task) -> "PackTask":
        assert task.schema is not None
        row, name = task.schema, "id"
        while name in row["properties"]:
            name = f"input_{name}"
        properties = {name: {"type": "integer"}, **row["properties"]}
        answers = {"type": "array", "items": {**row, "properties": properties, "required": [name, *row["required"]]}}
        schema = {**row, "properties": {"answers": answers}, "required": ["answers"]}
        system = f"{task.system.replace(render('data'), render('pack_data'), 1)}\n{render('pack_reply', id=name)}"
        return cls(task.purpose, system, schema, lambda text: _answers(task, name, text), task.reply_tokens)

    def request(self, text: str, fault: str | None = None) -> Request:
        return Request(self.purpose, self.system, text, self.schema)

    def read(self, reply: Reply) -> Any:
        """Never raises BadReply, since it is the rows that are asked again, not the pack."""
        if reply.stop_reason == "max_tokens":
            return INPUT_TOO_LONG
        try:
            return super().read(reply)
        except BadReply as fault:
            return RowFailure(str(fault))


def _answers(task: Task, id_name: str, text: str) -> dict[str, Any]:
    """Leaves out a row that is doubled or invalid."""
    assert task.schema is not None
    reply = read_json(text)
    listed = reply.get("answers") if isinstance(reply, dict) else reply
    items: Sequence[Any] = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    ids = [str(item.pop(id_name, None)) for item in items]
    copies, required, answers = Counter(ids), set(task.schema["required"]), {}
    for id, item in zip(ids, items, strict=True):
        if copies[id] == 1 and required <= item.keys():
            with suppress(BadReply):
                answers[id] = task.parse(json.dumps(item))
    return {id: answer for id, answer in answers.items() if not isinstance(answer, RowFailure)}
