"""A repository reaches only its owner's rows, even when it is given the ids of another's."""

import pytest

from planloom import FunctionModel, NotFoundError, action
from planloom.storage import Repositories

PLAN = '<plan>\nstore_text_artifact("t", "T", "text")\nsend()\n</plan>'


def test_another_owner_reads_and_changes_nothing(make_engine, places, store):
    @action
    def send() -> None: ...

    ada = make_engine(tools=[send], model=FunctionModel(lambda request: PLAN), router=False).as_user("ada")
    answer = ada.ask("Send it.")
    [run], before = answer.runs, answer.to_dict()
    own, other = Repositories(store, "ada"), Repositories(store, "bob")
    entries, made, row = own.runs.entries(run.id), own.artifacts.made_by(run.id), own.answers.get(answer.id)
    assert len(entries) == 2 and made

    for refused in (
        lambda: other.runs.get(run.id),
        lambda: other.runs.update(run.id, drop=entries, status="failed"),
        lambda: other.answers.get(answer.id),
        lambda: other.threads.get(answer.thread),
    ):
        with pytest.raises(NotFoundError):
            refused()
    found = [
        other.runs.entries(run.id),
        other.runs.page_of_entries(run.id, 0, 9),
        other.runs.entries_with_key(run.id, entries[0].key),
        other.runs.count_entries(run.id),
        other.runs.reject_unmade(run.id),
        other.runs.statuses(answer.thread),
        other.answers.latest(answer.thread),
        other.artifacts.made_by(run.id),
        other.artifacts.remove(made),
    ]
    assert not any(found)
    other.answers.cancel(answer.id)
    other.answers.save(row, "answered", {})
    other.runs.delete(run.id)
    other.threads.delete(answer.thread)
    assert ada.threads.get(answer.thread).answers[0].to_dict() == before


def test_calls_in_one_transaction_commit_together_or_not_at_all(store):
    repos = Repositories(store, "ada")
    with pytest.raises(ZeroDivisionError), repos.transaction():
        repos.notes.add("first")
        repos.plans.save("plan", "print(1)", {})
        assert len(repos.notes.all()) == 1
        raise ZeroDivisionError
    assert (repos.notes.all(), repos.plans.current()) == ([], [])
    assert repos.plans.save("plan", "print(2)", {}).version == 1
