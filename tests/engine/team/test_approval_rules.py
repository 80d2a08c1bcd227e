"""What each action's rule in `approvals` means beside the setting `actions`, and that a wrong rule fails closed."""

import pytest

from planloom import ForbiddenError, NotFoundError, SettingsError
from tests.support.team import RULES, Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def team(make_engine, shop):
    return lambda **more: make_engine(**shop.arguments(**more))


@pytest.mark.parametrize(
    ("rule", "outcomes"),
    [
        (None, ("succeeded", "needs_approval", "failed")),
        ("allow", ("succeeded", "succeeded", "failed")),
        ("ask", ("needs_approval", "needs_approval", "failed")),
        ("deny", ("failed", "failed", "failed")),
        ("manager", ("needs_approval", "needs_approval", "failed")),
    ],
)
def test_a_rule_takes_the_place_of_any_mode_but_deny(team, shop, rule, outcomes):
    engine = team(approvals={"refund": rule} if rule else {})
    runs = [engine.run("refund(1)", actions=mode) for mode in ("allow", "ask", "deny")]

    assert tuple(run.status for run in runs) == outcomes
    assert len(shop.made) == outcomes.count("succeeded")
    assert {run.error.type for run in runs if run.error} == {"ActionDenied"}
    assert ("approvals denies" in str(runs[0].error)) == (rule == "deny")


def test_a_pause_lists_only_what_needs_approval_and_warns_of_a_denied_action(team, shop):
    engine = team(approvals={**RULES, "pay": "deny"})
    run = engine.run('post("a")\nmail("b")\npost("c")\nrefund(1)\npay(1)\nmail("d")')

    assert [(call.name, call.approver) for call in run.pending] == [("mail", None), ("refund", "manager")]
    assert [call.name for call in run.done] == ["post"]
    assert "calls pay, which the setting approvals denies" in run.warnings[0]
    assert shop.made == [("post", "a")]


def test_an_allowed_action_waits_once_its_intent_has_changed_course(team, shop):
    engine = team()
    amended = engine.amend(engine.run('post("a")').id, plan='post("a")\npost("A")')

    assert [call.arguments for call in amended.pending] == [{"text": "A"}]
    assert engine.approve(amended.id).status == "succeeded"
    assert shop.made == [("post", "a"), ("post", "A")]


def test_explorations_and_estimates_make_no_allowed_action(team, shop, script):
    engine = team(model=script.model)
    script("<explore>Look.</explore>", '<plan>\npost("a")\n</plan>', "<answer>No.</answer>", "<answer>No.</answer>")

    engine.ask("What is there?")
    engine.estimate('post("b")')

    assert (script.replies, shop.made) == ([], [])
    assert "refund waits for approval by a second person, in the role manager" in script.prompts[0]


def test_write_sql_has_a_rule_by_its_name(team, shop):
    engine = team(approvals={"write_sql": "manager"}, actions="allow")
    run = engine.as_user("ada").run('write_sql("DELETE FROM orders", source="shop")')
    assert shop.sql("SELECT count(*) FROM orders") == [(3,)]

    assert engine.as_user("mo", role="manager").approve(run.id).status == "succeeded"
    assert shop.sql("SELECT count(*) FROM orders") == [(0,)]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"refunds": "manager"}, 'no such action. Did you mean "refund"'),
        ({"run_sql": "deny"}, "no such action"),
        ({"look_up": "manager"}, "a tool and not an action"),
        ({"refund": "managers"}, 'Did you mean "manager"'),
    ],
)
def test_a_wrong_rule_keeps_the_engine_from_opening(team, rules, message):
    with pytest.raises(SettingsError, match=message):
        team(approvals=rules)


def test_an_engine_without_the_tools_still_reads_but_makes_no_action(team, shop):
    engine = team(tools=[], actions="allow")

    assert engine.run("print(run_sql('SELECT 1 AS n'))").status == "succeeded"
    with pytest.raises(SettingsError, match="no such action"):
        engine.run('write = write_sql\nwrite("DELETE FROM orders", source="shop")')
    assert shop.sql("SELECT count(*) FROM orders") == [(3,)]


def test_a_waiting_run_follows_the_rule_as_it_is_now(team, shop):
    run = team(approvals={}, roles={}).as_user("ada").run("refund(1)")

    def under(rule):
        engine = team(approvals={"refund": rule})
        return engine.as_user("ada"), engine.as_user("mo", role="manager")

    for rule, message in [("finance", 'role "finance"'), ("deny", "now denies refund")]:
        ada, manager = under(rule)
        with pytest.raises(ForbiddenError, match=message):
            ada.approve(run.id)
        with pytest.raises(NotFoundError):
            manager.approve(run.id)
    ada, manager = under("manager")
    assert ada.runs.get(run.id).pending[0].approver == "manager"
    assert [each.id for each in manager.runs.list(status="needs_approval")] == [run.id]
    assert shop.made == []

    assert under("ask")[0].approve(run.id).status == "succeeded"


def test_an_approval_or_allowance_from_before_a_rule_tightened_lets_nothing_through(team, shop):
    plan = "pay(1)\nif refund(1) == 'x':\n    pass\nelse:\n    refund(len(refund(2)))"
    before = team(approvals={"pay": "finance"}).as_user("mo", role="manager")
    run = before.approve(before.run(plan).id, further=9)

    engine = team()
    engine.as_user("fay", role="finance").approve(run.id)

    assert shop.made == [("pay", 1)]
    assert {call.approver for call in engine.as_user("mo").runs.get(run.id).pending} == {"manager"}
