"""Saved plans and threads that an owner shares."""

import json

import pandas as pd
import pytest

from planloom import ConflictError, ForbiddenError, NotFoundError, SettingsError, ToolContext, UsageError, action, tool
from planloom.interfaces.cli.app import main

ROLES = {"sales": {"sources": ["shop"]}, "manager": {}}
SOURCES = {"shop": pd.DataFrame({"total": [5]}), "payroll": pd.DataFrame({"salary": [9]})}
PAY = "store_table_artifact('pay', 'Pay', run_sql('FROM payroll'))"


@tool
def whoami(context: ToolContext) -> str:
    """Name the caller."""
    return context.owner


@action
def refund() -> None:
    """Refund an order."""


@pytest.fixture
def engine(make_engine, script):
    return make_engine(sources=SOURCES, tools=[whoami, refund], roles=ROLES, model=script.model, router=False)


@pytest.fixture
def ada(engine):
    return engine.as_user("ada", role="manager")


@pytest.fixture
def bo(engine):
    return engine.as_user("bo", role="sales")


@pytest.fixture
def answer(ada, script):
    script(f"<plan>\n{PAY}\n</plan>", '<answer>Here: <artifact identifier="pay"/></answer>')
    return ada.ask("What do we pay?")


def test_a_shared_plan_runs_as_its_reader_and_with_their_rights(engine, ada, bo):
    for name, source in {"who": "refund()\nprint(whoami())", "pay": PAY}.items():
        ada.plans.save(name, source)
        assert "their own rights" in ada.plans.share(name, "sales").notice

    assert [(plan.name, plan.shared_by) for plan in bo.plans.list()] == [("pay", "ada"), ("who", "ada")]
    run = bo.approve(bo.run(bo.plans.get("who")).id)
    assert run.output == bo.replay(run.id).output == "bo\n"
    assert "no longer fits" in bo.run(bo.plans.get("pay")).error.message
    assert ada.runs.list() == []
    for stranger in (engine, engine.as_user("cy"), engine.as_user("max", role="manager")):
        assert stranger.plans.list() == stranger.shares() == []


def test_only_its_owner_changes_a_shared_plan_and_a_reader_gets_each_new_version(ada, bo):
    ada.plans.save("weekly", "print(1)")
    ada.plans.share("weekly", "everyone")
    ada.plans.save("weekly", "print(2)")

    assert [plan.source for plan in bo.plans.history("weekly")] == ["print(2)", "print(1)"]
    for change in (bo.plans.delete, bo.plans.unshare, lambda name: bo.plans.share(name, "sales")):
        with pytest.raises(ForbiddenError, match="belongs to ada"):
            change("weekly")
    bo.plans.save("weekly", "print(3)")
    assert {plan.name: plan.source for plan in bo.plans.list()} == {"weekly": "print(3)", "ada:weekly": "print(2)"}
    assert ada.plans.get("weekly").source == bo.plans.get("ada:weekly").source == "print(2)"


def test_a_name_that_several_share_is_the_workspaces_or_else_must_be_given_in_full(engine, ada, bo):
    for sharer in (ada, engine.as_user("mail:cy@example.com")):
        sharer.plans.save("weekly", "print(whoami())")
        sharer.plans.share("weekly", "sales")
    with pytest.raises(ConflictError, match=r'"ada:weekly" or "mail:cy@example\.com:weekly"'):
        bo.plans.get("weekly")
    assert bo.plans.get("mail:cy@example.com:weekly").shared_by == "mail:cy@example.com"

    engine.plans.save("weekly", "print(0)")
    with pytest.raises(NotFoundError):
        bo.plans.get(":weekly")
    engine.plans.share("weekly", "everyone")
    assert bo.plans.get("weekly").source == bo.plans.get(":weekly").source == "print(0)"


def test_the_planner_is_shown_the_workspaces_shared_plans_and_never_a_colleagues(engine, ada, bo, script):
    for sharer, name in ((engine, "official"), (ada, "planted")):
        sharer.plans.save(name, f'"""Total the shop, the {name} way."""')
        sharer.plans.share(name, "everyone")
    script("<answer>Five.</answer>")
    bo.ask("Total the shop")

    assert "official" in script.prompt
    assert "planted" not in script.prompt + script.requests[-1].system


def test_a_share_is_taken_back_and_never_outlives_its_plan(ada, bo):
    ada.plans.save("weekly", "print(1)")
    for to in ("sales", "everyone", "sales"):
        ada.plans.share("weekly", to)
    assert [share.to for share in ada.shares()] == ["everyone", "sales"]

    ada.plans.unshare("weekly", "sales")
    assert bo.plans.get("weekly")
    with pytest.raises(NotFoundError, match='not shared with "sales"'):
        ada.plans.unshare("weekly", "sales")
    ada.plans.delete("weekly")
    ada.plans.save("weekly", "print('private')")
    assert bo.plans.list() == ada.shares() == []
    with pytest.raises(UsageError, match='Did you mean "sales"'):
        ada.plans.share("weekly", "sale")


def test_a_shared_thread_shows_the_sharers_rows_and_says_so_to_both(ada, bo, answer, tmp_path):
    assert "the rows that ada can see" in ada.threads.share(answer.thread, "sales").notice

    thread = bo.threads.get(answer.thread)
    assert (thread.shared_by, thread.answers[0].artifacts["pay"].rows()) == ("ada", [{"salary": 9}])
    assert "the rows that ada can see" in thread.answers[0].warnings[0]
    for work in (answer, answer.runs[0]):
        assert "the rows that ada can see" in bo.report(work.id, tmp_path / "report.html").read_text()
    assert [(share.name, share.title) for share in bo.shares()] == [(answer.thread, "What do we pay?")]
    assert ada.threads.get(answer.thread).answers[0].warnings == []


def test_a_shared_thread_is_read_only_and_opens_nothing_else(ada, bo, answer, tmp_path):
    thread, elsewhere = answer.thread, ada.run(PAY)
    waiting = ada.run("refund()", thread=thread)
    ada.threads.share(thread, "everyone")

    for attempt in (
        lambda: bo.ask("And last year?", thread=thread),
        lambda: bo.run("print(get_table_artifact('pay'))", thread=thread),
        lambda: bo.artifacts.get("pay", thread=thread),
        lambda: bo.amend(answer.id, plan="print(1)"),
        lambda: bo.approve(waiting.id),
        lambda: bo.cancel(waiting.id),
        lambda: bo.threads.delete(thread),
        lambda: bo.threads.share(thread, "everyone"),
        lambda: bo.report(elsewhere.id, tmp_path / "report.html"),
    ):
        with pytest.raises(NotFoundError):
            attempt()
    assert bo.threads.list() == []

    ada.threads.unshare(thread)
    with pytest.raises(NotFoundError):
        bo.threads.get(thread)
    ada.threads.share(thread, "sales")
    ada.threads.delete(thread)
    assert ada.shares() == []


def test_nothing_is_shared_where_sharing_is_off_or_with_a_role_that_is_gone(make_engine, ada, answer):
    ada.plans.save("weekly", "print(1)")
    ada.plans.share("weekly", "everyone")
    ada.threads.share(answer.thread, "everyone")
    closed = make_engine(sharing=False)

    assert closed.as_user("bo").plans.list() == closed.as_user("bo").shares() == []
    with pytest.raises(NotFoundError):
        closed.as_user("bo").threads.get(answer.thread)
    with pytest.raises(ForbiddenError, match="turned off"):
        closed.as_user("ada").plans.share("weekly", "everyone")
    with pytest.raises(SettingsError, match='no role "sales"'):
        make_engine().as_user("bo", role="sales")


def test_the_command_line_shares_runs_and_takes_back(ada, answer, workspace, capsys):
    (workspace / "planloom.toml").write_text("[roles.sales]\n")
    ada.plans.save("weekly", "print(1)")

    def said(owner, *words):
        assert main([*words, "--workspace", str(workspace), "--owner", owner, "--role", "sales"]) == 0
        return capsys.readouterr().out

    assert "their own rights" in said("ada", "plans", "share", "weekly", "--to", "sales").replace("\n", " ")
    said("ada", "threads", "share", answer.thread, "--to", "everyone")
    assert "ada" in said("bo", "plans", "list")
    assert said("bo", "run", "ada:weekly@1") == "1\n"
    assert "the rows that ada can see" in said("bo", "threads", "show", answer.thread)
    assert answer.thread in said("bo", "shares")
    said("ada", "plans", "unshare", "weekly")
    said("ada", "threads", "unshare", answer.thread, "--from", "everyone")
    assert json.loads(said("bo", "shares", "--json")) == []
