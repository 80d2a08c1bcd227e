"""Says what an amendment changed in the result, in a few sentences."""

from collections.abc import Iterator
from contextlib import suppress

from planloom.engine.execution.diff import diff
from planloom.engine.execution.diff.records import ArtifactDiff, Row
from planloom.errors import PlanloomError
from planloom.storage import Repositories
from planloom.text import short_repr, shorten
from planloom.values import decode

SAME = "The result is the same."
_MOST_SHOWN = 3


def record_changes(repos: Repositories, amended: str, run_id: str) -> None:
    """For a run that has succeeded. Whatever goes wrong here, it has."""
    try:
        changes = list(_changes(repos, amended, run_id))
    except Exception as error:
        reason = str(error) if isinstance(error, PlanloomError) else f"Comparing them raised {type(error).__name__}."
        changes = [f"The result can't be compared with the earlier one. {reason}"]
    with suppress(PlanloomError), repos.transaction():
        repos.runs.update(run_id, details={**(repos.runs.get(run_id).details or {}), "changes": changes})


def _changes(repos: Repositories, amended: str, run_id: str) -> Iterator[str]:
    old, new = repos.runs.get(amended), repos.runs.get(run_id)
    before = decode(old.params)
    for name, value in decode(new.params).items():
        if name in before and repr(before[name]) != repr(value):
            yield f"{name} is now {short_repr(value)}, and was {short_repr(before[name])}."
    if old.status != "succeeded":
        yield "The earlier run did not finish, so it has no result to compare with."
        return
    difference = diff(repos, amended, run_id)
    changed = {name: artifact for name, artifact in difference.artifacts.items() if artifact.change != "unchanged"}
    if difference.output:
        yield f"The output {_lines_changed(difference.output)}"
    for name, artifact in changed.items():
        yield f'"{name}" {_artifact_changed(artifact)}'
    if not changed and not difference.output:
        yield SAME


def _artifact_changed(artifact: ArtifactDiff) -> str:
    if artifact.change != "changed":
        return "is new." if artifact.change == "added" else "is no longer stored."
    if (table := artifact.table) is None:
        return _lines_changed(artifact.text) if artifact.text else f"has changed. {artifact.note}".strip()
    counts = {"added": table.added, "removed": table.removed, "changed": table.changed}
    parts = [f"{count:,} row{'s' * (count != 1)} {verb}" for verb, count in counts.items() if count]
    columns = {"added": table.columns_added, "removed": table.columns_removed, "retyped": table.columns_retyped}
    parts += [f'the column "{name}" {verb}' for verb, names in columns.items() for name in list(names)[:_MOST_SHOWN]]
    parts += ["another order"] * (table.reordered or table.columns_reordered)
    if (table.added, table.removed, table.changed) == (1, 1, 0):  # As a result of one row is, when its key changes.
        [old], [new] = table.removed_sample, table.added_sample
        cells = [
            f"{name} is now {new[name]}, and was {old[name]}" for name in new if name in old and old[name] != new[name]
        ]
        if cells and len(parts) == 2:
            return f"has 1 row changed: {'; '.join(shorten(cell, 200) for cell in cells[: 2 * _MOST_SHOWN])}."
    examples = [
        f" Where {_cells(row.key)}, {name} is now {row.after[name]}, and was {was}."
        for row in table.changed_sample
        for name, was in row.before.items()
    ]
    summary = f"has {', '.join(parts)}." if parts else "has another title or design."
    return summary + "".join(shorten(example, 200) for example in examples[:_MOST_SHOWN])


def _cells(row: Row) -> str:
    return " and ".join(f"{name} is {shorten(str(value), 60)}" for name, value in row.items())


def _lines_changed(unified: str) -> str:
    def quoted(sign: str) -> str:
        lines = [line[1:].strip() for line in unified.splitlines() if line.startswith(sign)]
        rest = len(lines) - _MOST_SHOWN
        shown = ", ".join(f'"{shorten(line, 120)}"' for line in lines[:_MOST_SHOWN])
        return shown + (f" and {rest:,} more line{'s' * (rest != 1)}" if rest > 0 else "")

    added, removed = quoted("+"), quoted("-")
    if added and removed:
        return f"now says {added}, in place of {removed}."
    return f"now also says {added}." if added else f"no longer says {removed}."
