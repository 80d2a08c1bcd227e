import asyncio
import contextvars
import threading

import pytest

from planloom import ConflictError, FunctionModel, NotFoundError, ToolContext, UsageError, action, tool
from tests.support.mailbox import MARK_SPAM


def listed(run):
    return [(call.name, *call.arguments.values())[:2] for call in run.pending]


def test_every_action_is_listed_once_and_approved_after_a_restart(mail, make_engine, mailbox):
    run = mail.run(MARK_SPAM)
    assert (listed(run), mailbox.marked, mail.artifacts.list()) == ([("mark", 1), ("mark", 3), ("mark", 5)], [], [])
    mailbox.inbox.append({"id": 7, "spam": True})
    done = make_engine(tools=mailbox.tools).approve(run.id, calls=[call.id for call in run.pending], by="finance")
    assert (done.status, done.output, mailbox.marked, mailbox.reads) == ("succeeded", "5 emails\ndone\n", [1, 3, 5], 1)
    assert [(each.verdict, each.by, len(each.calls)) for each in done.decisions] == [("approved", "finance", 3)]
    with pytest.raises(ConflictError, match="succeeded"):
        mail.approve(run.id)


def test_approving_other_calls_or_without_the_tools_changes_nothing(mail, make_engine, mailbox):
    run = mail.run(MARK_SPAM)
    with pytest.raises(ConflictError, match="nothing was approved"):
        mail.approve(run.id, calls=[run.pending[0].id])
    with pytest.raises(UsageError, match="--tools"):
        make_engine().approve(run.id)
    assert (mail.runs.get(run.id), mailbox.marked) == (run, [])


def test_a_rejection_is_recorded_and_final(mail, mailbox):
    run = mail.reject(mail.run(MARK_SPAM).id, reason="Too many", by="finance")
    assert (run.status, run.pending, run.decisions[0].reason, mailbox.marked) == ("rejected", [], "Too many", [])
    for carry_on in (mail.approve, mail.resume):
        with pytest.raises(ConflictError):
            carry_on(run.id)


@pytest.mark.parametrize(
    ("plan", "rounds"),
    [
        ("for to in 'ab':\n    print(f\"{send(to)['id']:>4}\")", [[("send", "a"), ("send", "b")]]),
        ("n = 0\nfor to in 'ab':\n    if send(to)['ok']:\n        n += 1", [[("send", "a"), ("send", "b")]]),
        ("first = send('a')\nsend('b')\nmark(first['id'])", [[("send", "a"), ("send", "b")], [("mark", 1)]]),
        ("send(f\"about {send('a')['id']}\")", [[("send", "a")], [("send", "about 1")]]),
        ("if send('a')['ok']:\n    mark(9)", [[("send", "a")], [("mark", 9)]]),
        ("try:\n    mark(1)\nexcept BaseException:\n    mark(2)", [[("mark", 1)]]),
    ],
)
def test_the_list_stops_at_the_first_action_that_depends_on_a_result(mail, plan, rounds):
    run, seen = mail.run(plan), []
    while run.pending:
        seen.append(listed(run))
        run = mail.approve(run.id)
    assert (seen, run.status) == (rounds, "succeeded")


def test_a_read_after_an_action_sees_its_effect_and_an_unlisted_action_pauses_again(make_engine):
    queue = ["a", "b"]

    @tool
    def waiting() -> list[str]:
        return queue

    @action
    def take(item: str) -> None:
        queue.remove(item)

    engine = make_engine(tools=[waiting, take])
    run = engine.run("while items := waiting():\n    take(items[0])")
    assert listed(run) == [("take", "a")]
    assert listed(run := engine.approve(run.id)) == [("take", "b")]
    assert (engine.approve(run.id).status, queue) == ("succeeded", [])


def test_resume_retries_only_the_read_that_ended_the_run(mail, mailbox):
    mailbox.broken = True
    plan = "import random\nfetch(); mark(1)\ntry: flaky()\nexcept ToolError: print(random.random())\nprint(flaky())"
    failed = mail.run(plan, actions="allow")
    mailbox.broken = False
    run = mail.resume(failed.id)
    assert (run.output, mailbox.reads, mailbox.marked) == (failed.output + "fine\n", 1, [1])
    assert mail.replay(run.id).error is None


def test_a_failed_action_is_never_retried(mail, mailbox):
    run = mail.resume(mail.run("send('nobody')", actions="allow").id)
    assert (run.status, mailbox.sent) == ("failed", ["bounced"])


def test_a_spent_limit_is_kept_unless_the_resuming_engine_sets_its_own(make_engine, mailbox):
    run = make_engine(tools=mailbox.tools, max_calls=1).run("fetch(1); fetch(2)")
    assert "max_calls" in make_engine(tools=mailbox.tools).resume(run.id).error.message
    assert make_engine(tools=mailbox.tools, max_calls=2).resume(run.id).status == "succeeded"


@pytest.mark.parametrize(
    ("verdict", "output"), [({"happened": True, "result": 7}, "7\n"), ({"happened": False}, "2\n")]
)
def test_an_action_that_times_out_is_in_doubt_until_resolved(make_engine, verdict, output):
    keys, release = [], threading.Event()

    @action(timeout=0.2)
    def pay(context: ToolContext) -> int:
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            release.wait(30)
        return len(keys)

    engine = make_engine(tools=[pay])
    run = engine.run("try:\n    print(pay())\nexcept ToolError:\n    pay()", actions="allow")
    release.set()
    assert (run.status, run.error.line, run.calls[0].status) == ("in_doubt", 2, "started")
    with pytest.raises(ConflictError, match="resolve"):
        engine.resume(run.id)
    assert (engine.resolve(run.id, **verdict).output, len(set(keys))) == (output, 1)


def test_a_read_that_times_out_is_a_tool_error(make_engine):
    release = threading.Event()

    @tool(timeout=0.1)
    def slow():
        release.wait(30)

    run = make_engine(tools=[slow]).run("slow()")
    release.set()
    assert (run.error.type, run.error.message) == (
        "ToolError",
        "slow did not finish within its timeout of 0.1 seconds.",
    )


@pytest.mark.parametrize("at", ["run_started", "output"])
def test_a_run_is_cancelled_from_a_callback_or_another_thread_and_publishes_nothing(mail, mailbox, at):
    def watch(event):
        if event.type == at == "run_started":
            mail.cancel(event.run_id)
        elif event.type == at:
            threading.Thread(target=mail.cancel, args=[event.run_id]).start()

    plan = "store_text_artifact('a', 'A', '')\nprint(1)\ntry:\n    while True: pass\nfinally:\n    mark(1)"
    assert mail.run(plan, actions="allow", on_event=watch).status == "cancelled"
    assert (mail.artifacts.list(), mailbox.marked) == ([], [])


def test_cancelling_a_waiting_run_ends_it_and_an_ended_one_is_left_alone(mail):
    assert mail.cancel(mail.run(MARK_SPAM).id).status == "cancelled"
    assert mail.cancel(mail.run("pass").id).status == "succeeded"


def test_a_key_makes_a_retry_safe_for_each_owner(mail, mailbox):
    first, again = (mail.run("mark(1)", actions="allow", key="k") for _ in range(2))
    other = mail.as_user("other").run("mark(1)", actions="allow", key="k")
    assert (again.id, mailbox.marked) == (first.id, [1, 1])
    assert other.id != first.id
    with pytest.raises(ConflictError, match=first.id):
        mail.run("mark(2)", actions="allow", key="k")


def test_another_owners_records_do_not_exist(make_engine, mailbox, tmp_path):
    asked = []
    model = FunctionModel(lambda request: asked.append(request) or "a", id="test")
    engine = make_engine(tools=mailbox.tools, model=model)
    ours, theirs = engine.as_user("ours"), engine.as_user("theirs")
    plan = "store_text_artifact('a', 'A', primitives_classify('?', ['x'], ['a', 'b'])[0])"
    run = ours.run(plan)
    calls = [theirs.runs.get, theirs.runs.delete, theirs.replay, theirs.approve, theirs.reject, theirs.resume]
    for call in [*calls, theirs.cancel, engine.runs.get, lambda run_id: theirs.runs.export(run_id, tmp_path / "x")]:
        with pytest.raises(NotFoundError):
            call(run.id)
    assert theirs.runs.list() == theirs.artifacts.list() == []
    assert (theirs.run(plan).artifacts["a"].version, len(asked)) == (1, 2)


def test_a_view_only_narrows_and_its_runs_keep_its_limits_and_context(make_engine, tmp_path):
    seen = []

    @action
    def note(context: ToolContext) -> None:
        seen.append((context.owner, dict(context.context)))

    (tmp_path / "pay.csv").write_text("salary\n1\n")
    engine = make_engine(tools=[note], sources={"pay": tmp_path / "pay.csv"})
    view = engine.as_user("a", context={"tenant": 7}, sources=[])
    for widen in (lambda: view.as_user("b"), lambda: view.as_user("a", sources=["pay"])):
        with pytest.raises(UsageError, match="narrow"):
            widen()
    assert view.as_user("a", tools=[]).run("note()").error.type == "NameError"
    run = engine.as_user("a").approve(view.run("note()\nrun_sql('FROM pay')").id)
    assert (seen, run.error.type) == ([("a", {"tenant": 7})], "ToolError")


def test_async_tools_run_on_the_callers_loop_and_tools_see_its_context_variables(make_engine):
    request, loops = contextvars.ContextVar("request"), []

    @tool
    async def there():
        loops.append(asyncio.get_running_loop())
        return request.get("none")

    @tool
    def here():
        return request.get("none")

    engine = make_engine(tools=[there, here])

    async def serve(name):
        request.set(name)
        return (await engine.run_async("print(there(), here())")).output

    async def main():
        assert await asyncio.gather(serve("a"), serve("b")) == ["a a\n", "b b\n"]
        assert set(loops) == {asyncio.get_running_loop()}

    asyncio.run(main())
    assert engine.run("print(there())").output == "none\n"


def test_cancelling_the_task_cancels_the_run(engine):
    async def main():
        started, finished = asyncio.Event(), asyncio.Event()

        async def watch(event):
            (finished if event.type == "run_finished" else started).set()

        task = asyncio.create_task(engine.run_async("while True: pass", on_event=watch))
        await started.wait()
        task.cancel()
        await finished.wait()

    asyncio.run(main())
    assert engine.runs.list()[0].status == "cancelled"


def test_an_engine_that_lacks_an_action_called_through_a_variable_leaves_the_run_waiting(mail, mailbox, make_engine):
    run = mail.run('{"spam": mark}["spam"](1)')
    with pytest.raises(UsageError, match='needs "mark"'):
        make_engine().approve(run.id)
    assert (mail.approve(run.id).status, mailbox.marked) == ("succeeded", [1])
