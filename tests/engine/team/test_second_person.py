"""An action that names a role is made only when someone else in that role has approved it."""

import csv
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from planloom import ConflictError, ForbiddenError, ModelError, NotFoundError, UsageError
from planloom.engine.internal import Internals
from tests.support.team import REFUNDS, ROLES, SECRET, Shop

BOTH = [("refund", 1), ("refund", 2)]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def engine(make_engine, shop, script):
    return make_engine(**shop.arguments(model=script.model))


@pytest.fixture
def ada(engine):
    return engine.as_user("ada", role="sales")


@pytest.fixture
def manager(engine):
    return engine.as_user("mo", role="manager")


def inbox(view):
    return [run.id for run in view.runs.list(status="needs_approval")]


def ids(calls):
    return [call.id for call in calls]


def test_a_manager_finds_and_approves_a_run_which_stays_its_owners(engine, manager, shop):
    ada = engine.as_user("ada", role="sales", context={"region": "north"})
    run = ada.run(REFUNDS, actions="allow")
    assert (inbox(manager), manager.runs.list(), shop.made) == ([run.id], [], [])

    shown = manager.runs.get(run.id)
    assert (shown.requester, shown.plan.goal, shown.pending) == ("ada", "Refund the damaged orders.", run.pending)
    outcome = manager.approve(run.id, calls=ids(shown.pending), by="the boss")

    assert (outcome.status, [call.status for call in outcome.calls]) == ("succeeded", ["succeeded"] * 2)
    assert (shop.made, inbox(manager)) == (BOTH, [])
    assert {(each.owner, each.context["region"]) for each in shop.contexts} == {("ada", "north")}
    assert (len(ada.artifacts.get("damaged").rows()), manager.artifacts.list()) == (2, [])
    [decision] = ada.replay(run.id).decisions
    assert (decision.verdict, decision.by, decision.role) == ("approved", "mo", "manager")


def test_nobody_else_can_approve_it(engine, shop):
    boss = engine.as_user("mo", role="manager")
    run = boss.run("refund(1)")

    with pytest.raises(ForbiddenError, match='role "manager" other than the requester'):
        boss.approve(run.id, by="someone else")
    for other in (engine, engine.as_user("bo"), engine.as_user("fay", role="finance")):
        assert inbox(other) == []
        for call in (other.runs.get, other.approve, other.reject):
            with pytest.raises(NotFoundError):
                call(run.id)
    assert (shop.made, inbox(boss)) == ([], [run.id])
    assert engine.as_user("max", role="manager").approve(run.id).status == "succeeded"


def test_the_engines_own_run_needs_a_second_person_too(engine, manager, shop):
    run = engine.run("refund(1)", actions="allow")
    with pytest.raises(ForbiddenError):
        engine.approve(run.id, by="mo")

    assert manager.approve(run.id).requester == ""
    assert shop.made == [("refund", 1)]


def test_the_approver_sees_only_what_the_decision_needs(ada, manager, tmp_path):
    catching = f'post("starting")\ntry:\n    look_up(fail=True)\nexcept ToolError:\n    mail_text = "{SECRET}"\n'
    run = ada.run(REFUNDS.replace("# %% Refund them\n", catching) + "mail(mail_text)")
    mine, events = manager.run("print(1)"), []

    def is_out_of_reach():
        for call in (
            *(manager.replay, manager.resume, manager.cancel, manager.runs.delete),
            lambda id: manager.amend(id, plan="refund(9)"),
            lambda id: manager.resolve(id, happened=False),
            lambda id: manager.runs.export(id, tmp_path / "run.zip"),
            lambda id: manager.runs.diff(id, mine.id),
        ):
            with pytest.raises(NotFoundError):
                call(run.id)

    is_out_of_reach()
    shown = [manager.runs.get(run.id), *manager.runs.list(status="needs_approval")]
    assert [call.arguments for call in shown[0].done] == [{"text": "starting"}]
    assert SECRET in run.warnings[0] and "1 warning about its data" in shown[0].warnings[0]
    shown.append(manager.approve(run.id, on_event=events.append))
    ada.approve(run.id)
    is_out_of_reach()
    with pytest.raises(NotFoundError):
        manager.runs.get(run.id)

    assert SECRET not in str([[each.to_dict(), vars(each), each._repr_html_()] for each in shown] + events)


@pytest.mark.parametrize("order", ["ada mo fay", "mo fay ada", "fay ada mo"])
def test_in_one_pause_each_approves_only_their_own_actions(engine, ada, shop, order):
    people = {"ada": ada, "mo": engine.as_user("mo", role="manager"), "fay": engine.as_user("fay", role="finance")}
    actions, approved = {"ada": "mail", "mo": "refund", "fay": "pay"}, set()
    run = ada.run("for n in (1, 2):\n    refund(n)\n    mail(str(n))\n    pay(n)")

    for name in order.split():
        people[name].approve(run.id, calls=ids(people[name].runs.get(run.id).pending), further=5)
        approved.add(actions[name])
        assert {made for made, _ in shop.made} <= approved
        assert {call.name for call in ada.runs.get(run.id).pending} == set(actions.values()) - approved
        ada.replay(run.id)

    assert [made for made, _ in shop.made] == ["refund", "mail", "pay"] * 2
    assert [each.by for each in ada.runs.get(run.id).decisions] == order.split()


def test_a_rejection_ends_the_run_and_the_requester_may_withdraw_it(ada, manager, shop):
    first, second = ada.run(REFUNDS), ada.run(REFUNDS)
    with pytest.raises(ConflictError, match="nothing was rejected"):
        manager.reject(first.id, calls=ids(second.pending))

    assert manager.reject(first.id, reason="Too late.").status == "rejected"
    ada.reject(second.id, by="mo")

    decisions = [ada.runs.get(run.id).decisions[0] for run in (first, second)]
    assert [(each.by, each.role, each.reason) for each in decisions] == [
        ("mo", "manager", "Too late."),
        ("ada", None, None),
    ]
    assert (shop.made, inbox(manager)) == ([], [])


def test_of_two_approvers_at_once_one_decides(engine, ada, shop):
    run, together = ada.run(REFUNDS), threading.Barrier(2)

    def approve(name):
        together.wait()
        try:
            return engine.as_user(name, role="manager").approve(run.id).status
        except ConflictError:
            return "too late"

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(approve, ["mo", "max"])) == ["succeeded", "too late"]
    assert (shop.made, len(ada.runs.get(run.id).decisions)) == (BOTH, 1)


def test_a_managers_allowance_covers_further_calls(ada, manager, shop):
    run = ada.run("receipt = refund(1)\nreceipt = refund(len(receipt))\nrefund(len(receipt) + 1)")

    assert len(manager.approve(run.id, further=1).pending) == 1
    assert len(shop.made) == 2


@pytest.mark.parametrize("further", [0, 5])
def test_saying_that_it_did_not_happen_needs_the_second_person_again(ada, manager, shop, further):
    shop.breaks.add("refund")
    run = ada.run("refund(1)\nmail('done')")
    assert manager.approve(run.id, further=further).status == "in_doubt"

    assert ada.resolve(run.id, happened=False).status == "needs_approval"
    ada.approve(run.id, further=5)
    assert shop.made == []

    assert "The requester says that it did not happen" in manager.runs.get(run.id).warnings[0]
    assert manager.approve(run.id).status == "succeeded"
    assert shop.made == [("refund", 1), ("mail", "done")]


def test_an_approval_does_not_pass_to_an_amendment_or_to_changed_data(ada, manager, shop):
    run = ada.run("mail('first')\nrefund(1)")
    manager.approve(run.id)
    amended = ada.amend(run.id, plan="refund(1)")
    assert (inbox(manager), shop.made) == ([amended.id], [])

    run = ada.run(REFUNDS)
    shop.sql("UPDATE orders SET damaged = id > 1")
    assert [call.arguments for call in manager.approve(run.id).pending] == [{"order": 3}]
    assert shop.made == [("refund", 2)]


def test_resuming_a_failed_run_makes_no_action_that_was_not_approved(ada, manager, shop):
    run = ada.run("refund(1)\nrefund(len(run_sql('SELECT * FROM late', source='shop')) + 2)")
    assert manager.approve(run.id).status == "failed"
    shop.sql("CREATE TABLE late (n)")

    assert ada.resume(run.id).status == "needs_approval"
    assert shop.made == [("refund", 1)]


def test_the_run_goes_on_with_its_owners_present_rights_and_none_of_the_approvers(make_engine, shop):
    def under(sales, manager):
        return make_engine(**shop.arguments(roles={**ROLES, "sales": sales, "manager": manager}))

    run = under({}, {}).as_user("ada", role="sales").run(REFUNDS)

    with pytest.raises(UsageError, match="refund"):
        under({"tools": ["look_up"]}, {}).as_user("mo", role="manager").approve(run.id)
    assert shop.made == []
    under({}, {"tools": [], "sources": []}).as_user("mo", role="manager").approve(run.id)
    assert shop.made == BOTH


def test_the_run_of_a_revoked_key_can_only_be_rejected(engine, manager, shop):
    internals = Internals(engine)
    key, _ = internals.keys.create("ada", "laptop", role="sales")
    run = internals.with_key(key).run("refund(1)")
    internals.keys.revoke("ada", key.id)

    with pytest.raises(ForbiddenError, match="no longer has a key"):
        manager.approve(run.id)
    assert (manager.reject(run.id).status, shop.made) == ("rejected", [])


def test_a_run_with_a_context_that_is_not_stored_is_approved_for_its_owner_to_resume(engine, shop):
    ada = engine.as_user("ada", role="sales", context={"api_token": "hers"})
    run = ada.run(REFUNDS)

    outcome = engine.as_user("mo", role="manager", context={"api_token": "his"}).approve(run.id)
    assert (outcome.status, shop.made) == ("interrupted", [])
    assert "when its requester resumes" in outcome.warnings[0] and "resume it" in ada.replay(run.id).error.message

    assert ada.resume(run.id).status == "succeeded"
    assert [each.context["api_token"] for each in shop.contexts] == ["hers"] * 2


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_a_decision_finishes_the_requesters_answer(ada, manager, script, verb):
    script(f"<plan>\n{REFUNDS}</plan>", "<answer>That is settled.</answer>")
    answer = ada.ask("Can we refund them?")
    assert 'role "manager" other than the requester' in answer.text
    [run] = manager.runs.list(status="needs_approval")
    assert run.plan.goal.endswith("The question was: Can we refund them?") and run.thread is None

    getattr(manager, verb)(run.id)

    assert ada.threads.get(answer.thread).answers[0].text == "That is settled."
    assert (ada.continue_answer(answer.id).status, manager.threads.list()) == ("answered", [])


def test_a_repair_waits_again_and_a_models_failure_leaves_the_decision_standing(ada, manager, shop, script):
    script("<plan>\nrefund(1)\n1 / 0\n</plan>", "<plan>\nrefund(1)\nrefund(2)\n</plan>", ModelError("It is down."))
    answer = ada.ask("Refund them", actions="allow")
    assert manager.approve(answer.runs[0].id).status == "failed"

    [repair] = manager.runs.list(status="needs_approval")
    assert "1 action was already done" in repair.warnings[0] and shop.made == [("refund", 1)]
    assert manager.approve(repair.id).status == "succeeded"

    script("<answer>Done.</answer>")
    assert (ada.continue_answer(answer.id).text, shop.made) == ("Done.", BOTH)


def test_a_rejection_from_an_engine_without_the_tools_leaves_the_question_to_its_owner(ada, make_engine, shop, script):
    script("<plan>\nrefund(1)\n</plan>", "<answer>It was rejected.</answer>")
    answer = ada.ask("Refund it")

    make_engine(**shop.arguments(tools=[], model=script.model)).as_user("mo", role="manager").reject(answer.runs[0].id)

    assert (len(script.replies), ada.continue_answer(answer.id).text) == (1, "It was rejected.")


def test_the_inbox_and_the_audit_work_in_postgresql(make_engine, shop, postgres, tmp_path):
    engine = make_engine(**shop.arguments(database=postgres.url(postgres.create())))
    ada, manager = engine.as_user("ada"), engine.as_user("mo", role="manager")
    run = ada.run(REFUNDS)
    assert inbox(manager) == [run.id]
    with pytest.raises(NotFoundError):
        manager.runs.get("run_\0")

    manager.approve(run.id)
    ada.runs.delete(run.id)

    [row] = json.loads(engine.audit(tmp_path / "audit.json").read_text())
    assert (shop.made, row["decided_by"]) == (BOTH, "mo")


def test_a_bundle_replays_elsewhere_without_its_requesters_name(ada, manager, make_engine, tmp_path):
    run = ada.run(REFUNDS)
    manager.approve(run.id)
    bundle = ada.runs.export(run.id, tmp_path / "run.zip")

    replayed = make_engine(tmp_path / "elsewhere").replay(bundle)
    assert (replayed.requester, replayed.decisions) == (None, ada.runs.get(run.id).decisions)
    assert b'"ada"' not in zipfile.ZipFile(bundle).read("run.json")


@pytest.mark.own_storage
def test_the_audit_outlives_runs_threads_gc_and_a_restore(engine, ada, manager, script, make_engine, tmp_path):
    script(f"<plan>\n{REFUNDS}</plan>", "<answer>Done.</answer>")
    answer, rejected, waiting = ada.ask("Refund them"), ada.run("refund(3)"), engine.run("refund(4)")
    manager.approve(answer.runs[0].id, by="ada")
    manager.reject(rejected.id, reason="No.")
    ada.threads.delete(answer.thread)
    ada.runs.delete(rejected.id)
    engine.gc(older_than=0)
    engine.backup(tmp_path / "backup")
    (restored := make_engine(tmp_path / "restored")).restore(tmp_path / "backup")

    rows = json.loads(restored.audit(tmp_path / "audit.json").read_text())

    names = ("run", "status", "requester", "requester_role", "verdict", "decided_by", "signed_as", "actions")
    assert [tuple(row[name] for name in names) for row in rows] == [
        (answer.runs[0].id, "deleted", "ada", "sales", "approved", "mo", "ada", "refund(order=1); refund(order=2)"),
        (rejected.id, "deleted", "ada", "sales", "rejected", "mo", None, "refund(order=3)"),
        (waiting.id, "needs_approval", "", None, None, None, None, None),
    ]
    with pytest.raises(ForbiddenError):
        manager.audit(tmp_path / "theirs.csv")


def test_the_audits_cells_stay_text(engine, tmp_path):
    run = engine.as_user("=cmd()").run('"""+1, "x" \\ud800"""\nrefund(1)')
    engine.as_user("@mo", role="manager").reject(run.id, reason="-2\nlines")

    with engine.audit(tmp_path / "audit.csv").open(newline="") as file:
        [row] = csv.DictReader(file)
    cells = [row[name] for name in ("requester", "decided_by", "goal", "reason")]
    assert cells == ["'=cmd()", "'@mo", '\'+1, "x" \\ud800', "'-2\nlines"]


def test_without_roles_or_approvals_a_name_is_recorded_as_given_and_goes_with_its_run(make_engine, shop, tmp_path):
    engine = make_engine(**shop.arguments(roles={}, approvals={}))
    ada = engine.as_user("ada")
    run = ada.approve(ada.run("refund(1)").id, by="Ada L.")
    [row] = json.loads(engine.audit(tmp_path / "audit.json").read_text())
    assert (run.decisions[0].by, row["decided_by"], row["signed_as"]) == ("Ada L.", "ada", "Ada L.")

    ada.runs.delete(run.id)
    assert json.loads(engine.audit(tmp_path / "audit.json").read_text()) == []
