"""A team's workspace, with what 0.2.0 added and an unfinished job of each kind. A release keeps one for each database.

The tools, settings and model here never change, because the stored runs were made with them.
"""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from planloom import Engine, FunctionModel, action, tool
from planloom.engine.internal import Internals, Options, commands
from planloom.engine.jobs import serialization
from planloom.engine.jobs.schedules.scheduler import Scheduler
from planloom.storage.database import new_id
from planloom.storage.jobs import JobRow
from tests.support.destinations import wall_clock
from tests.support.pictures import png
from tests.support.server import serving
from tests.support.waiting import until

PEOPLE = {"ada": "sales", "mo": "manager"}
SALES = "Sales in 2026\n\nrep,city,amount,cost\nada,Oslo,$5.50,1\nbo,Lima,$20.00,2\nada,Pune,$7.00,3\n"
ROLES = {"sales": {"hide": ["sales.sales.cost"], "rows": {"sales.sales": "rep = :owner"}}, "manager": {}}
TOTAL = '''"""Total the sales."""
basis = param("basis", "sum", choices=["sum", "max"], description="How to total them")
rows = run_sql(f"SELECT {basis}(amount) AS total FROM views.amounts")
store_table_artifact("total", "Total", rows)
print(rows[0]["total"])
alert("Look at the total")
'''
PRIMITIVES = """
teams = ["bug", "billing"]
print(primitives_classify("Which team?", ["It crashes", "It hangs"], teams, rows_per_request=2, min_agreement=0.95))
print(primitives_match("The same firm?", ["ACME Ltd", "Globex"], ["Acme Limited", "Initech"]))
print(primitives_classify("What is shown?", [scan()], teams))
"""
SCAN = png()


def open_team(folder, sent, hook="${UNSET_HOOK}", *, is_down=False):
    @tool
    def scan() -> bytes:
        """Give a picture."""
        return SCAN

    @tool
    def connect() -> str:
        """Reach a service."""
        if is_down:
            raise ConnectionError("The service is down.")
        return "connected"

    @action
    def refund(order: str) -> None:
        """Refund an order."""
        sent.append(order)

    @action
    def post(text: str) -> None:
        """Post to the chat."""
        if is_down:
            raise SystemExit
        sent.append(text)

    return Engine(
        folder,
        sources={"sales": Path(folder, "sales.csv")},
        views={"amounts": "SELECT city, amount FROM sales"},
        tools=[scan, connect, refund, post],
        roles=ROLES,
        approvals={"refund": "manager", "post": "allow"},
        destinations={"hook": hook},
        model=FunctionModel(reply, id="scripted"),
        router=False,
    )


def reply(request):
    if request.purpose == "match":
        return json.dumps({"match": 1})
    if request.purpose == "classify":
        answers = [{"id": int(id), "label": "bug"} for id in re.findall(r'<input id="(\d+)">', request.prompt)]
        return json.dumps({"answers": answers} if answers else {"label": "bug"})
    return "<answer>Done.</answer>" if "It succeeded" in request.prompt else f"<plan>{TOTAL}</plan>"


def people_of(engine):
    return {name: engine.as_user(name, role=role) for name, role in PEOPLE.items()}


def fill(engine):
    """Gives the ids of the records that a later release must carry on."""
    internals, forever = Internals(engine), datetime(2200, 1, 1, tzinfo=UTC)
    keys = {name: internals.keys.create(name, "fixture", role=role, expires=forever) for name, role in PEOPLE.items()}
    ada, mo = (internals.with_key(key) for key, _ in keys.values())
    mo.plans.save("total", TOTAL)
    mo.plans.share("total", to="sales")
    answer = ada.amend(ada.ask("What have I sold?").id, params={"basis": "max"})
    ada.threads.share(answer.thread, to="manager")
    ada.correct(ada.run(PRIMITIVES).raise_for_status().calls[1].id, None, row=1)
    mo.approve(ada.run('refund("made")').id).raise_for_status()
    mo.reject(ada.run('refund("rejected")').id, reason="Too late")
    return {
        "keys": {name: secret for name, (_, secret) in keys.items()},
        "thread": answer.thread,
        "waiting": ada.run('refund("waiting")').id,
        "schedule": _schedule(engine, ada),
        "jobs": _queue_jobs(ada, mo, answer),
    }


def _schedule(engine, ada):
    """One due time's message is still unsent, and the next one's job is queued."""
    with wall_clock("2025-03-10T06:00Z") as set_clock:
        schedule = ada.schedules.add("total", "0 7 * * *", timezone="Europe/Oslo", to="hook").id
        set_clock("2025-03-11T06:30Z")
        with serving(engine):
            until(lambda: any(sent.error for due in ada.schedules.get(schedule).history for sent in due.deliveries))
        set_clock("2025-03-12T06:30Z")
        (scheduler := Scheduler(engine._session)).start()
        until(lambda: len(ada.schedules.get(schedule).history) == 2)
        scheduler.stop()
        until(lambda: scheduler.join(0))
    return schedule


def _queue_jobs(ada, mo, answer):
    """Stored as a server stores them, with no worker to take them up."""
    with suppress(SystemExit):
        ada.run('post("in doubt")\nprint("after")')
    [in_doubt], waiting = ada.runs.list(status="in_doubt"), ada.run('refund("queued")')
    options, total = Options.of({}, ada.settings), ada.plans.get("total")
    wanted = [
        (ada, commands.StartRun(total, {"basis": "max"}, None, options)),
        (mo, commands.Approve([call.id for call in waiting.pending], run_id=waiting.id)),
        (ada, commands.Resolve(True, None, run_id=in_doubt.id)),
        (ada, commands.Resume(run_id=ada.run("print(connect())").id)),
        (ada, commands.Replay(run_id=answer.runs[-1].id)),
        (ada, commands.Amend(ada.run(total).id, None, {"basis": "max"})),
        (ada, commands.Ask("And in all?", False, options)),
        (ada, commands.Continue(None, answer_id=ada.ask("And now?", review=True).id)),
        (ada, commands.WritePlan("Total them.")),
        (ada, commands.Revise(TOTAL, "Keep it as it is.")),
        (ada, commands.PlanFrom(answer_id=answer.id)),
    ]
    assert {command.kind for _, command in wanted} == commands.KINDS.keys() - {commands.RunSchedule.kind}
    return {command.kind: _stored(person._session, command) for person, command in wanted}


def _stored(session, command):
    caller, columns = session.caller, serialization.to_columns(command.admit(session))
    with session.repos.transaction():
        job = JobRow(new_id("job"), caller.owner, **columns, key_id=caller.key_id, role=caller.role)
        return session.repos.jobs.add(job).id
