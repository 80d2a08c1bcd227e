"""Which actions a run may make, which wait for a person, and which its intent has made already."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from planloom.engine.execution.gate import GateCall
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.rules import Rules
from planloom.engine.settings import Actions
from planloom.storage.runs import Entry


class ApprovalPolicy:
    def __init__(
        self,
        mode: Actions,
        rules: Rules,
        journal: Journal,
        earlier: Iterable[Entry],
        decisions: Sequence[dict[str, Any]],
    ) -> None:
        """`earlier` is the actions that the intent's other runs have made: those that this one repairs or amends."""
        self.mode, self._rules, self._journal, self._decisions = mode, rules, journal, decisions
        self.approvers, self.earlier = rules.approvers, list(earlier)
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

    def denies(self, action: str) -> bool:
        return self._rules.of(action, self.mode) == "deny"

    def needs_approval(self, action: str, has_changed_course: bool) -> bool:
        return has_changed_course or self._rules.of(action, self.mode) != "allow"

    def is_approved(self, entry: Entry) -> bool:
        """An action that names a role counts only an approval in that role, whatever its rule was at the time."""
        return entry.status == "approved" and self.approvers.get(entry.name) in (None, entry.note("approved_as"))

    def permit(self, attempt: GateCall, has_left_its_record: bool) -> dict[str, Any] | None:
        """The journal's notes for an action that may be made now, or None if a person must approve it first.

        The notes leave `approved_as` out, so that a second person's approval serves for one attempt only.
        """
        entry, action = self._journal.get(attempt.slot), attempt.call.name
        if entry is not None and self.is_approved(entry):
            return {name: note for name, note in (entry.notes or {}).items() if name == "allowed_by"}
        if not self.needs_approval(action, self.has_changed_course(has_left_its_record)):
            return {}
        for number, decision in enumerate(self._decisions if attempt.slot not in self._in_doubt else ()):
            is_left = action in decision.get("actions", ()) and self._further_made[number] < decision["further"]
            if is_left and self._still_allows(number, action):
                self._further_made[number] += 1
                return {"allowed_by": number}
        return None

    def _still_allows(self, number: int, action: str) -> bool:
        """A second person's allowance must not let the requester repeat a call by saying that it did not happen."""
        if (role := self.approvers.get(action)) is None:
            return True
        decision, *later = self._decisions[number:]
        return decision.get("role") == role and all(each["verdict"] != "did_not_happen" for each in later)
