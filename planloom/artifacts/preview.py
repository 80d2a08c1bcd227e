"""A short view of an artifact for a model. Its size doesn't grow with the data, and it says what it left out."""

from typing import Any

from planloom.artifacts.artifact import Artifact
from planloom.text_budget import excerpt
from planloom.values import shown_json

# A small table is usually the result itself, which the answer is written from. Of a large one, the shape is enough.
_WHOLE_ROWS = 25
_SAMPLE_ROWS = 5
_COLUMNS = 40
_CELL_CHARACTERS = 160
_TEXT_CHARACTERS = 2_000
# Kept free for the line that says what was left out.
_REMARK_CHARACTERS = 100


def heading(artifact: Artifact) -> str:
    """One line that names the artifact and gives its size."""
    size = f", {artifact.row_count:,} row{'s' * (artifact.row_count != 1)}" if artifact.kind != "text" else ""
    return f"{artifact.identifier} ({artifact.kind}{size}): {_cell(artifact.title)}"


def preview(artifact: Artifact, budget: int) -> str:
    """The heading, and as much of the content as fits in `budget` characters."""
    first = heading(artifact)
    room = budget - len(first) - _REMARK_CHARACTERS
    if room <= 0:
        return first[:budget]
    return "\n".join([first, *(_table(artifact, room) if artifact.kind != "text" else _text(artifact, room))])


def _text(artifact: Artifact, room: int) -> list[str]:
    text = artifact.text or ""
    shown = text[: min(room, _TEXT_CHARACTERS)]
    return [shown] if shown == text else [shown, f"[{len(text) - len(shown):,} more characters not shown]"]


def _table(artifact: Artifact, room: int) -> list[str]:
    count = artifact.row_count or 0
    names = list(artifact.columns)[:_COLUMNS]
    while names and len(_columns(artifact, names)) > room // 2:
        names.pop()
    lines = [_columns(artifact, names)]
    room -= len(lines[0])
    for row in artifact.head(count if count <= _WHOLE_ROWS else _SAMPLE_ROWS) if names else []:
        line = f"[{', '.join(_cell(row[name]) for name in names)}]"
        room -= len(line) + 1
        if room < 0:
            break
        lines.append(line)
    missing = {"row": count - (len(lines) - 1), "column": len(artifact.columns) - len(names)}
    if left_out := [f"{n:,} more {noun}{'s' * (n != 1)}" for noun, n in missing.items() if n]:
        lines.append(f"[{' and '.join(left_out)} not shown]")
    return lines


def _columns(artifact: Artifact, names: list[str]) -> str:
    return "columns: " + ", ".join(
        f"{_cell(name)} {excerpt(artifact.columns[name], _CELL_CHARACTERS)}" for name in names
    )


def _cell(value: Any) -> str:
    return excerpt(shown_json(value), _CELL_CHARACTERS)
