"""Each side of a wait for approval: the list that a person decides on, and the reads that it rests on."""

from dataclasses import dataclass, field
from typing import Any, cast

from planloom.engine.execution import action_warnings
from planloom.engine.execution.approval import ApprovalPolicy
from planloom.engine.execution.context import RunContext
from planloom.engine.execution.gate import GateCall
from planloom.engine.execution.intent import Intent
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.refresh import Refresher
from planloom.engine.execution.rehearsal.prefetcher import Prefetcher
from planloom.engine.execution.rehearsal.preview import actions_ahead
from planloom.engine.options import stricter
from planloom.sandbox import Program
from planloom.storage.database import timestamp
from planloom.storage.packing import pack
from planloom.storage.runs import RunRow
from planloom.tools import Bound


@dataclass
class Pauses:
    """For one execution of a run. It leaves warnings and `details` for the run's record."""

    row: RunRow
    run_ctx: RunContext
    program: Program
    journal: Journal
    approvals: ApprovalPolicy
    prefetcher: Prefetcher
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.details: dict[str, Any] = dict(self.row.details or {})
        self._refresher = Refresher(self.run_ctx, self.program, self.journal, self._actions_ahead)
        self._started = timestamp()
        self._fetched = dict.fromkeys(self._tools_called(), self.row.created) | self.details.get("fetched", {})

    def refresh(self) -> bool:
        """Before a run goes on, repeats the queries that may be stale. Gives whether any result was replaced."""
        if is_replaced := self._refresher.apply_present_rights():
            self._ask_again()
        return self._after_approval() or is_replaced

    def _ask_again(self) -> None:
        """A person approved what followed from other results."""
        if any(entry.status == "approved" for entry in self.journal):
            self.approvals.mode = stricter(self.approvals.mode, "ask")

    def _after_approval(self) -> bool:
        """Brings the queries up to date, if approved actions are still to be made. Gives whether any had changed."""
        was_approved = bool(self.row.decisions) and self.row.decisions[-1]["verdict"] == "approved"
        if not (was_approved and any(entry.status == "approved" for entry in self.journal)):
            return False
        if old := action_warnings.old_results(self._fetched):
            self.details["age_warnings"] = old
        if not self._refresher.refresh(can_repeat_all=self.details.get("repeatable_after") == self._actions_made()):
            return False
        self._ask_again()
        return True

    def pause(self, has_changed_course: bool) -> None:
        """Lists what waits. An approval lapses for any action that is no longer ahead."""
        journal, approvals, waiting = self.journal, self.approvals, set()
        approved = {entry.slot: entry for entry in journal if entry.status == "approved"}
        for attempt in self._actions_ahead(journal):
            if approvals.denies(name := attempt.call.name):
                self.warnings.append(action_warnings.denied_ahead(name))
                break
            entry = approved.pop(attempt.slot, None)
            if not (entry and approvals.is_approved(entry)) and approvals.needs_approval(name, has_changed_course):
                arguments = cast(Bound, attempt.bound).arguments
                journal.put(attempt.entry("pending", pack(arguments, self.run_ctx.session.repos.blobs, self.row.id)))
                waiting.add(name)
        if waiting & approvals.approvers.keys():
            self.warnings += action_warnings.said_not_to_have_happened(self._intents_decisions())
        for entry in approved.values():
            journal.put(entry._replace(status="withdrawn"))
        if has_changed_course:
            self.warnings += action_warnings.already_done(journal, self.approvals.earlier)
        self.details["fetched"] = {name: self._fetched.get(name, self._started) for name in self._tools_called()}
        if self._refresher.can_repeat_all():
            self.details["repeatable_after"] = self._actions_made()
        else:
            self.details.pop("repeatable_after", None)
            self.warnings.append(action_warnings.NOT_REPEATABLE)

    def about_actions(self, *, is_paused: bool) -> list[str]:
        """The run's warnings about its actions. A pause keeps them apart too, since a second person sees no others."""
        warnings = [
            *self.warnings,
            *action_warnings.unknown_outcomes(self.journal, self.approvals.earlier),
            *action_warnings.passed_by(self.journal),
            *self.details.get("age_warnings", ()),
        ]
        self.details.pop("action_warnings", None)
        if is_paused and warnings:
            self.details["action_warnings"] = warnings
        return warnings

    def _intents_decisions(self) -> list[dict[str, Any]]:
        return [each for row in Intent(self.run_ctx.session.repos, self.row.intent).runs() for each in row.decisions]

    def _actions_ahead(self, journal: Journal) -> list[GateCall]:
        return actions_ahead(self.run_ctx, self.program, journal, self.approvals, self.prefetcher)

    def _actions_made(self) -> int:
        return sum(entry.was_made for entry in self.journal)

    def _tools_called(self) -> list[str]:
        return [*dict.fromkeys(entry.name for entry in self.journal if entry.kind == "tool" and entry.has_result)]
