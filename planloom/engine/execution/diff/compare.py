"""Two runs side by side: their endings, output, calls and artifacts."""

import json
from collections import Counter

from planloom.display.diff import unified
from planloom.engine.execution.diff.causes import Side, ambient_causes, recorded_causes
from planloom.engine.execution.diff.records import ArtifactDiff, RunDiff, brief
from planloom.engine.execution.history import RunHistory
from planloom.storage import Repositories
from planloom.storage.artifacts import ArtifactRow
from planloom.storage.packing import unpack
from planloom.storage.runs import Entry
from planloom.text import shorten

_CALLS_SHOWN = 5


def diff(repos: Repositories, a: str, b: str) -> RunDiff:
    old, new = _side(repos, a), _side(repos, b)
    before, after = _digests(old), _digests(new)
    status, errors = (old.row.status, new.row.status), (_error(old), _error(new))
    output, calls = unified(old.row.output, new.row.output), _calls(old, new)
    differs = bool(output or calls or before != after or status[0] != status[1] or errors[0] != errors[1])
    causes = recorded_causes(old, new)
    if differs:
        causes |= {name: cause for name, cause in ambient_causes(old, new, causes).items() if name not in causes}
    made = {}
    for name in before | after:
        if name not in before or name not in after:
            made[name] = ArtifactDiff("added" if name in after else "removed")
        elif before[name] == after[name]:
            made[name] = ArtifactDiff("unchanged")
        elif name in old.artifacts and name in new.artifacts:
            made[name] = _changed(repos, old.artifacts[name], new.artifacts[name])
        else:
            made[name] = ArtifactDiff("changed", note="A version has been deleted, so the contents can't be compared.")
    return RunDiff(a, b, not differs and not causes, status, errors, output, calls, made, causes)


def _side(repos: Repositories, run_id: str) -> Side:
    RunHistory(repos).ended_row(run_id, "Compare")
    with repos.snapshot():
        made = {artifact.identifier: artifact for artifact in repos.artifacts.made_by(run_id)}
        return Side(repos.runs.get(run_id).require_recorded("compared"), repos.runs.entries(run_id), made, repos.blobs)


def _digests(side: Side) -> dict[str, str]:
    """The journal remembers an artifact that has since been deleted."""
    noted = {note["artifact"]: note["digest"] for entry in side.entries if (note := entry.note("stored"))}
    return noted | {name: row.digest for name, row in side.artifacts.items()}


def _error(side: Side) -> str | None:
    return f"{error['type']}: {error['message']}" if (error := side.row.error) else None


def _calls(old: Side, new: Side) -> str:
    before, after = (
        Counter((entry.name, entry.key) for entry in side.entries if entry.is_settled and not entry.note("stored"))
        for side in (old, new)
    )
    lines = []
    for sign, side, only in (("-", old, before - after), ("+", new, after - before)):
        entries = {(entry.name, entry.key): entry for entry in side.entries}
        for name, count in Counter(name for name, _ in only.elements()).items():
            lines.append(f"{sign} {name}: {count:,} that the other run did not make")
            distinct = [entries[call] for call in only if call[0] == name]
            lines += [f"{sign}   {_written(side, entry)}" for entry in distinct[:_CALLS_SHOWN]]
            if len(distinct) > _CALLS_SHOWN:
                lines.append(f"{sign}   and {len(distinct) - _CALLS_SHOWN:,} more")
    return "\n".join(lines)


def _written(side: Side, entry: Entry) -> str:
    arguments = ", ".join(f"{name}={brief(value)}" for name, value in unpack(entry.arguments, side.blobs).items())
    return f"{entry.name}({shorten(arguments, 600)})"


def _changed(repos: Repositories, old: ArtifactRow, new: ArtifactRow) -> ArtifactDiff:
    blobs = repos.blobs
    if old.kind != new.kind:
        return ArtifactDiff("changed", note=f"It was a {old.kind} and is now a {new.kind}.")
    if old.kind == "text":
        texts = (blobs.content(row.blob).decode(errors="surrogatepass") for row in (old, new))
        return ArtifactDiff("changed", text=unified(*texts))
    # Imported here, because it brings in pandas.
    from planloom.engine.execution.diff.rows import compare_tables

    table = compare_tables(blobs.table(old.blob).arrow, blobs.table(new.blob).arrow)
    specs = (json.dumps(json.loads(row.details.get("spec", "{}")), indent=2, sort_keys=True) for row in (old, new))
    return ArtifactDiff("changed", table=table, text=unified(*specs))
