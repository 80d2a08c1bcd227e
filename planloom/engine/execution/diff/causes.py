"""Why two runs differ. A call is evidence only if it asked the same and got another answer, so nothing that merely
follows from an earlier difference is blamed."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from planloom.display.diff import unified
from planloom.engine.execution.diff.equality import identity
from planloom.engine.execution.diff.records import Cause, brief
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.run_config import RunConfig
from planloom.primitives import PRIMITIVES
from planloom.storage.artifacts import ArtifactRow
from planloom.storage.packing import BlobReader, unpack
from planloom.storage.runs import Entry, RunRow
from planloom.values import Table, decode

# How Python and SQL ask for the time or for chance.
_USES = {
    "clock": re.compile(
        r"\b(now|utcnow|today|time_ns|time\.time|get_current_time(stamp)?)\s*\(|\bfrom time import\b"
        r"""|\bcurrent_(date|time|timestamp)\b|\blocaltime(stamp)?\b|\(\s*['"](now|today)['"]""",
        re.IGNORECASE,
    ),
    "seed": re.compile(
        r"\brandom\s*[.(]|\brandom import\b|\b(uuid[147]?|uuidv[47]|gen_random_uuid|randomblob|sample)\s*\("
        r"|\busing sample\b|\btablesample\b",
        re.IGNORECASE,
    ),
}
_INPUTS = ("input", *(name for primitive in PRIMITIVES for name in primitive.rows))


@dataclass(frozen=True)
class Side:
    """One of the two runs, as stored."""

    row: RunRow
    entries: list[Entry]
    artifacts: dict[str, ArtifactRow]
    blobs: BlobReader

    @property
    def terms(self) -> RunConfig:
        return RunConfig(**self.row.terms)

    def result(self, entry: Entry) -> Any:
        if entry.status == "failed":
            return f"an error: {entry.note('error')}"
        return None if entry.result is None else unpack(entry.result, self.blobs)

    def query(self, entry: Entry) -> str:
        return str(unpack(entry.arguments, self.blobs).get("sql", "")) if entry.kind == "sql" else ""

    def cause(self, entry: Entry, evidence: str) -> Cause:
        return Cause(f"{entry.name} at line {entry.line} {evidence}", entry.line, call_id(self.row.id, entry.slot))


def recorded_causes(a: Side, b: Side) -> dict[str, Cause]:
    """Those that the plans, the parameters and the journals show."""
    code = unified(a.row.source, b.row.source)
    causes = {"code": Cause(code)} if code else {}
    if parameters := _parameters(decode(a.row.params), decode(b.row.params)):
        causes["parameters"] = Cause(parameters)
    drifted = _drifted(a, b)
    for old, new in _answered_otherwise(a, b):
        query = b.query(new)
        if new.kind == "primitive":
            name = "model"
        else:
            name = next((name for name in drifted if _USES[name].search(query)), "data")
        if name not in causes:
            was, now = brief(a.result(old)), brief(b.result(new))
            change = f"{was} -> {now}" if was != now else f"{now}, with other contents"
            lines = [f"got another result for the same request: {change}", query, drifted.get(name)]
            lines += _redefined(old, new)
            causes[name] = b.cause(new, "\n".join(filter(None, lines)))
    if model := _model(a, b):
        causes["model"] = model
    return causes


def ambient_causes(a: Side, b: Side, known: dict[str, Cause]) -> dict[str, Cause]:
    """For runs whose results differ: the clock and the seed, if the plan uses them or nothing else explains it."""
    drifted, causes = _drifted(a, b), {}
    for name, change in drifted.items():
        for number, line in enumerate(b.row.source.split("\n"), 1):
            if not line.lstrip().startswith("#") and _USES[name].search(line):
                causes[name] = Cause(f"{change}, and line {number} uses it: {line.strip()}", number)
                break
    # A run that was stopped or paused differs for that reason.
    ran_out = all(side.row.status in ("succeeded", "failed") for side in (a, b))
    was_stopped = any(not entry.is_settled for side in (a, b) for entry in side.entries)
    if causes or known or was_stopped or not ran_out:
        return causes
    return {name: Cause(f"{change}, and nothing else explains the difference") for name, change in drifted.items()}


def _drifted(a: Side, b: Side) -> dict[str, str]:
    old, new, drifted = a.terms, b.terms, {}
    if (datetime.fromisoformat(old.now), old.timezone) != (datetime.fromisoformat(new.now), new.timezone):
        drifted["clock"] = f"The clock went from {old.now} ({old.timezone}) to {new.now} ({new.timezone})"
    if old.seed != new.seed:
        drifted["seed"] = f"The seed went from {old.seed} to {new.seed}"
    return drifted


def _parameters(old: dict[str, Any], new: dict[str, Any]) -> str:
    return "\n".join(
        f"{name}: " + " -> ".join(brief(side[name]) if name in side else "not given" for side in (old, new))
        for name in old | new
        if name not in old or name not in new or identity(old[name]) != identity(new[name])
    )


def _answered_otherwise(a: Side, b: Side) -> Iterator[tuple[Entry, Entry]]:
    earlier = {entry.slot: entry for entry in a.entries if entry.is_settled}
    for new in b.entries:
        old = earlier.get(new.slot)
        if old is None or not new.is_settled or (old.result, old.note("error")) == (new.result, new.note("error")):
            continue
        if _own_reads(old) == _own_reads(new) and identity(a.result(old)) != identity(b.result(new)):
            yield old, new


def _redefined(old: Entry, new: Entry) -> list[str]:
    was, now = ({r["table"]: r["definition"] for r in each.note("reads", ()) if "view" in r} for each in (old, new))
    return [f"The definition of {view} changed" for view in now if was.get(view, now[view]) != now[view]]


def _own_reads(entry: Entry) -> dict[str, str]:
    """What a call read of its own run's artifacts, which is as much its request as its arguments are."""
    reads = entry.note("reads", ())
    return {read["artifact"]: read["digest"] for read in reads if "artifact" in read and "id" not in read}


def _model(a: Side, b: Side) -> Cause | None:
    earlier: dict[Hashable, list[Any]] = {}
    for _, question, _, answer in _answers(a):
        earlier.setdefault(question, []).append(answer)
    for entry, question, row, answer in _answers(b):
        if question in earlier and identity(answer) not in map(identity, earlier[question]):
            evidence = f"gave another answer for {brief(row)}: {brief(earlier[question][0])} -> {brief(answer)}"
            if a.terms.model != b.terms.model:
                evidence += f"\nThe model went from {a.terms.model} to {b.terms.model}"
            return b.cause(entry, evidence)
    return None


def _answers(side: Side) -> Iterator[tuple[Entry, Hashable, Any, Any]]:
    """For each row given to a primitive: the call, all that was asked about the row, the row and its answer."""
    for entry in side.entries:
        if entry.kind != "primitive" or entry.status != "succeeded":
            continue
        arguments = unpack(entry.arguments, side.blobs, _rows)
        name = next(name for name in _INPUTS if name in arguments)
        given, result = arguments.pop(name), side.result(entry)
        task = (entry.name, identity(arguments))
        pairs = [(given, result)] if name == "input" else zip(given, result, strict=True)
        for row, answer in pairs:
            yield entry, (task, identity(row)), row, answer


def _rows(table: Table) -> Any:
    return table.shaped("rows").open()
