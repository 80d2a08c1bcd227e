"""Which actions a run may make, which wait for a person, and which its question has made already."""

from collections.abc import Iterable

from planloom.engine.execution.gate import GateCall
from planloom.engine.execution.journal import Journal
from planloom.engine.settings import Actions
from planloom.storage.runs import Entry


class ApprovalPolicy:
    def __init__(self, mode: Actions, journal: Journal, earlier: Iterable[Entry]) -> None:
        """`earlier` is the actions of the other runs of the same question: those of the plans that this one repairs."""
        self.is_denied = mode == "deny"
        self._mode, self._journal = mode, journal
        made = [entry for entry in earlier if entry.status in ("succeeded", "failed", "started")]
        self._completed = {entry.slot: entry for entry in made if entry.status == "succeeded"}
        self._have_run = {entry.name for entry in made if not entry.note("refused")}

    def inherited(self, attempt: GateCall) -> Entry | None:
        return self._completed.get(attempt.slot)

    def needs_approval(self, attempt: GateCall) -> bool:
        """Whether a person must approve this call first.

        Even where actions are allowed, a repair can't be trusted with one that has run: new arguments may be
        the same intent, worded differently.
        """
        entry = self._journal.get(attempt.slot)
        if entry is not None and entry.status == "approved":
            return False
        return self._mode != "allow" or attempt.call.name in self._have_run
