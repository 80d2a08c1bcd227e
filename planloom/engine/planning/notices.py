"""What the engine itself says in an answer's text: why a question waits, or has failed."""

from collections import Counter

from planloom.engine.execution.rules import second_person_notice
from planloom.engine.planning.answers import CANCELLED
from planloom.engine.planning.progress import Attempt
from planloom.engine.records import Run
from planloom.values import to_json


def review_notice(attempt: Attempt, earlier: list[Run]) -> str:
    notice = f"The {saved_plan(attempt) if attempt.name else 'plan'} is ready for review. Nothing in it has run."
    if not earlier or not (earlier[-1].error or _actions_made(earlier)):
        return notice
    failure = f"The last plan failed with {str(earlier[-1].error).rstrip('.')}." if earlier[-1].error else ""
    return " ".join(filter(None, [failure, _actions_made(earlier), "A new plan is ready for review, and has not run."]))


def amendment_failure(run: Run | None) -> str:
    if run is None:
        return "The amended plan's run has been deleted."
    ending = f"failed with {str(run.error).rstrip('.')}." if run.error else f"was {run.status}."
    return f"The amended plan {ending} {_actions_made([run])}".strip()


def _actions_made(runs: list[Run]) -> str:
    calls = (call for run in runs for call in run.calls if call.kind == "action" and call.status == "succeeded")
    made = Counter(call.name for call in calls if not call.cached)
    counts = ", ".join(f"{name} {'once' if count == 1 else f'{count:,} times'}" for name, count in made.items())
    return f"These actions were made: {counts}." if made else ""


def saved_plan(attempt: Attempt) -> str:
    values = "".join(f", {name} = {to_json(value)}" for name, value in attempt.values.items())
    return f'saved plan "{attempt.name}" (version {attempt.version}{values})'


def stop_for(run: Run) -> tuple[str, str] | None:
    """The question's status and text, where a run's state is not for the planner to deal with."""
    match run.status:
        case "needs_approval":
            count = len(run.pending)
            waiting = "1 action waits" if count == 1 else f"{count:,} actions wait"
            theirs = f"Approve or reject {run.id}, then continue the answer."
            if all(call.approver for call in run.pending):
                theirs = "The question goes on once they have decided."
            words = [f"{waiting} for approval.", second_person_notice(run.pending), theirs]
            return "needs_approval", " ".join(filter(None, words))
        case "in_doubt":
            return "needs_approval", (
                f"An action of {run.id} may or may not have happened. Resolve the run, then continue the answer."
            )
        case "running":
            return "needs_approval", f"{run.id} is still running elsewhere. Continue the answer when it has ended."
        case "cancelled":
            return "failed", CANCELLED
    return None
