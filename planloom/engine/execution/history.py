"""The one way to read runs. A run whose holder has died is marked so by whoever looks at it first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Self, cast
from zoneinfo import ZoneInfo

from planloom.artifacts import Artifact
from planloom.artifacts.artifact import stored
from planloom.data.doubts import detail
from planloom.engine.execution.ending import in_doubt_advice
from planloom.engine.execution.journal import Journal, call_id, doubts_of
from planloom.engine.execution.rules import Rules
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.plans.plan import Plan, step_title
from planloom.engine.records import Call, Decision, PlanError, Run, RunStatus
from planloom.engine.session import Session
from planloom.errors import ConflictError, NotFoundError, StorageError, UsageError, suggest
from planloom.models import Usage
from planloom.primitives import learning_of
from planloom.storage import Repositories
from planloom.storage.blobs import Blobs
from planloom.storage.packing import BlobReader, unpack
from planloom.storage.runs import Entry, RunRow
from planloom.values import Table, decode

_NO_USAGE = Usage()
_FINAL = ("succeeded", "rejected", "cancelled")


class RunHistory:
    """One owner's runs."""

    def __init__(self, repos: Repositories, approvers: Mapping[str, str] | None = None) -> None:
        self._repos, self._runs, self._approvers = repos, repos.runs, approvers or {}

    @classmethod
    def of(cls, session: Session) -> Self:
        """For runs that a person is to see, whose pending actions say who must approve them."""
        return cls(session.repos, Rules(session.settings.approvals).approvers)

    def row(self, run_id: str) -> RunRow:
        return self._noticed(self._runs.get(run_id))

    def ended_row(self, run_id: str, verb: str) -> RunRow:
        """`verb` is what has to wait while it runs, such as "Replay"."""
        if (row := self.row(run_id)).status == "running":
            raise ConflictError(f"{run_id} is still running. {verb} it when it has ended.")
        return row

    def get(self, run_id: str) -> Run:
        """With its whole journal, as of the same moment."""
        self.row(run_id)
        with self._repos.snapshot():
            return self.with_journal(run_id, self._runs.entries(run_id))

    def with_journal(self, run_id: str, journal: Iterable[Entry]) -> Run:
        """For a caller that has the journal in memory."""
        with self._repos.snapshot():
            in_order = partial(sorted, journal, key=lambda entry: entry.position)
            return self._records([self._runs.get(run_id)], lambda _: in_order())[0]

    def summary(self, run_id: str) -> Run:
        """As `get`, but of the journal it reads only the pending actions, unless `calls` is asked for."""
        self.row(run_id)
        with self._repos.snapshot():
            [run] = self._records([self._runs.get(run_id)], self._runs.entries)
            pending = self._runs.entries(run_id, status="pending") if run.status == "needs_approval" else []
        return replace(
            run,
            _count_calls=partial(self._runs.count_entries, run_id),
            _load_pending=lambda: [call_of(run_id, run.plan, entry, self._repos.blobs) for entry in pending],
        )

    def find(
        self, thread: str | None, status: str | None, limit: int | None, offset: int = 0, *, with_output: bool = True
    ) -> list[Run]:
        """The newest first. `with_output=False` is for summaries, whose `calls` may be of a later moment."""
        for row in self._runs.find(status="running"):
            self._noticed(row)
        with self._repos.snapshot():
            self._repos.threads.require(thread)
            rows = self._runs.find(thread=thread, status=status, limit=limit, offset=offset, with_output=with_output)
            # The journal of a run that has ended for good doesn't change, so it is read only if it is asked for.
            journals = {row.id: self._runs.entries(row.id) for row in rows if with_output and row.status not in _FINAL}
            return self._records(
                rows, lambda run_id: journals[run_id] if run_id in journals else self._runs.entries(run_id)
            )

    def count(self, thread: str | None, status: str | None) -> int:
        return self._runs.count(thread=thread, status=status)

    def last_plan_run(self, thread: str) -> Run | None:
        """The thread's latest run that was not an exploration."""
        rows = self._runs.find(thread=thread, limit=50, with_output=False)
        return next((self.summary(row.id) for row in rows if not row.terms["probe"]), None)

    def calls(self, run_id: str, offset: int, limit: int, table_rows: int) -> tuple[Iterator[Call], int]:
        """A page of calls, and how many there are. A large table has only its first rows, unless it is pending."""
        plan, blobs = Plan(self.row(run_id).source), self._repos.blobs
        with self._repos.snapshot():
            page, total = self._runs.page_of_entries(run_id, offset, limit), self._runs.count_entries(run_id)
        heads = _FirstRows(blobs, table_rows)
        return (call_of(run_id, plan, each, blobs if each.status == "pending" else heads) for each in page), total

    def results(self, run_id: str) -> list[Any]:
        """What each call gave the plan."""
        journal = Journal(self._runs.entries(run_id), self._repos.blobs)
        return [journal.result(entry) for entry in journal if entry.is_listed]

    def artifacts_read(self, run_id: str, **equal: str) -> list[dict[str, Any]]:
        """The journal's note of each read of an artifact, those that a query named among them."""
        reads = (read for entry in self._runs.entries(run_id, **equal) for read in entry.note("reads", ()))
        return [read for read in reads if "artifact" in read]

    def artifact(self, run_id: str, identifier: str) -> Artifact:
        """What a run stored under this name, whether or not it was published."""
        if not self._runs.count(id=run_id):
            raise NotFoundError(f'No run "{run_id}".')
        made = {row.identifier: row for row in self._repos.artifacts.made_by(run_id)}
        if identifier not in made:
            raise NotFoundError(f'The run {run_id} has no artifact "{identifier}".{suggest(identifier, made)}')
        return stored(made[identifier], self._repos.blobs)

    def mark_dead(self, row: RunRow) -> RunRow:
        """Corrects the record of a run that is known to have no holder. Call it in the transaction that read it."""
        if row.status != "running":
            return row
        # A server would resume an interrupted run, so a cancellation that its holder never saw is honoured here.
        ending: dict[str, Any] = {"status": "cancelled" if row.cancel_requested else "interrupted"}
        for entry in self._runs.entries(row.id, status="started"):
            message = f"The run's process died.{in_doubt_advice(entry.name)}"
            error = {"type": "Interrupted", "message": message, "line": entry.line, "step": entry.step}
            ending = {"status": "in_doubt", "error": error}
        if ending["status"] == "cancelled":
            self._runs.reject_unmade(row.id)
        self._runs.update(row.id, **ending)
        return replace(row, **ending)

    def _noticed(self, row: RunRow) -> RunRow:
        locks = self._repos.store.locks
        if row.status != "running" or locks.is_held(row.id):
            return row
        # On a full disk the run must still be readable. It is marked by the first look after there is room.
        with suppress(StorageError), self._repos.transaction():
            # A holder takes the lock before it writes "running", and writes its ending before it lets go.
            row = self._runs.get(row.id)
            row = row if locks.is_held(row.id) else self.mark_dead(row)
        return row

    def _records(self, rows: list[RunRow], entries: Callable[[str], list[Entry]]) -> list[Run]:
        blobs = self._repos.blobs
        made: dict[str | None, dict[str, Artifact]] = defaultdict(dict)
        for artifact in self._repos.artifacts.made_by(*(row.id for row in rows)):
            made[artifact.run_id][artifact.identifier] = stored(artifact, blobs)
        runs = [record_of(row, partial(entries, row.id), made[row.id], blobs) for row in rows]
        return [
            self._with_done(run, row) if run.status == "needs_approval" else run
            for run, row in zip(runs, rows, strict=True)
        ]

    def _with_done(self, run: Run, row: RunRow) -> Run:
        made = self._runs.actions_made(reversed(self._runs.find(intent=row.intent, with_output=False)))
        plans = {maker.id: Plan(maker.source) for maker, _ in made}
        blobs = self._repos.blobs

        def done() -> list[Call]:
            return [call_of(maker.id, plans[maker.id], entry, blobs) for maker, entry in made]

        return replace(run, _approvers=self._approvers, _load_done=done)


@dataclass(frozen=True)
class _FirstRows:
    blobs: Blobs
    rows: int

    def table(self, name: str) -> Table:
        return self.blobs.table(name, rows=self.rows)

    def content(self, name: str) -> bytes:
        return self.blobs.content(name)


def record_of(row: RunRow, entries: Callable[[], list[Entry]], made: dict[str, Artifact], blobs: BlobReader) -> Run:
    config = RunConfig(**row.terms)
    plan = Plan(row.source, name=config.plan_name, version=config.plan_version)
    details = row.details or {}
    fetched = details.get("fetched", {}) if row.status == "needs_approval" else {}
    error = None
    if fault := row.error:
        where = (fault.get("line"), step_title(plan, fault.get("step")))
        error = PlanError(fault["type"], fault["message"], *where, fault.get("traceback", ""))
    return Run(
        id=row.id,
        status=cast(RunStatus, row.status),
        plan=plan,
        params=decode(row.params),
        output=row.output,
        error=error,
        artifacts=made,
        warnings=row.warnings,
        usage=Usage(**row.usage),
        seed=config.seed,
        now=datetime.fromisoformat(config.now).astimezone(ZoneInfo(config.timezone)),
        thread=row.thread,
        isolation=row.isolation,
        created=datetime.fromisoformat(row.created),
        seconds=row.seconds,
        decisions=[_decision(each) for each in row.decisions],
        requester=row.owner,
        amends=config.amends,
        alerts=details.get("alerts", []),
        changes=details.get("changes", []),
        fetched={name: datetime.fromisoformat(at) for name, at in fetched.items()},
        _model=config.model,
        _answer_id=row.answer_id,
        _is_probe=config.probe,
        _load_calls=lambda: [call_of(row.id, plan, entry, blobs) for entry in entries() if entry.is_listed],
        _load_pending=lambda: [call_of(row.id, plan, entry, blobs) for entry in entries() if entry.status == "pending"],
        _load_doubts=lambda: doubts_of(entries()),
        _count_calls=lambda: sum(entry.is_listed for entry in entries()),
    )


def _decision(stored: dict[str, Any]) -> Decision:
    verdict, calls, by, reason, at = (stored[name] for name in ("verdict", "calls", "by", "reason", "at"))
    further, role = stored.get("further", 0), stored.get("role")
    return Decision(verdict, calls, by, reason, datetime.fromisoformat(at), further, role)


def _shown(table: Table) -> Any:
    try:
        return table.shaped("rows").open()
    except UsageError:  # A cell that Python can't hold, such as a date past the year 9999.
        return repr(table)


def call_of(run_id: str, plan: Plan, entry: Entry, blobs: BlobReader) -> Call:
    usage, learning = entry.note("usage"), entry.note("learning")
    return Call(
        id=call_id(run_id, entry.slot),
        name=entry.name,
        kind=entry.kind,
        arguments=unpack(entry.arguments, blobs, _shown),
        status=entry.status,
        step=step_title(plan, entry.step),
        line=entry.line,
        cached=entry.cached,
        seconds=entry.seconds,
        usage=Usage(**usage) if usage else _NO_USAGE,
        error=entry.note("error"),
        corrected=entry.note("corrected", []),
        doubts=list(dict.fromkeys(map(detail, doubts_of([entry])))),
        learning=learning_of(learning) if learning else None,
    )
