"""What an approval covers, and what it rests on."""

import itertools
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from planloom import ConflictError, FunctionModel, Source, UsageError, action, tool
from tests.support.files import sqlite_file

UNPAID = 'run_sql("SELECT id FROM invoices WHERE NOT paid ORDER BY id", source="books")'
CHARGE = f'for row in {UNPAID}:\n    print(row["id"])\n    charge(row["id"])\n'
# Each action depends on the last one's result, so each waits by itself.
ONE_BY_ONE = f'for row in {UNPAID}:\n    if not charge(row["id"])["ok"]:\n        break\n    print(row["id"])\n'


class Books:
    def __init__(self, folder):
        rows = "CREATE TABLE invoices (id, paid); INSERT INTO invoices VALUES (1, 0), (2, 0), (3, 0)"
        self.path, self.charged, self.lookups = sqlite_file(folder / "books.sqlite", rows), [], 0

    def change(self, sql):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            connection.executescript(sql)

    @action
    def charge(self, id: int) -> dict:
        self.charged.append(id)
        self.change(f"UPDATE invoices SET paid = 1 WHERE id = {id}")
        return {"ok": True}

    @action
    def thank(self, receipt: dict) -> None:
        self.charged.append("thanks")

    @tool
    def rate(self) -> int:
        self.lookups += 1
        return self.lookups


@pytest.fixture
def books(tmp_path):
    return Books(tmp_path)


@pytest.fixture
def billing(make_engine, books):
    sources = {"books": Source(books.path, writable=True)}
    return make_engine(sources=sources, tools=[books.charge, books.thank, books.rate])


def pending(run):
    return [call.arguments["id"] for call in run.pending]


def test_only_what_is_approved_and_still_wanted_is_made(billing, books, tmp_path):
    run = billing.run(CHARGE)
    books.change("UPDATE invoices SET paid = 1 WHERE id = 2; INSERT INTO invoices VALUES (4, 0)")
    run = billing.approve(run.id)
    assert (books.charged, pending(run), run.output) == ([1, 3], [4], "1\n3\n4\n")
    assert [call.arguments["id"] for call in run.done] == [1, 3]
    billing.replay(run.id)
    run = billing.approve(run.id)
    assert (run.status, books.charged) == ("succeeded", [1, 3, 4])
    assert run.warnings == ["charge was approved, but the plan did not reach it, so it was not made: charge(id=2)."]
    assert [call.name for call in run.calls] == ["run_sql", "charge", "charge", "charge"]
    billing.replay(billing.runs.export(run.id, tmp_path / "run.zip"))


def test_something_new_ahead_of_the_approved_actions_waits_alone(billing, books):
    run = billing.run(CHARGE)
    books.change("INSERT INTO invoices VALUES (0, 0)")
    run = billing.approve(run.id)
    assert (books.charged, pending(run), run.warnings) == ([], [0], [])
    billing.replay(run.id)
    assert (billing.approve(run.id).status, books.charged) == ("succeeded", [0, 1, 2, 3])


def test_a_query_is_not_taken_for_stale_because_of_the_runs_own_actions(billing, books):
    run = billing.run(ONE_BY_ONE)
    for number in (1, 2, 3):
        assert pending(run) == [number]
        run = billing.approve(run.id)
    assert (run.status, run.output, run.warnings, books.charged) == ("succeeded", "1\n2\n3\n", [], [1, 2, 3])


def test_an_invoice_paid_during_a_later_wait_is_not_charged(billing, books):
    run = billing.approve(billing.run(ONE_BY_ONE).id)
    books.change("UPDATE invoices SET paid = 1 WHERE id = 2")
    run = billing.approve(run.id)
    assert (books.charged, pending(run)) == ([1], [3])
    assert any("charge(id=2)" in warning and "not made" in warning for warning in run.warnings)
    billing.replay(run.id)
    run = billing.approve(run.id)
    assert (run.status, books.charged) == ("succeeded", [1, 3])
    billing.replay(run.id)


def test_a_check_that_the_runs_own_action_settles_is_not_repeated(billing, books):
    plan = f"if len({UNPAID}) == 3:\n    thank(charge(1))"
    run = billing.approve(billing.run(plan).id)
    assert "are not repeated on approval" in run.warnings[0]
    run = billing.approve(run.id)
    assert (run.status, run.warnings, books.charged) == ("succeeded", [], [1, "thanks"])


def test_a_query_that_now_fails_makes_nothing_and_keeps_the_approval(billing, books):
    run = billing.run(CHARGE)
    books.change("ALTER TABLE invoices RENAME TO moved")
    run = billing.approve(run.id)
    assert (run.status, books.charged) == ("failed", [])
    assert "could not be repeated" in run.error.message
    books.change("ALTER TABLE moved RENAME TO invoices; UPDATE invoices SET paid = 1 WHERE id = 1")
    assert (billing.resume(run.id).status, books.charged) == ("succeeded", [2, 3])


def test_an_engine_without_the_source_cannot_approve(billing, books, make_engine):
    run = billing.run(CHARGE)
    with pytest.raises(UsageError, match='the source "books"'):
        make_engine(tools=[books.charge]).approve(run.id)
    assert billing.runs.get(run.id).status == "needs_approval"


def test_a_query_of_the_runs_own_artifact_and_of_chance_is_the_same_on_approval(billing, books):
    plan = (
        'store_table_artifact("ids", "Ids", [{"id": 1}, {"id": 2}, {"id": 3}])\n'
        'for row in run_sql("SELECT id, random() AS r, now() AS t FROM artifacts.ids ORDER BY r LIMIT 2"):\n'
        "    thank(row)"
    )
    run = billing.approve(billing.run(plan).id)
    assert (run.status, run.warnings, books.charged) == ("succeeded", [], ["thanks", "thanks"])


def test_a_servers_own_clock_does_not_make_an_approval_impossible(make_engine, postgres, books):
    engine = make_engine(sources={"pg": postgres.url(postgres.create())}, tools=[books.thank])
    run = engine.approve(engine.run('thank(run_sql("SELECT clock_timestamp() AS t", source="pg")[0])').id)
    assert (run.status, books.charged) == ("succeeded", ["thanks"])
    assert run.warnings == ["The query at line 1 gives another result each time, so its first one was kept."]


def test_a_tool_is_not_called_again_and_its_age_is_shown(billing, books):
    run = billing.run(f'rows = {UNPAID}\nfactor = rate()\nfor row in rows:\n    charge(row["id"] * factor)')
    assert datetime.now(UTC) - run.fetched["rate"] < timedelta(minutes=1)
    books.change("UPDATE invoices SET paid = 1 WHERE id = 3")
    with time_machine.travel(datetime.now(UTC) + timedelta(hours=3, minutes=1)):
        run = billing.approve(run.id)
    assert (books.lookups, books.charged) == (1, [1, 2])
    assert "rate from 3 hours before" in run.warnings[-1]
    billing.replay(run.id)


@pytest.mark.parametrize(("cache", "model_id"), [(False, "m"), (True, None)])
def test_the_texts_that_were_approved_are_sent(make_engine, mailbox, cache, model_id):
    count = itertools.count()
    model = FunctionModel(lambda request: f"wording {next(count)}", id=model_id)
    engine = make_engine(tools=mailbox.tools, model=model)
    run = engine.run('for i in range(5):\n    send(primitives_summarize("Write", f"customer {i}"))', cache=cache)
    shown = [call.arguments["to"] for call in run.pending]
    assert [call.name for call in run.calls] == ["primitives_summarize"] + ["send"] * 5
    engine.replay(run.id)
    run = engine.approve(run.id)
    assert (run.status, mailbox.sent, run.usage.model_calls, len(run.calls)) == ("succeeded", shown, 5, 10)
    engine.replay(run.id)


TWENTY = 'for i in range(20):\n    if not send(f"n{i}")["ok"]:\n        break\nmark(1)'


def test_further_calls_are_allowed_up_to_their_number_and_for_that_action_alone(mail, mailbox, tmp_path):
    run = mail.approve(mail.run(TWENTY).id, further=5, by="finance")
    assert (len(mailbox.sent), run.pending[0].arguments["to"]) == (6, "n6")
    run = mail.approve(run.id)
    assert len(mailbox.sent) == 7
    run = mail.approve(run.id, further=100)
    assert (len(mailbox.sent), [call.name for call in run.pending]) == (20, ["mark"])
    assert [(each.by, each.further) for each in run.decisions] == [("finance", 5), (None, 0), (None, 100)]
    assert mail.replay(mail.runs.export(run.id, tmp_path / "run.zip")).decisions == run.decisions
    assert mail.amend(run.id, plan='send("other")').status == "needs_approval"


@pytest.mark.parametrize("further", [-1, True, 1.5, "2"])
def test_further_is_a_count(mail, further):
    with pytest.raises(UsageError, match="further"):
        mail.approve(mail.run("mark(1)").id, further=further)


def test_a_rejection_applies_only_to_the_actions_that_were_seen(mail):
    first = mail.run('mark(send("a")["id"])')
    second = mail.approve(first.id)
    with pytest.raises(ConflictError, match="nothing was rejected"):
        mail.reject(first.id, calls=[call.id for call in first.pending])
    assert mail.reject(first.id, calls=[call.id for call in second.pending]).status == "rejected"


def test_time_is_not_given_again_at_each_approval(make_engine, mailbox):
    engine = make_engine(tools=mailbox.tools)
    run = engine.run("mark(1)")
    engine._session.repos.runs.update(run.id, seconds=engine.settings.wall_seconds + 1)
    run = engine.approve(run.id)
    assert (run.error.type, mailbox.marked) == ("LimitError", [])
    assert (engine.resume(run.id).status, mailbox.marked) == ("succeeded", [1])


def test_the_embedded_models_rows_stay_free_after_a_pause(make_engine, mailbox, embedded_model, script):
    script('<plan>primitives_classify("Kind?", ["a cat", "a dog", "a car"], ["animal", "thing"])\nmark(1)</plan>')
    script("<answer>Done.</answer>")
    engine = make_engine(tools=mailbox.tools, model=script.model, fast_model="local", max_model_calls=2)
    answer = engine.ask("Sort them")
    engine.approve(answer.runs[-1].id)
    answer = engine.continue_answer(answer.id)
    assert (answer.status, answer.usage.model_calls) == ("answered", 5)


def test_a_listed_run_is_of_one_moment(mail):
    waiting = mail.run("mark(1)\nmark(2)")
    [listed] = mail.runs.list()
    mail.approve(waiting.id)
    assert (listed.status, len(listed.pending), listed.done) == ("needs_approval", 2, [])
    assert {call.status for call in listed.calls} == {"pending"}
