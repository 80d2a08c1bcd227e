"""Other owners' runs that wait for this caller's role: finding them, seeing what the decision needs, and deciding.

It is the only way to another owner's run. Whatever it gives back is made by `_shown`, from a list of what may be seen.
"""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from planloom.engine.execution import decisions
from planloom.engine.execution.decider import Decider
from planloom.engine.execution.functions import FUNCTIONS
from planloom.engine.execution.history import RunHistory, call_of
from planloom.engine.execution.rules import Rules
from planloom.engine.planning import loop
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Call, Run
from planloom.engine.session import Session
from planloom.errors import ConflictError, NotFoundError, PlanloomError
from planloom.models import Usage
from planloom.storage import Repositories
from planloom.storage.decisions import DecisionTable, RunHead
from planloom.storage.runs import Entry, RunRow

log = logging.getLogger("planloom")


class Inbox:
    def __init__(self, session: Session) -> None:
        self._session, self._store, self._role = session, session.services.store, session.caller.role
        self._table = DecisionTable(self._store.database)
        self._actions = Rules(session.settings.approvals).having(self._role)

    def find(
        self, thread: str | None, status: str | None, limit: int | None, offset: int = 0, *, with_output: bool = True
    ) -> list[Run]:
        """As `RunHistory.find`, with the runs that wait for the caller among their own that wait."""
        history = RunHistory.of(self._session)
        if not (theirs := self._waiting(thread, status)):
            return history.find(thread, status, limit, offset, with_output=with_output)
        end = None if limit is None else offset + limit
        found: list[Run | RunHead] = [*history.find(thread, status, end, with_output=with_output), *theirs]
        page = []
        for each in sorted(found, key=_start_of, reverse=True)[offset:end]:
            with suppress(NotFoundError):  # It has been decided or deleted since.
                page.append(each if isinstance(each, Run) else self.get(each.id))
        return page

    def count(self, thread: str | None, status: str | None) -> int:
        return self._session.repos.runs.count(thread=thread, status=status) + len(self._waiting(thread, status))

    def has(self, run_id: str) -> bool:
        """Whether it is another owner's run that waits for the caller's role, or on which that role has decided."""
        if self._role is None or not isinstance(run_id, str) or not run_id.isprintable():
            return False
        with self._session.repos.snapshot():
            if (owner := self._table.owner_of(run_id)) in (None, self._session.caller.owner):
                return False
            row = (repos := Repositories(self._store, str(owner))).runs.get(run_id)
            return any(each.get("role") == self._role for each in row.decisions) or bool(self._pending(repos, row))

    def repos_of(self, run_id: str) -> Repositories:
        """Those of the run's owner. For a run that the inbox lacks they are the caller's, which refuse another's."""
        owner = self._table.owner_of(run_id) if self.has(run_id) else None
        return self._session.repos if owner is None else Repositories(self._store, owner)

    def request(self, run_id: str) -> Run | None:
        """What the caller may see of another owner's run, if it waits for them now."""
        return run if self.has(run_id) and (run := self.outcome(run_id)).pending else None

    def get(self, run_id: str) -> Run:
        return self.request(run_id) or RunHistory.of(self._session).get(run_id)

    def outcome(self, run_id: str) -> Run:
        """What the caller may know of a run on which they have decided."""
        if (repos := self.repos_of(run_id)) is self._session.repos:
            return RunHistory.of(self._session).get(run_id)
        history = RunHistory(repos)
        history.row(run_id)
        with repos.snapshot():
            return self._shown(repos, repos.runs.get(run_id), history.with_journal(run_id, []))

    def approve(self, run_id: str, calls: Collection[str] | None, by: str | None, further: int) -> None:
        """The run goes on as its owner's. It reports no events, which would show its output and its other calls."""
        row, decider = self.repos_of(run_id).runs.get(run_id), Decider.of(self._session, by)
        if row.terms["access"].get("withheld"):
            decisions.approve_for_later(self._acting_for(row), run_id, calls, decider, further)
        else:
            decisions.approve(self._acting_for(row), run_id, calls, decider, further, None)

    def reject(self, run_id: str, calls: Collection[str] | None, reason: str | None, by: str | None) -> Run:
        """Of any run that the caller may reject. It needs no rights of the requester's, who may have none left."""
        rules, decider = Rules(self._session.settings.approvals), Decider.of(self._session, by)
        decisions.reject(self.repos_of(run_id), rules, run_id, calls, reason, decider)
        return self.outcome(run_id)

    def take_over(self, run_id: str) -> None:
        """Sees an approved run to its end or its next pause, whoever has to resume it."""
        row = RunHistory(self.repos_of(run_id)).row(run_id)
        if row.status in ("running", "interrupted") and not row.terms["access"].get("withheld"):
            decisions.take_over(self._acting_for(row), run_id, None)

    def finish_question(self, run_id: str) -> None:
        """Goes on with the question of another owner's run. If that fails, the decision stands and its owner can."""
        if not self.has(run_id) or not self._session.services.models.configured:
            return
        try:
            row = self.repos_of(run_id).runs.get(run_id)
            if row.answer_id and row.status != "interrupted" and self._can_plan_for(row):
                with suppress(ConflictError):  # Its owner is quicker.
                    loop.continue_after_decision(self._acting_for(row), row.answer_id)
        except PlanloomError as error:
            log.warning("The question of %s waits for its owner, after a %s.", run_id, type(error).__name__)

    def _can_plan_for(self, row: RunRow) -> bool:
        """A rejection may come from an Engine that was not given the run's tools."""
        tools = (name for name, kind in row.terms["functions"].items() if kind in ("tool", "action"))
        has_tools = all(name in FUNCTIONS or name in self._session.services.tools for name in tools)
        return has_tools and not row.terms["access"].get("withheld")

    def _acting_for(self, row: RunRow) -> Session:
        return self._session.acting_for(row.owner, row.terms["access"])

    def _waiting(self, thread: str | None, status: str | None) -> list[RunHead]:
        if status != "needs_approval" or thread is not None or not self._actions:
            return []
        return self._table.waiting(self._actions, but_owner=self._session.caller.owner)

    def _pending(self, repos: Repositories, row: RunRow) -> list[Entry]:
        waiting = repos.runs.entries(row.id, status="pending") if row.status == "needs_approval" else []
        return [entry for entry in waiting if entry.name in self._actions]

    def _shown(self, repos: Repositories, row: RunRow, run: Run) -> Run:
        """`calls` holds the actions that are for the caller's role, so that they learn whether each was made."""
        actions = repos.runs.entries(row.id, kind="action")
        entries = [each for each in actions if each.is_listed and each.name in self._actions]
        pending = self._pending(repos, row)

        def calls_of(chosen: list[Entry]) -> list[Call]:
            return [_without_outcome(call_of(row.id, run.plan, entry, repos.blobs)) for entry in chosen]

        return Run(
            **{name: getattr(run, name) for name in ("id", "status", "requester", "created", "now", "decisions")},
            plan=Plan(f"{_purpose(repos, row, run)!r}\n"),
            params={},
            output="",
            error=None,
            artifacts={},
            warnings=_warnings(row) if pending else _what_is_left(row),
            usage=Usage(),
            seed=0,
            thread=None,
            isolation=run.isolation,
            seconds=0.0,
            fetched=run.fetched if pending else {},
            _answer_id=None,
            _is_probe=False,
            _approvers=dict.fromkeys(self._actions, str(self._role)),
            _load_calls=lambda: calls_of(entries),
            _load_pending=lambda: calls_of(pending),
            _load_done=lambda: list(map(_without_outcome, run.done if pending else [])),
            _load_doubts=list,
            _count_calls=lambda: len(entries),
        )


def _start_of(run: Run | RunHead) -> datetime:
    return run.created if isinstance(run, Run) else datetime.fromisoformat(run.created)


def _without_outcome(call: Call) -> Call:
    return replace(call, error=None, doubts=[])


def _purpose(repos: Repositories, row: RunRow, run: Run) -> str:
    parts = [run.plan.goal]
    with suppress(NotFoundError):
        parts += [f"The question was: {repos.answers.get(row.answer_id).question}"] if row.answer_id else []
    return "\n\n".join(filter(None, parts))


def _warnings(row: RunRow) -> list[str]:
    """Those about its actions. Any other may quote rows, or what a tool said, so it is only counted."""
    shown = list((row.details or {}).get("action_warnings", ()))
    if count := len(set(row.warnings) - set(shown)):
        more = "1 warning" if count == 1 else f"{count:,} warnings"
        shown.append(f"The run has {more} about its data or its other calls, which only the requester can read.")
    return shown


def _what_is_left(row: RunRow) -> list[str]:
    if row.status == "interrupted":
        return ["The decision is recorded. The run goes on when its requester resumes it."]
    return []
