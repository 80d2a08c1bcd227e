"""What a run did that outlasts it, and how far it came. Only the journal's actions, stores and last call are read."""

from dataclasses import dataclass

from planloom.engine.execution.history import call_of
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Call
from planloom.storage import Repositories

_UNMADE = ("pending", "approved", "rejected")


@dataclass(frozen=True)
class Effects:
    """`actions` are some of the `action_count` that this run began, without those that it inherited.

    `step` is the index of the step in which it stopped, where that is known. `deleted` are the artifacts that it stored
    and that are gone.
    """

    actions: list[Call]
    action_count: int
    step: int | None
    deleted: list[str]


def effects_of(repos: Repositories, run_id: str, offset: int, limit: int) -> Effects:
    with repos.snapshot():
        row, actions = repos.runs.get(run_id), repos.runs.entries(run_id, kind="action")
        stores = repos.runs.entries(run_id, kind="artifact") if row.status == "succeeded" else []
        kept = {artifact.identifier for artifact in repos.artifacts.made_by(run_id)}
        if row.error or row.status == "succeeded":
            step = (row.error or {}).get("step")
        else:
            unmade = [entry for entry in actions if entry.status in _UNMADE]
            last = unmade or repos.runs.page_of_entries(run_id, max(repos.runs.count_entries(run_id) - 1, 0), 1)
            step = last[0].step if last else None
    begun = [entry for entry in actions if entry.was_made and not entry.cached]
    stored = dict.fromkeys(note["artifact"] for entry in stores if (note := entry.note("stored")))
    plan = Plan(row.source)
    shown = [call_of(run_id, plan, entry, repos.blobs) for entry in begun[offset : offset + limit]]
    return Effects(shown, len(begun), step, [identifier for identifier in stored if identifier not in kept])
