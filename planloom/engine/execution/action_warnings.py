"""What a person must be told of a run's actions: what was done before, what fell away, and what may have happened."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from planloom.engine.execution.journal import Journal
from planloom.errors import redact
from planloom.storage.runs import Entry
from planloom.text import age_in_words

_MOST_NAMED = 5
_FRESH_SECONDS = 60

NOT_REPEATABLE = (
    "What the run's earlier queries give has changed since it acted, perhaps by its own actions, so those are not "
    "repeated on approval. Check that the pending actions are still wanted."
)


def already_done(journal: Journal, earlier: Sequence[Entry]) -> list[str]:
    """For the pause of a run that has changed course."""
    done = list(
        {entry.slot: entry for entry in [*earlier, *journal] if entry.was_made and entry.status == "succeeded"}.values()
    )
    if not done:
        return []
    count = "1 action was" if len(done) == 1 else f"{len(done):,} actions were"
    return [f"{count} already done, so check that none of those that wait repeats it: {_listed(journal, done)}."]


def unknown_outcomes(journal: Journal, earlier: Sequence[Entry]) -> list[str]:
    unknown = {entry.slot: entry for entry in earlier if entry.may_have_happened}
    return [
        f"An earlier plan's call of {name} had no answer, so it may have happened: {listed}."
        for name, listed in _by_action(journal, unknown.values())
    ]


def denied_ahead(action: str) -> str:
    return f"The plan then calls {action}, which the setting approvals denies, so the run will fail there."


def said_not_to_have_happened(decisions: Iterable[Mapping[str, Any]]) -> list[str]:
    """For a second person, who has only the requester's word for it."""
    warning = (
        "An earlier action was begun, and its outcome is unknown. The requester says that it did not happen: check "
        "that before you approve, or it may happen twice."
    )
    return [warning] * any(each["verdict"] == "did_not_happen" for each in decisions)


def passed_by(journal: Journal) -> list[str]:
    """The actions that were made, and those that were approved, on a way that the plan has since left."""
    made = _by_action(journal, (entry for entry in journal if entry.was_made and entry.position < 0))
    unmade = _by_action(journal, (entry for entry in journal if entry.status == "withdrawn"))
    return [
        *(
            f"{name} was made before the run was resumed, and the plan then took another way: {calls}."
            for name, calls in made
        ),
        *(
            f"{name} was approved, but the plan did not reach it, so it was not made: {calls}."
            for name, calls in unmade
        ),
    ]


def old_results(fetched: Mapping[str, str]) -> list[str]:
    """For an approval. `fetched` says when each tool was first called."""
    ages = {name: (datetime.now(UTC) - datetime.fromisoformat(at)).total_seconds() for name, at in fetched.items()}
    old = [f"{name} from {age_in_words(age)} before" for name, age in ages.items() if age >= _FRESH_SECONDS]
    return [f"A tool is not called again on approval, so the actions rest on old results: {', '.join(old)}."] * bool(
        old
    )


def _by_action(journal: Journal, entries: Iterable[Entry]) -> list[tuple[str, str]]:
    named = defaultdict(list)
    for entry in entries:
        named[entry.name].append(entry)
    return [(name, _listed(journal, group)) for name, group in named.items()]


def _listed(journal: Journal, entries: Sequence[Entry]) -> str:
    rest = len(entries) - _MOST_NAMED
    return redact("; ".join(map(journal.written, entries[:_MOST_NAMED]))) + (f"; and {rest:,} more" if rest > 0 else "")
