"""Keeps a restored workspace from repeating what its original did after the backup was made.

Nobody here knows what that was. So work that began before the copy makes no action unasked: each is in doubt first,
and is made only once a person has said that it did not happen.
"""

from planloom.engine.execution.journal import call_id
from planloom.errors import InDoubt
from planloom.storage import Repositories
from planloom.storage.runs import Entry, RunRow


def require_not_made_by_original(repos: Repositories, row: RunRow, action: Entry) -> None:
    """Call it once the action's intent is on disk, so that the run can be resolved."""
    if (copied := repos.runs.copied_since_start(row)) is None:
        return
    call = call_id(row.id, action.slot)
    if not any(
        each["verdict"] == "did_not_happen" and each["at"] > copied and call in each["calls"] for each in row.decisions
    ):
        raise InDoubt(
            f"This workspace is a restored copy, so {action.name} was not called here: the original may have gone on "
            "with this work after the backup was made."
        )
