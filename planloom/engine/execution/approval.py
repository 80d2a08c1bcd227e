"""Which actions a run may make, which wait for a person, and which its intent has made already."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from planloom.engine.execution.gate import GateCall
from planloom.engine.execution.journal import Journal
from planloom.engine.settings import Actions
from planloom.storage.runs import Entry


class ApprovalPolicy:
    def __init__(
        self, mode: Actions, journal: Journal, earlier: Iterable[Entry], decisions: Sequence[dict[str, Any]]
    ) -> None:
        """`earlier` is the actions that the intent's other runs have made: those that this one repairs or amends."""
        self.mode, self._journal, self._decisions = mode, journal, decisions
        self.earlier = list(earlier)
        self._completed = {entry.slot: entry for entry in self.earlier if entry.status == "succeeded"}
        self._in_doubt = {entry.slot for entry in self.earlier if entry.may_have_happened}
        self._had_acted = any(entry.was_made for entry in journal)
        # By the number of the decision that allowed them.
        self._further_made = Counter(entry.note("allowed_by") for entry in journal if entry.notes)

    def inherited(self, attempt: GateCall) -> Entry | None:
        return self._completed.get(attempt.slot)

    def has_changed_course(self, has_left_its_record: bool) -> bool:
        """A new action may then be one that was made already, worded differently, and only a person can tell."""
        return bool(self.earlier) or (self._had_acted and has_left_its_record)

    def permit(self, attempt: GateCall, has_left_its_record: bool) -> dict[str, Any] | None:
        """The journal's notes for an action that may be made now, or None if a person must approve it first."""
        entry = self._journal.get(attempt.slot)
        if entry is not None and entry.status == "approved":
            return {name: note for name, note in (entry.notes or {}).items() if name == "allowed_by"}
        if self.mode == "allow" and not self.has_changed_course(has_left_its_record):
            return {}
        for number, decision in enumerate(self._decisions if attempt.slot not in self._in_doubt else ()):
            if attempt.call.name in decision.get("actions", ()) and self._further_made[number] < decision["further"]:
                self._further_made[number] += 1
                return {"allowed_by": number}
        return None
