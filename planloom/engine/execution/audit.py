"""Who asked and who decided, for all owners.

A run holds its own decisions. In a workspace with roles or approvals each is also logged as it is made, in the words of
the export, and nothing deletes that log.
"""

from pathlib import Path
from typing import Any

from planloom import cancellation
from planloom.engine.caller import DEFAULT_OWNER
from planloom.engine.execution.journal import Journal, call_id
from planloom.engine.plans.plan import Plan
from planloom.engine.session import Session
from planloom.errors import ForbiddenError, UsageError, redact
from planloom.paths import replacing
from planloom.storage import Repositories
from planloom.storage.decisions import DecisionTable
from planloom.storage.runs import RunRow
from planloom.text import shorten

_MOST_QUOTED = 100
_GOAL_CHARACTERS = 300
_COLUMNS = (
    *("run", "status", "requester", "requester_role", "asked_at", "goal"),
    *("verdict", "decided_by", "approver_role", "signed_as", "decided_at", "reason", "count", "further", "actions"),
)
_NUMBERS = ("count", "further")


def log_decision(repos: Repositories, row: RunRow) -> None:
    """Logs the run's last decision. Call it in the transaction that stores that."""
    record = _asked(row) | _decided(repos, row, row.decisions[-1])
    DecisionTable(repos.store.database).log(row.id, len(row.decisions) - 1, record)


def export_audit(session: Session, path: Path) -> Path:
    import pyarrow as pa

    from planloom.artifacts.export import WRITERS  # It loads pyarrow.

    if session.caller.owner != DEFAULT_OWNER or session.caller.role is not None:
        raise ForbiddenError("The audit covers every owner. Use the Engine itself, with no as_user or --owner.")
    if (write := WRITERS.get(path.suffix.lower())) is None:
        raise UsageError(f'The audit can\'t be written as "{path.name}". End the name with {", ".join(WRITERS)}.')
    with session.repos.snapshot():
        records = _records(session)
    records.sort(key=lambda record: (record["asked_at"], record["run"], record.get("decided_at", "")))
    columns = {
        name: pa.array([_writable(each.get(name)) for each in records], pa.int64() if name in _NUMBERS else pa.string())
        for name in _COLUMNS
    }
    with replacing(path) as file:
        write(pa.table(columns), file)
    return path


def _records(session: Session) -> list[dict[str, Any]]:
    """One for each decision, and one for each run that has had none."""
    table, records = DecisionTable(session.services.store.database), []
    logged = table.logged()
    for owner in table.requesters():
        repos = Repositories(session.services.store, owner)
        for row in repos.runs.find(with_output=False):
            cancellation.check()
            asked = _asked(row) | {"status": row.status}
            decided = [
                logged.pop((row.id, place), {}) or _decided(repos, row, decision)
                for place, decision in enumerate(row.decisions)
            ]
            records += [asked | each for each in decided or [{}]]
    return records + [record | {"status": "deleted"} for record in logged.values()]


def _asked(row: RunRow) -> dict[str, Any]:
    return {
        "run": row.id,
        "requester": row.owner,
        "requester_role": row.terms["access"].get("role"),
        "asked_at": row.created,
        "goal": shorten(Plan(row.source).goal.partition("\n")[0], _GOAL_CHARACTERS),
    }


def _decided(repos: Repositories, row: RunRow, decision: dict[str, Any]) -> dict[str, Any]:
    """A decision that names no owner is from a time when only a run's own could decide."""
    ids, journal = set(decision["calls"]), Journal(repos.runs.entries(row.id, kind="action"), repos.blobs)
    quoted = [entry for entry in journal if call_id(row.id, entry.slot) in ids][:_MOST_QUOTED]
    rest = [f"and {len(ids) - len(quoted):,} more"] * (len(ids) > len(quoted))
    return {
        "verdict": decision["verdict"],
        "decided_by": decision.get("owner", row.owner),
        "approver_role": decision.get("role"),
        "signed_as": decision.get("label", decision["by"]),
        "decided_at": decision["at"],
        "reason": decision["reason"],
        "count": len(ids),
        "further": decision.get("further", 0),
        "actions": redact("; ".join([*map(journal.written, quoted), *rest])),
    }


def _writable(cell: Any) -> Any:
    """A file can't hold a lone surrogate."""
    return cell.encode(errors="backslashreplace").decode() if isinstance(cell, str) else cell
