"""A run or a question makes no effect twice, whoever resumes it and however its plan is repaired."""

import threading
import urllib.error

import httpx2
import pytest

from planloom import ConflictError, Source, ToolContext, ToolError, UsageError, action, tool
from tests.support.server import serving
from tests.support.waiting import until

DONE = "<answer>Done.</answer>"


def plan(source):
    return f"<plan>\n{source}\n</plan>"


@pytest.fixture
def asking(make_engine, mailbox, script):
    def make(*tools, **settings):
        return make_engine(tools=[*mailbox.tools, *tools], model=script.model, router=False, **settings)

    return make


@pytest.fixture
def failed(asking, mailbox):
    """A run under `allow` that failed before its action, and can now go on."""
    mailbox.broken = True
    run = asking(actions="allow").run("flaky()\nmark(1)")
    mailbox.broken = False
    return run


@pytest.mark.parametrize(("mode", "status"), [("deny", "failed"), ("ask", "needs_approval"), ("allow", "succeeded")])
def test_whoever_resumes_tightens_the_mode(asking, failed, mailbox, mode, status):
    assert asking(actions=mode).resume(failed.id).status == status
    assert mailbox.marked == [1] * (mode == "allow")


def test_a_servers_default_tightens_it_and_a_programs_does_not(asking, failed, mailbox):
    with serving(asking()) as client:
        assert client.post(f"/v1/runs/{failed.id}/resume?wait=true").json()["result"]["status"] == "needs_approval"
    mailbox.broken = True
    run = asking().run("flaky()\nmark(1)", actions="allow")
    mailbox.broken = False
    assert asking().resume(run.id).status == "succeeded"


def test_nobody_loosens_the_mode(asking, mailbox):
    run = asking().run('mark(send("a")["id"])')
    assert asking(actions="allow").approve(run.id).status == "needs_approval"
    assert asking(actions="allow").amend(asking().run("print(1)").id, plan="mark(1)").status == "needs_approval"
    assert mailbox.marked == []


def test_an_engine_that_denies_actions_cannot_approve_or_amend_its_way_to_one(asking, mailbox):
    run, denying = asking().run("mark(1)"), asking(actions="deny")
    with pytest.raises(ConflictError, match="denied"):
        denying.approve(run.id)
    assert denying.runs.get(run.id).status == "needs_approval"
    allowed = asking(actions="allow").run("print(1)")
    assert denying.amend(allowed.id, plan="mark(1)").error.type == "ActionDenied"
    assert mailbox.marked == []


def test_a_continued_question_is_tightened_too(asking, script, mailbox):
    script(plan("mark(1)"), '<answer status="failed">Denied.</answer>')
    answer = asking(actions="allow").ask("Mark it", review=True)
    answer = asking(actions="deny").continue_answer(answer.id)
    assert (answer.runs[0].error.type, mailbox.marked) == ("ActionDenied", [])


@pytest.mark.parametrize("value", ["datetime.datetime.now()", "uuid.uuid4()", "random.random()"])
def test_a_repair_has_the_same_clock_and_seed(asking, script, mailbox, value):
    loop = f'import datetime, random, uuid\nfor to in "abc":\n    send(to, {{"ref": str({value})}})\n'
    script(plan(loop + '    assert to != "b"'), plan(loop), DONE)
    engine = asking(actions="allow")
    answer = engine.ask("Mail them")
    assert [call.arguments["to"] for call in answer.pending] == ["c"]
    assert [call.arguments["to"] for call in answer.runs[-1].done] == ["a", "b"]
    assert "2 actions were already done" in answer.warnings[0]
    engine.approve(answer.runs[-1].id)
    assert (engine.continue_answer(answer.id).warnings, mailbox.sent) == ([], ["a", "b", "c"])


def test_another_action_waits_once_the_question_has_acted(asking, script, mailbox):
    script(plan('send("a")\n1 / 0'), plan("mark(1)"))
    engine = asking(actions="allow")
    answer = engine.ask("Mail them")
    assert (answer.status, mailbox.marked) == ("needs_approval", [])
    with pytest.raises(ConflictError, match="waits for approval"):
        engine.resume(answer.runs[0].id)


def test_a_resumed_run_that_leaves_its_recorded_calls_waits(asking, mailbox):
    source = 'try:\n    to = flaky()\nexcept ToolError:\n    send("fallback")\n    raise\nsend(to)'
    mailbox.broken, engine = True, asking(actions="allow")
    run = engine.run(source)
    mailbox.broken = False
    run = engine.resume(run.id)
    assert (run.status, [call.arguments["to"] for call in run.done]) == ("needs_approval", ["fallback"])
    engine.replay(run.id)
    assert (engine.approve(run.id).status, mailbox.sent) == ("succeeded", ["fallback", "fine"])
    engine.replay(run.id)


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "is_unknown"),
    [
        (TimeoutError("slow"), True),
        (ConnectionResetError("reset"), True),
        (httpx2.ReadTimeout("slow"), True),
        (httpx2.RemoteProtocolError("gone"), True),
        (caused(ToolError("The bank failed."), TimeoutError()), True),
        (caused(urllib.error.URLError("timed out"), TimeoutError()), True),
        (ExceptionGroup("both", [ValueError(), BrokenPipeError()]), True),
        (ConnectionRefusedError("closed"), False),
        (httpx2.ConnectTimeout("closed"), False),
        (ValueError("no such account"), False),
    ],
)
def test_an_action_that_had_no_answer_may_have_happened(asking, script, error, is_unknown):
    @action
    def pay(id: int) -> None:
        raise error

    engine = asking(pay, actions="allow")
    assert engine.run("try:\n    pay(1)\nexcept ToolError:\n    print('caught')").output == "caught\n"
    script(plan("pay(1)"), plan("nonsense("), plan("pay(1)"))
    answer = engine.ask("Pay it")
    assert answer.status == "needs_approval"
    assert ("may have happened" in script.prompt) == is_unknown
    assert any("may have happened: pay(id=1)" in warning for warning in answer.warnings) == is_unknown


def test_an_action_that_is_still_running_is_not_made_again(asking):
    paid, bank = [], threading.Event()

    @action(timeout=0.1)
    def pay(id: int) -> None:
        assert bank.wait(30)
        paid.append(id)

    engine = asking(pay, actions="allow")
    run = engine.run("pay(1)")
    with pytest.raises(ConflictError, match="still running"):
        asking(pay).resolve(run.id, happened=False)
    with pytest.raises(ConflictError, match="in doubt"):
        engine.amend(run.id, plan="pay(1)")
    bank.set()
    until(lambda: engine.runs.get(run.id).warnings)
    assert "has since returned" in engine.runs.get(run.id).warnings[0]
    assert (engine.resolve(run.id, happened=True).status, paid) == ("succeeded", [1])


EXTEND = """
try:
    log = get_table_artifact("log")
except ToolError:
    log = []
mark(param("id", 0))
store_table_artifact("log", "Log", log + [{"id": param("id", 0)}])
"""


@pytest.mark.parametrize("exists", [True, False])
def test_a_run_that_passes_over_a_version_names_it(mail, exists):
    if exists:
        mail.artifacts.put("log", [{"id": 0}])
    one, two = (mail.run(EXTEND, params={"id": number}) for number in (1, 2))
    assert not [warning for warning in mail.approve(one.id).warnings if "Version" in warning]
    assert f'Version {1 + exists} of "log" was stored by {one.id}' in mail.approve(two.id).warnings[-1]
    assert mail.run(EXTEND, params={"id": 3}, actions="allow").warnings == []


def test_a_view_refuses_a_source_of_its_own(make_engine, tmp_path):
    for name in ("all.csv", "mine.csv"):
        (tmp_path / name).write_text("n\n1\n")
    engine = make_engine(sources={"shop": tmp_path / "all.csv"})
    for other in (tmp_path / "mine.csv", Source(tmp_path / "all.csv", tables=["few"])):
        with pytest.raises(UsageError, match="Give a list of names"):
            engine.as_user("a", sources={"shop": other})
    assert engine.as_user("a", sources={"shop": str(tmp_path / "all.csv")}).sql("FROM shop") == [{"n": 1}]


def test_work_does_not_go_on_without_a_key_that_it_began_with(asking, script):
    @tool
    def tenant(context: ToolContext) -> str:
        return context.context.get("tenant_key", "everyone")

    engine = asking(tenant)
    keyed, bare = engine.as_user("a", context={"tenant_key": "t1"}), engine.as_user("a")
    script(plan("mark(1)\nprint(tenant())"), DONE)
    answer = keyed.ask("Mark it")
    run = answer.runs[0]
    for go_on in (
        lambda: bare.approve(run.id),
        lambda: bare.continue_answer(answer.id),
        lambda: bare.amend(answer.id, plan="print(tenant())"),
    ):
        with pytest.raises(UsageError, match="'tenant_key' in its context"):
            go_on()
    assert keyed.approve(run.id).output == "t1\n"
    assert keyed.continue_answer(answer.id).status == "answered"
    bare.replay(run.id)
