"""An intent is a run or a question, with all of its resumes, repairs and amendments.

Its runs share one seed, one clock and one record of completed actions. At most one of them is unfinished at a time, so
no two can make the same action, or wait for approval of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from planloom.artifacts.staging import Replaced
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.journal import call_id
from planloom.errors import ConflictError
from planloom.storage import Repositories
from planloom.storage.database import timestamp
from planloom.storage.packing import pack, unpack
from planloom.storage.runs import Entry, RunRow, Slot

_WAITING = ("needs_approval", "interrupted")
# What a journal says of who gave each answer of a primitive.
_ANSWER_NOTES = ("corrected", "learning", "learned")
_NEXT_MOVE = {
    "running": "is still running. Wait for it, or cancel it",
    "in_doubt": "has an action in doubt. Settle that with `resolve` first",
    "needs_approval": "waits for approval. Approve or reject that run",
    "interrupted": "was interrupted. Resume or cancel that run",
}


@dataclass(frozen=True)
class Intent:
    """One owner's. To be sure of what it finds, call it in the transaction that acts on that."""

    repos: Repositories
    id: str

    def runs(self, *, but: str = "") -> list[RunRow]:
        """The newest first, without their output."""
        return [row for row in self.repos.runs.find(intent=self.id, with_output=False) if row.id != but]

    def require_turn(self, run_id: str) -> None:
        """Refuses to let one of its runs go on while another is unfinished."""
        _require_none(self._unfinished(run_id))

    def waiting(self) -> list[RunRow]:
        """The runs that a new one would withdraw. It raises ConflictError if one is running or in doubt."""
        unfinished = self._unfinished("")
        _require_none(row for row in unfinished if row.status not in _WAITING)
        return unfinished

    def withdraw(self, successor: str) -> None:
        """Cancels the run that waits, in favour of a new run or answer."""
        for row in self.waiting():
            calls = [call_id(row.id, entry.slot) for entry in self.repos.runs.reject_unmade(row.id)]
            reason = f"It was replaced by {successor}."
            decision = {"verdict": "withdrawn", "calls": calls, "by": None, "reason": reason, "at": timestamp()}
            self.repos.runs.update(row.id, status="cancelled", decisions=[*row.decisions, decision])

    def model_answers(self, row: RunRow) -> list[Entry]:
        """The primitives' results in its other runs, as entries for a new run's journal."""
        blobs, corrected = self.repos.blobs, self.repos.corrections.last_made()
        answers: dict[Slot, Entry] = {}
        for other in self.runs(but=row.id):
            if other.terms["model"] != row.terms["model"] or other.created < corrected:
                continue
            for entry in self.repos.runs.entries(other.id, kind="primitive"):
                # A warning may be of rows that failed, which are tried again.
                if entry.result and not entry.note("warnings") and entry.slot not in answers:
                    arguments, result = (
                        pack(unpack(data, blobs), blobs, row.id) for data in (entry.arguments, entry.result)
                    )
                    notes = {name: note for name in _ANSWER_NOTES if (note := entry.note(name))} or None
                    reused = entry._replace(status="prepared", arguments=arguments, result=result)
                    answers[entry.slot] = reused._replace(cached=True, seconds=0.0, notes=notes)
        return list(answers.values())

    def replaced_versions(self, amended: str, thread: str) -> dict[str, Replaced]:
        """The current artifacts that this run, or an amendment of it, made from their own earlier versions."""
        amends = {row.id: row.terms.get("amends") for row in self.runs()}

        def original(run_id: str) -> str:
            while earlier := amends.get(run_id):
                run_id = earlier
            return run_id

        replaced = {}
        for made in self.repos.artifacts.made_by(*(each for each in amends if original(each) == original(amended))):
            current = self.repos.artifacts.find(thread=thread, identifier=made.identifier, limit=1)
            if made.run_id and [row.id for row in current] == [made.id]:
                for read in (
                    each for entry in self.repos.runs.entries(made.run_id) for each in entry.note("reads", ())
                ):
                    if read.get("absent") == made.identifier or (
                        read.get("pinned") and read["artifact"] == made.identifier
                    ):
                        replaced[made.identifier] = Replaced(current=made.id, before=read.get("id"))
        return replaced

    def _unfinished(self, but: str) -> list[RunRow]:
        history, locks = RunHistory(self.repos), self.repos.store.locks
        rows = (
            row if row.status != "running" or locks.is_held(row.id) else history.mark_dead(row)
            for row in self.runs(but=but)
        )
        return [row for row in rows if row.status in _NEXT_MOVE]


def _require_none(unfinished: Iterable[RunRow]) -> None:
    for row in unfinished:
        raise ConflictError(f"Only one run of the same work goes on at a time, and {row.id} {_NEXT_MOVE[row.status]}.")
