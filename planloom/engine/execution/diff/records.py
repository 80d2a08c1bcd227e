"""A diff as records. Counts are exact; samples and texts are bounded."""

from dataclasses import asdict, dataclass, field
from typing import Any

from planloom.text import shorten
from planloom.values import jsonable

Row = dict[str, Any]


@dataclass(frozen=True)
class RowChange:
    """`before` and `after` hold only the cells that differ."""

    key: Row
    before: Row
    after: Row

    def __str__(self) -> str:
        cells = (f"{name} {brief(old)} -> {brief(self.after[name])}" for name, old in self.before.items())
        return f"{brief(self.key)}: {', '.join(cells)}"


@dataclass(frozen=True)
class TableDiff:
    """Rows are compared on the columns that both tables have. With no `key`, none counts as changed."""

    key: list[str]
    added: int
    removed: int
    changed: int
    reordered: bool
    added_sample: list[Row]
    removed_sample: list[Row]
    changed_sample: list[RowChange]
    columns_added: list[str]
    columns_removed: list[str]
    columns_retyped: dict[str, tuple[str, str]]
    columns_reordered: bool

    def __str__(self) -> str:
        matched = f" (matched by {', '.join(self.key)})" if self.key else ""
        lines = [f"rows: {self.added:,} added, {self.removed:,} removed, {self.changed:,} changed{matched}"]
        if self.reordered:
            lines.append("the rows are in another order")
        if self.columns_reordered:
            lines.append("the columns are in another order")
        lines += [f"+ column {name}" for name in self.columns_added]
        lines += [f"- column {name}" for name in self.columns_removed]
        lines += [f"~ column {name}: {old} -> {new}" for name, (old, new) in self.columns_retyped.items()]
        for sign, count, sample in (
            ("+", self.added, list(map(brief, self.added_sample))),
            ("-", self.removed, list(map(brief, self.removed_sample))),
            ("~", self.changed, list(map(str, self.changed_sample))),
        ):
            lines += [f"{sign} {row}" for row in sample]
            if count > len(sample):
                lines.append(f"{sign} and {count - len(sample):,} more")
        return "\n".join(lines)


@dataclass(frozen=True)
class ArtifactDiff:
    """`change` is `added`, `removed`, `changed` or `unchanged`. `note` says why contents were not compared."""

    change: str
    table: TableDiff | None = None
    text: str = ""
    note: str = ""


@dataclass(frozen=True)
class Cause:
    """`call_id` and `line` are of the second run."""

    evidence: str
    line: int | None = None
    call_id: str | None = None


@dataclass(frozen=True)
class RunDiff:
    """From run `a` to run `b`. `causes` is keyed by `code`, `parameters`, `data`, `model`, `clock` or `seed`."""

    a: str
    b: str
    identical: bool
    status: tuple[str, str]
    errors: tuple[str | None, str | None]
    output: str = field(repr=False)
    calls: str = field(repr=False)
    artifacts: dict[str, ArtifactDiff] = field(repr=False)
    causes: dict[str, Cause]

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return dict(jsonable(asdict(self)))

    def _repr_html_(self) -> str:
        from planloom.display import notebook

        return notebook.html("diff", diff=self)

    def __str__(self) -> str:
        if self.identical:
            return f"{self.a} and {self.b} are identical."
        sections = [(f"From {self.a} to {self.b}", "")]
        if self.status[0] != self.status[1]:
            sections.append((f"Status: {' -> '.join(self.status)}", ""))
        if self.errors[0] != self.errors[1]:
            sections.append(("Error", f"- {self.errors[0] or 'none'}\n+ {self.errors[1] or 'none'}"))
        for name, artifact in self.artifacts.items():
            parts = (str(part) for part in (artifact.table, artifact.text, artifact.note) if part)
            sections.append((f"Artifact {name}: {artifact.change}", "\n".join(parts)))
        sections.append(("Output", self.output) if self.output else ("Output: unchanged", ""))
        if self.calls:
            sections.append(("Calls", self.calls))
        sections += [(f"Cause: {name}", cause.evidence) for name, cause in self.causes.items()]
        return "\n\n".join("\n  ".join([title, *body.splitlines()]) for title, body in sections)


def brief(value: object) -> str:
    text = repr(value)
    return shorten(text, 200)
