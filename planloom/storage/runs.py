"""Rows of the runs and of their journals. What the rows mean is the engine's business."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import sqlalchemy as sa

from planloom.errors import NotFoundError
from planloom.storage.database import Database, timestamp
from planloom.storage.schema import calls, runs

# A call's place in the journal: its content, and how many calls with that content came before it.
Slot = tuple[str, int]


@dataclass(frozen=True)
class RunRow:
    id: str
    owner: str
    source: str
    params: bytes
    terms: dict[str, Any]
    isolation: str
    thread: str | None = None
    answer_id: str | None = None
    key: str | None = None
    fingerprint: str | None = None
    status: str = "running"
    output: str = ""
    error: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    decisions: list[dict[str, Any]] = field(default_factory=list)
    cancel_requested: bool = False
    created: str = field(default_factory=timestamp)
    seconds: float = 0.0


class Entry(NamedTuple):
    """One call in a journal.

    `spelling` is the digest of the call as the plan wrote it. So is `key`, except for an action, whose key is of
    its arguments with defaults applied. `position` is -1 for an action that the run made and later passed by.
    `serial` is its row's number, which the journal gives.
    """

    serial: int
    key: str
    occurrence: int
    position: int
    spelling: str
    name: str
    kind: str
    status: str
    step: int | None
    line: int | None
    arguments: bytes
    result: bytes | None = None
    cached: bool = False
    seconds: float = 0.0
    notes: dict[str, Any] | None = None

    @property
    def slot(self) -> Slot:
        return self.key, self.occurrence

    @property
    def is_settled(self) -> bool:
        return self.status in ("succeeded", "failed")

    def note(self, name: str, default: Any = None) -> Any:
        return self.notes.get(name, default) if self.notes else default


_RUNS = sa.select(*(runs.c[column.name] for column in fields(RunRow)))
_RUN = _RUNS.where(runs.c.id == sa.bindparam("id"), runs.c.owner == sa.bindparam("owner"))
# Without the output, which may be megabytes.
_OUTLINES = sa.select(*(sa.literal("") if column.name == "output" else column for column in _RUNS.selected_columns))
_KEYED = _RUNS.where(runs.c.key == sa.bindparam("key"), runs.c.owner == sa.bindparam("owner"))
_ENTRIES = sa.select(*(calls.c[name] for name in Entry._fields)).where(calls.c.run_id == sa.bindparam("run_id"))


def insert_run(connection: sa.Connection, row: RunRow) -> None:
    connection.execute(runs.insert(), vars(row))


def update_run(connection: sa.Connection, run_id: str, **values: Any) -> None:
    connection.execute(runs.update().where(runs.c.id == run_id), values)


def delete_run(connection: sa.Connection, run_id: str) -> None:
    connection.execute(runs.delete().where(runs.c.id == run_id))


def get_run(connection: sa.Connection, owner: str, run_id: str) -> RunRow:
    row = connection.execute(_RUN, {"id": run_id, "owner": owner}).first()
    if row is None:
        raise NotFoundError(f'No run "{run_id}". Check its id against the list of runs.')
    return RunRow(*row)


def keyed_run(connection: sa.Connection, owner: str, key: str) -> RunRow | None:
    row = connection.execute(_KEYED, {"key": key, "owner": owner}).first()
    return None if row is None else RunRow(*row)


def find_runs(connection: sa.Connection, owner: str, *, limit: int | None = None, **equal: str | None) -> list[RunRow]:
    """The newest first, among those whose columns have the values given. None matches anything."""
    query = _RUNS.where(*_matching(owner, equal)).order_by(runs.c.number.desc()).limit(limit)
    return [RunRow(*row) for row in connection.execute(query)]


def find_outlines(connection: sa.Connection, owner: str, offset: int, limit: int, **equal: str | None) -> list[RunRow]:
    """Part of what `find_runs` gives, each with an empty `output`."""
    query = _OUTLINES.where(*_matching(owner, equal)).order_by(runs.c.number.desc()).offset(offset).limit(limit)
    return [RunRow(*row) for row in connection.execute(query)]


def count_runs(connection: sa.Connection, owner: str, **equal: str | None) -> int:
    return connection.execute(sa.select(sa.func.count()).where(*_matching(owner, equal))).scalar_one()


def _matching(owner: str, equal: dict[str, str | None]) -> list[sa.ColumnElement[bool]]:
    return [runs.c.owner == owner, *(runs.c[name] == value for name, value in equal.items() if value is not None)]


def is_cancel_requested(connection: sa.Connection, run_id: str) -> bool:
    return bool(connection.scalar(sa.select(runs.c.cancel_requested).where(runs.c.id == run_id)))


def get_entries(connection: sa.Connection, run_id: str, **equal: str) -> list[Entry]:
    query = _ENTRIES.where(*(calls.c[name] == value for name, value in equal.items()))
    entries = list(map(Entry._make, connection.execute(query, {"run_id": run_id})))
    return sorted(entries, key=lambda entry: (entry.position, entry.serial))


def count_entries(connection: sa.Connection, run_id: str) -> int:
    return connection.execute(sa.select(sa.func.count()).where(calls.c.run_id == run_id)).scalar_one()


def page_of_entries(connection: sa.Connection, run_id: str, offset: int, limit: int) -> list[Entry]:
    """Part of what `get_entries` gives."""
    order = (calls.c.position, calls.c.serial)
    # The page is chosen first, so that arguments and results are not sorted along.
    page = sa.select(calls.c.serial).where(calls.c.run_id == run_id).order_by(*order).offset(offset).limit(limit)
    query = _ENTRIES.where(calls.c.serial.in_(page.correlate(None))).order_by(*order)
    return list(map(Entry._make, connection.execute(query, {"run_id": run_id})))


def entries_with_key(connection: sa.Connection, run_id: str, start_of_key: str) -> list[Entry]:
    query = _ENTRIES.where(calls.c.key.startswith(start_of_key, autoescape=True)).order_by(calls.c.serial)
    return list(map(Entry._make, connection.execute(query, {"run_id": run_id})))


def put_entries(database: Database, connection: sa.Connection, run_id: str, entries: Iterable[Entry]) -> None:
    if rows := [(run_id, *entry[:-1], entry.notes and json.dumps(entry.notes)) for entry in entries]:
        database.upsert_many(connection, calls, rows)


def reject_unmade(connection: sa.Connection, run_id: str) -> list[Entry]:
    """Rejects the actions that wait for approval or for their turn, and gives them."""
    unmade = calls.update().where(calls.c.run_id == run_id, calls.c.status.in_(("pending", "approved")))
    rejected = unmade.values(status="rejected").returning(*_ENTRIES.selected_columns)
    return list(map(Entry._make, connection.execute(rejected)))


def delete_entries(connection: sa.Connection, run_id: str, entries: Sequence[Entry]) -> None:
    if entries:
        delete = calls.delete().where(calls.c.run_id == run_id, calls.c.serial == sa.bindparam("serial"))
        connection.execute(delete, [{"serial": entry.serial} for entry in entries])
