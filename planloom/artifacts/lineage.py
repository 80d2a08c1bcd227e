"""Where a version came from. The graph is kept flat, each version once, so neither diamonds nor long chains cost
more than their size."""

from collections import Counter, deque
from dataclasses import asdict, dataclass, replace
from typing import Any

from planloom.storage import Repositories
from planloom.storage.artifacts import ArtifactRow
from planloom.storage.packing import unpack
from planloom.storage.runs import Entry
from planloom.values import jsonable

_DEEPEST_DRAWN = 12
_ORIGINS = {
    "run": "stored by {run}",
    "deleted_run": "stored by {run}, which has been deleted",
    "copy": "a kept copy",
    "import": "imported",
    "deleted": "deleted",
}


@dataclass(frozen=True)
class Input:
    """Like calls that came before a store. `artifacts` holds the ids of the versions that they read."""

    name: str
    kind: str
    line: int | None
    sql: str | None
    tables: tuple[str, ...]
    artifacts: tuple[str, ...]
    count: int = 1

    def __str__(self) -> str:
        times = f", {self.count:,} times" if self.count > 1 else ""
        return f"{self.name} at line {self.line}{times}" + (f": {' '.join(self.sql.split())}" if self.sql else "")


@dataclass(frozen=True)
class Version:
    """`origin` is `run`, `copy` (of the version `copy_of`), `import`, `deleted_run` or `deleted`."""

    id: str
    identifier: str
    version: int | None
    thread: str | None
    origin: str
    run_id: str | None = None
    copy_of: str | None = None
    inputs: tuple[Input, ...] = ()

    def __str__(self) -> str:
        number = f" v{self.version}" if self.version else ""
        place = f" in {self.thread}" if self.thread else ""
        return f"{self.identifier}{number}{place}: {_ORIGINS[self.origin].format(run=self.run_id)}"


@dataclass(frozen=True)
class Lineage:
    """`versions` starts with the one asked about, and holds each that it came from once."""

    versions: tuple[Version, ...]

    @property
    def tables(self) -> list[str]:
        """Every source table that was reached."""
        return sorted({table for version in self.versions for call in version.inputs for table in call.tables})

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return {**jsonable(asdict(self)), "tables": self.tables}

    def __str__(self) -> str:
        by_id = {version.id: version for version in self.versions}
        lines: list[str] = []
        drawn: set[str] = set()
        roots = deque(self.versions[:1])

        def draw(node: Version | Input | str, lead: str, indent: str, depth: int) -> None:
            children: list[Version | Input | str] = []
            remark = ""
            if isinstance(node, Input):
                children = [*(f"table {table}" for table in node.tables), *(by_id[each] for each in node.artifacts)]
            elif isinstance(node, Version):
                children = [by_id[node.copy_of]] if node.copy_of else list(node.inputs)
                if children and node.id in drawn:
                    children, remark = [], " (shown above)"
                elif children and depth >= _DEEPEST_DRAWN:
                    children, remark = [], " (continued below)"
                    roots.append(node)
                else:
                    drawn.add(node.id)
            lines.append(f"{lead}{node}{remark}")
            for number, child in enumerate(children, 1):
                branch, trunk = ("└── ", "    ") if number == len(children) else ("├── ", "│   ")
                draw(child, indent + branch, indent + trunk, depth + 1)

        while roots:
            if (root := roots.popleft()).id not in drawn:
                draw(root, "\n" if lines else "", "", 0)
        return "\n".join(lines)


def trace(repos: Repositories, row: ArtifactRow) -> Lineage:
    with repos.snapshot():
        return _Tracer(repos).trace(row)


class _Tracer:
    def __init__(self, repos: Repositories) -> None:
        self._repos = repos
        self._journals: dict[str, list[Entry] | None] = {}
        self._met: set[str] = set()
        self._waiting: deque[ArtifactRow | Version] = deque()

    def trace(self, row: ArtifactRow) -> Lineage:
        self._waiting.append(row)
        versions = []
        while self._waiting:
            found = self._waiting.popleft()
            versions.append(found if isinstance(found, Version) else self._version(found))
        return Lineage(tuple(versions))

    def _version(self, row: ArtifactRow) -> Version:
        version = Version(row.id, row.identifier, row.version, row.thread or None, "import", row.run_id)
        if original := row.details.get("copy_of"):
            if original not in self._met:
                self._met.add(original)
                self._waiting.append(self._original(row, original))
            return replace(version, origin="copy", copy_of=original)
        if row.run_id is None:
            return version
        if (journal := self._journal(row.run_id)) is None:
            return replace(version, origin="deleted_run")
        return replace(version, origin="run", inputs=self._inputs(journal, row))

    def _original(self, copy: ArtifactRow, original: str) -> ArtifactRow | Version:
        for row in self._repos.artifacts.find(id=original):
            return row
        journal = self._journal(copy.run_id) if copy.run_id else None
        if copy.run_id is None or journal is None:
            return Version(original, copy.identifier, None, None, "deleted")
        for unpublished in self._repos.artifacts.made_by(copy.run_id):
            if unpublished.id == original:
                return unpublished
        # The run still tells how the original was made.
        return Version(original, copy.identifier, None, None, "deleted", copy.run_id, None, self._inputs(journal, copy))

    def _journal(self, run_id: str) -> list[Entry] | None:
        if run_id not in self._journals:
            runs = self._repos.runs
            self._journals[run_id] = runs.entries(run_id) if runs.count(id=run_id) else None
        return self._journals[run_id]

    def _inputs(self, journal: list[Entry], row: ArtifactRow) -> tuple[Input, ...]:
        stores = [entry for entry in journal if entry.note("stored", {}).get("digest") == row.digest]
        # A copy may have another name than the one that it was stored under.
        named = [entry for entry in stores if entry.note("stored")["artifact"] == row.identifier]
        end = max((entry.position for entry in named or stores), default=len(journal))
        calls: Counter[Input] = Counter()
        for entry in journal:
            if 0 <= entry.position < end and entry.status == "succeeded":
                reads = entry.note("reads", ())
                earlier = tuple(self._follow(read) for read in reads if "id" in read)
                if earlier or entry.kind not in ("artifact", "alert"):
                    sql = unpack(entry.arguments, self._repos.blobs)["sql"] if entry.kind == "sql" else None
                    tables = tuple(read["table"] for read in reads if "table" in read)
                    calls[Input(entry.name, entry.kind, entry.line, sql, tables, earlier)] += 1
        return tuple(replace(call, count=count) for call, count in calls.items())

    def _follow(self, read: dict[str, Any]) -> str:
        wanted: str = read["id"]
        if wanted not in self._met:
            self._met.add(wanted)
            found = self._repos.artifacts.find(id=wanted)
            gone = Version(wanted, read["artifact"], read["version"], read["thread"], "deleted")
            self._waiting.append(found[0] if found else gone)
        return wanted
