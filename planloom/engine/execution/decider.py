"""Who decides on a run, and which of its pending actions are theirs to approve."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from planloom.engine.caller import DEFAULT_OWNER
from planloom.engine.execution.journal import call_id
from planloom.engine.execution.rules import Rules, who_must_approve
from planloom.engine.session import Session
from planloom.errors import ConflictError, ForbiddenError, UsageError
from planloom.storage.runs import Entry, RunRow


@dataclass(frozen=True)
class Decider:
    """`label` is the name that they gave, or their key's. `is_audited` holds in a workspace with roles or approvals."""

    owner: str
    role: str | None
    label: str | None
    is_audited: bool

    @classmethod
    def of(cls, session: Session, by: str | None) -> Self:
        if not isinstance(by, str | None):
            raise UsageError("by and reason are text.")
        settings = session.settings
        return cls(session.caller.owner, session.caller.role, by, bool(settings.roles or settings.approvals))

    def signature(self, row: RunRow) -> dict[str, Any]:
        """Their part of a decision's record. Where it is audited, a user can't sign with another's name."""
        by = self.owner if self.is_audited and self.owner != DEFAULT_OWNER else self.label
        return {"by": by, "owner": self.owner, "label": self.label, "role": self.second_role(row)}

    def second_role(self, row: RunRow) -> str | None:
        """Nobody is the second person for a run of their own."""
        return None if self.owner == row.owner else self.role

    def share(self, rules: Rules, row: RunRow, pending: Sequence[Entry]) -> list[Entry]:
        """An action that names a role is for a second person in it. Any other is the requester's, unless denied."""
        approvers, denied = rules.approvers, rules.having("deny")
        if self.owner == row.owner:
            return [entry for entry in pending if entry.name not in approvers and entry.name not in denied]
        return [entry for entry in pending if self.role and approvers.get(entry.name) == self.role]

    def reviewed(
        self, rules: Rules, row: RunRow, pending: Sequence[Entry], calls: Collection[str] | None, verb: str = "approved"
    ) -> list[Entry]:
        """Their share, once it is certain that they may decide, and that `calls` is that share or all that waits."""
        theirs = self.share(rules, row, pending)
        if not theirs and self.owner != row.owner:
            raise ConflictError(f'Nothing in {row.id} waits for the role "{self.role}" any more.')
        if pending and not theirs and verb == "approved":
            _refuse_requester(rules, row, {entry.name for entry in pending})
        accepted = ({call_id(row.id, entry.slot) for entry in entries} for entries in (theirs or pending, pending))
        if calls is not None and set(map(str, calls)) not in accepted:
            raise ConflictError(
                f"The calls that were reviewed are not those that {row.id} has pending, so nothing was {verb}. "
                "Pending calls are decided together: review all of them again."
            )
        return theirs


def _refuse_requester(rules: Rules, row: RunRow, actions: set[str]) -> None:
    if notice := who_must_approve({name: role for name, role in rules.approvers.items() if name in actions}):
        raise ForbiddenError(f"You can't approve {row.id}: {notice}")
    raise ForbiddenError(f"The setting approvals now denies {', '.join(sorted(actions))}. Reject {row.id}.")
