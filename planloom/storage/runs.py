"""Rows of the runs and of their journals. What the rows mean is the engine's business."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, cast

import sqlalchemy as sa

from planloom.errors import ConflictError, NotFoundError, PlanloomError
from planloom.storage.database import Repository, matching, timestamp
from planloom.storage.schema import answers, calls, runs, workspace

# A call's place in the journal: its content, and how many calls with that content came before it.
Slot = tuple[str, int]
_CALLED = ("succeeded", "failed", "started")
_UNLISTED = ("prepared", "withdrawn")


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
    expired: str | None = None
    # The id of the question or the run that began its intent.
    intent: str = ""
    # What most runs lack.
    details: dict[str, Any] | None = None

    def require_recorded(self, verb: str, error: type[PlanloomError] = ConflictError) -> "RunRow":
        """Refuses a run whose recorded data has been dropped. `verb` is what it can't be, such as "replayed"."""
        if self.expired:
            raise error(
                f"{self.id} can't be {verb}. {expiry_notice(self.expired)} Use an older backup, if you have one."
            )
        return self


def expiry_notice(when: str) -> str:
    return f"The run's recorded data was dropped on {when[:10]} by `planloom gc --older-than`."


class Entry(NamedTuple):
    """One call in a journal.

    `spelling` is the digest of the call as the plan wrote it. So is `key`, except for an action, whose key is of
    its arguments with defaults applied. `position` is -1 for an action that the run made and later passed by.
    `serial` is its row's number, which the journal gives.

    Two statuses are not among a run's calls. `prepared` is a result that is kept for when the plan reaches its call.
    `withdrawn` is an action that was approved, and that the plan then no longer asked for.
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

    @property
    def has_result(self) -> bool:
        return self.status in ("succeeded", "failed", "prepared")

    @property
    def is_listed(self) -> bool:
        return self.status not in _UNLISTED

    @property
    def is_query(self) -> bool:
        return self.kind in ("sql", "search")

    @property
    def was_made(self) -> bool:
        """Whether it is an action that was called, whatever came of it."""
        return self.kind == "action" and self.status in _CALLED and not self.note("refused")

    @property
    def may_have_happened(self) -> bool:
        return self.status == "started" or bool(self.note("may_have_happened"))

    def note(self, name: str, default: Any = None) -> Any:
        return self.notes.get(name, default) if self.notes else default


_RUNS = sa.select(*(runs.c[column.name] for column in fields(RunRow)))
# Without the output, which may be megabytes.
_OUTLINES = sa.select(*(sa.literal("") if column.name == "output" else column for column in _RUNS.selected_columns))
_THIS = (runs.c.id == sa.bindparam("run"), runs.c.owner == sa.bindparam("caller"))
_GET, _UPDATE = _RUNS.where(*_THIS), runs.update().where(*_THIS)
_WITH_KEY = _RUNS.where(runs.c.owner == sa.bindparam("caller"), runs.c.key == sa.bindparam("key"))
_IS_CANCEL_REQUESTED = sa.select(runs.c.cancel_requested).where(*_THIS)
_COPIED = sa.select(workspace.c.copied)
_ITS_CALLS = calls.c.run_id == sa.select(runs.c.id).where(*_THIS).scalar_subquery()
_ENTRIES = sa.select(*(calls.c[name] for name in Entry._fields)).where(_ITS_CALLS)
_IS_LISTED = calls.c.status.not_in(_UNLISTED)


class RunRepository(Repository):
    def add(self, row: RunRow) -> None:
        self.database.change(runs.insert(), {**vars(row), "owner": self.owner})

    def get(self, run_id: str) -> RunRow:
        for row in self.database.rows(_GET, self._this(run_id)):
            return RunRow(*row)
        raise _not_found(run_id)

    def find(
        self, *, limit: int | None = None, offset: int = 0, with_output: bool = True, **equal: str | None
    ) -> list[RunRow]:
        """The newest first, among those whose columns have the values given. None matches anything."""
        query = (_RUNS if with_output else _OUTLINES).where(*self._matching(equal))
        query = query.order_by(runs.c.number.desc()).limit(limit).offset(offset or None)
        return [RunRow(*row) for row in self.database.rows(query)]

    def with_key(self, key: str) -> RunRow | None:
        found = self.database.rows(_WITH_KEY, {"caller": self.owner, "key": key})
        return RunRow(*found[0]) if found else None

    def first_started(self, source: str) -> str | None:
        """When the earliest run of exactly this plan began."""
        is_it = runs.c.source == sa.literal(source, runs.c.source.type)
        query = sa.select(runs.c.created).where(runs.c.owner == self.owner, is_it)
        return cast(str | None, self.database.scalar(query.order_by(runs.c.number).limit(1)))

    def count(self, **equal: str | None) -> int:
        counted = sa.select(sa.func.count()).where(*self._matching(equal))
        return int(self.database.scalar(counted))

    def statuses(self, thread: str) -> dict[str, str]:
        """The stored status of each of the thread's runs, probes included."""
        query = sa.select(runs.c.id, runs.c.status).where(*self._matching({"thread": thread}))
        return dict(self.database.rows(query.order_by(runs.c.number)))

    def copied_since_start(self, row: RunRow) -> str | None:
        """When the workspace was copied from another, if the run's intent had begun by then."""
        if (copied := self.database.scalar(_COPIED)) is None:
            return None
        asked = self.database.scalar(sa.select(answers.c.created).where(answers.c.id == row.intent))
        first = self.database.scalar(sa.select(sa.func.min(runs.c.created)).where(runs.c.intent == row.intent))
        return str(copied) if (asked or first) <= copied else None

    def is_cancel_requested(self, run_id: str) -> bool:
        return bool(self.database.scalar(_IS_CANCEL_REQUESTED, self._this(run_id)))

    def update(self, run_id: str, put: Iterable[Entry] = (), drop: Sequence[Entry] = (), **values: Any) -> None:
        """Changes the run's columns, and its journal with them."""
        with self.database.write() as connection:
            if not connection.execute(_UPDATE, self._this(run_id) | values).rowcount:
                raise _not_found(run_id)
            if drop:
                delete = calls.delete().where(calls.c.run_id == run_id, calls.c.serial == sa.bindparam("serial"))
                connection.execute(delete, [{"serial": entry.serial} for entry in drop])
            if rows := [(run_id, *entry[:-1], entry.notes and json.dumps(entry.notes)) for entry in put]:
                self.database.upsert_many(calls, rows)

    def delete(self, run_id: str) -> None:
        self.database.change(runs.delete().where(*_THIS), self._this(run_id))

    def entries(self, run_id: str, **equal: str) -> list[Entry]:
        """The journal, or the part of it whose columns have the values given, in the order of the calls."""
        entries = self._entries(_ENTRIES.where(*matching(calls, equal)) if equal else _ENTRIES, run_id)
        return sorted(entries, key=lambda entry: (entry.position, entry.serial))

    def actions_made(self, rows: Iterable[RunRow]) -> list[tuple[RunRow, Entry]]:
        """By these runs of one intent, in order. One that a run inherited is given only if its maker is not there."""
        made, completed = [], set()
        for row in rows:
            for entry in self.entries(row.id, kind="action"):
                if entry.was_made and not (entry.cached and entry.slot in completed):
                    made.append((row, entry))
                    completed |= {entry.slot} if entry.status == "succeeded" else set()
        return made

    def page_of_entries(self, run_id: str, offset: int, limit: int) -> list[Entry]:
        order = (calls.c.position, calls.c.serial)
        # The page is chosen first, so that arguments and results are not sorted along.
        page = sa.select(calls.c.serial).where(calls.c.run_id == run_id, _IS_LISTED)
        page = page.order_by(*order).offset(offset).limit(limit)
        return self._entries(_ENTRIES.where(calls.c.serial.in_(page.correlate(None))).order_by(*order), run_id)

    def entries_with_key(self, run_id: str, start_of_key: str) -> list[Entry]:
        query = _ENTRIES.where(calls.c.key.startswith(start_of_key, autoescape=True)).order_by(calls.c.serial)
        return self._entries(query, run_id)

    def views_read(self, run_id: str) -> set[str]:
        """The names of the views that its calls read. No argument or result is loaded."""
        text = sa.type_coerce(calls.c.notes, sa.Text)
        query = sa.select(text).where(_ITS_CALLS, text.contains('"view":')).distinct()
        notes = (json.loads(found) for (found,) in self.database.rows(query, self._this(run_id)))
        return {read["view"] for note in notes for read in note.get("reads", ()) if "view" in read}

    def count_entries(self, run_id: str) -> int:
        return int(self.database.scalar(sa.select(sa.func.count()).where(_ITS_CALLS, _IS_LISTED), self._this(run_id)))

    def reject_unmade(self, run_id: str) -> list[Entry]:
        """Rejects the actions that wait for approval or for their turn, and gives them."""
        unmade = calls.update().where(_ITS_CALLS, calls.c.status.in_(("pending", "approved")))
        with self.database.write():
            return self._entries(unmade.values(status="rejected").returning(*_ENTRIES.selected_columns), run_id)

    def _matching(self, equal: dict[str, str | None]) -> list[sa.ColumnElement[bool]]:
        is_narrow = equal.get("thread") or equal.get("answer_id") or equal.get("intent")
        return [self.owns(runs) if is_narrow else runs.c.owner == self.owner, *matching(runs, equal)]

    def _entries(self, query: sa.Executable, run_id: str) -> list[Entry]:
        return list(map(Entry._make, self.database.rows(query, self._this(run_id))))

    def _this(self, run_id: str) -> dict[str, Any]:
        return {"run": run_id, "caller": self.owner}


def _not_found(run_id: str) -> NotFoundError:
    return NotFoundError(f'No run "{run_id}". Check its id against the list of runs.')
