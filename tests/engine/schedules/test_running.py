"""Due times become runs: once each, under their owner's present rights."""

import threading
from datetime import date

import pytest

from planloom import NotFoundError, ToolContext, UsageError, tool
from planloom.engine.internal import Internals
from planloom.engine.jobs.schedules import api, scheduler
from tests.support.server import serving
from tests.support.waiting import until

CLOCK = "from datetime import datetime\nprint(f'{datetime.now():%d %H:%M}')"


def test_it_runs_as_a_job_with_its_due_time_as_its_clock_and_the_latest_plan(engine, daily, clock, hook, ticks):
    source = "from datetime import date\nprint(param('day', type=date), param('top', TOP))\n" + CLOCK
    added = daily(engine, source.replace("TOP", "1"), timezone="America/New_York", params={"day": "2025-01-31"})
    daily(engine, source.replace("TOP", "1"), version=1, cron="0 8 * * *", params={"day": "2025-01-01"}, to=())
    assert engine.schedules.get(added).params == {"day": date(2025, 1, 31)}
    engine.plans.save("daily", source.replace("TOP", "2"))
    with serving(engine) as client:
        ticks()
        assert engine.runs.list() == []
        clock("2025-03-10T11:20Z")
        assert hook.events(1) == ["report"]
        until(lambda: len(engine.runs.list(status="succeeded")) == 2)
        assert [job["kind"] for job in client.get("/v1/jobs").json()["items"]] == ["schedule"] * 2
    assert {run.output for run in engine.runs.list()} == {"2025-01-31 2\n10 07:00\n", "2025-01-01 1\n10 08:00\n"}
    schedule = engine.schedules.get(added)
    assert schedule.next_due.isoformat() == "2025-03-11T07:00:00-04:00"
    assert engine.replay(schedule.history[0].run_id).status == "succeeded"


@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
@pytest.mark.own_storage
def test_several_servers_run_and_send_each_due_time_once(make, daily, clock, hook, ticks, backend, request):
    server = backend == "postgres" and request.getfixturevalue("postgres")
    place = {"database": server.url(server.create())} if server else {}
    engine = make(**place)
    for owner in ("ann", "bob"):
        daily(engine.as_user(owner), CLOCK)
    with serving(engine), serving(make(**place)), serving(make(**place)):
        for count, day in enumerate((10, 11, 12), 1):
            clock(f"2025-03-{day}T07:00Z")
            hook.events(2 * count)
        ticks()
    assert len(hook.received) == 6
    for owner in ("ann", "bob"):
        assert [run.output for run in engine.as_user(owner).runs.list()] == ["12 07:00\n", "11 07:00\n", "10 07:00\n"]


def test_only_the_latest_missed_time_is_run_and_none_twice_if_the_clock_goes_back(engine, daily, clock, hook, ticks):
    added = daily(engine, CLOCK)
    clock("2025-03-13T09:00Z")
    with serving(engine):
        hook.events(1)
        for moment in ("2025-03-13T06:59Z", "2025-03-11T07:00Z", "2025-03-13T07:00Z"):
            clock(moment)
            ticks()
    with serving(engine):
        ticks()
        clock("2025-03-14T07:00Z")
        hook.events(2)
    assert [run.output for run in engine.runs.list()] == ["14 07:00\n", "13 07:00\n"]
    assert [each.missed for each in engine.schedules.get(added).history] == [0, 3]
    assert "3 earlier due times were missed" in hook.received[0]["message"]


def test_a_repeated_hour_has_one_run(engine, daily, clock, hook, ticks):
    clock("2025-10-26T00:00Z")
    daily(engine, CLOCK, cron="30 2 * * *", timezone="Europe/Paris")
    with serving(engine):
        clock("2025-10-26T00:30Z")
        hook.events(1)
        clock("2025-10-26T01:30Z")
        ticks()
    assert [run.output for run in engine.runs.list()] == ["26 02:30\n"]


def test_a_run_that_is_still_going_puts_the_next_off_and_outlasts_a_restart(make, daily, clock, hook, ticks):
    began, may_end = threading.Event(), threading.Event()

    @tool
    def slow() -> None:
        """Take a while."""
        began.set()
        may_end.wait()

    engine = make(tools=[slow])
    added = daily(engine, f"slow()\n{CLOCK}")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        began.wait()
        clock("2025-03-12T07:00Z")
        ticks()
        assert [each.status for each in engine.schedules.get(added).history] == ["running"]
    may_end.set()
    with serving(engine):
        assert hook.events(2) == ["report", "report"]
    assert [run.output for run in engine.runs.list()] == ["12 07:00\n", "10 07:00\n"]


def test_runs_that_wait_for_approval_do_not_pile_up(engine, daily, clock, hook, ticks, monkeypatch):
    monkeypatch.setattr(scheduler, "MOST_WAITING", 2)
    daily(engine, "mark(1)", actions="allow")
    with serving(engine):
        for count, day in enumerate((10, 11), 1):
            clock(f"2025-03-{day}T07:00Z")
            hook.events(count)
        clock("2025-03-12T07:00Z")
        ticks()
        [latest, _] = engine.runs.list()
        engine.reject(latest.id, reason="Not today")
        assert sorted(hook.events(4)) == ["approval"] * 3 + ["failure"]
    assert any("was rejected" in each["title"] and "Not today" in each["message"] for each in hook.received)


def test_it_has_its_owners_view_and_their_roles_present_rights(make, daily, clock, hook):
    @tool
    def team(ctx: ToolContext) -> str:
        """Whose it is."""
        return f"{ctx.owner} {ctx.context['team']}"

    engine = make(tools=[team], roles={"sales": {}})
    added = daily(engine.as_user("ann", role="sales", context={"team": "north"}), "print(team())")
    for count, roles in enumerate([{"sales": {}}, {"sales": {"tools": []}}, {}], 1):
        with serving(make(tools=[team], roles=roles)):
            clock(f"2025-03-{9 + count}T07:00Z")
            hook.events(count)
    assert hook.events(3) == ["report", "drift", "failure"]
    assert "ann north" in hook.received[0]["message"]
    last = engine.schedules.get(added).history[0]
    assert (last.status, last.run_id) == ("failed", None) and "sales" in last.error


@pytest.mark.parametrize("role", [None, "sales"])
def test_it_stops_with_its_owners_last_key_and_goes_on_under_a_new_one(make, clock, hook, role):
    engine = make(roles={"sales": {}, "guest": {"tools": []}})
    engine.as_user("ann").plans.save("daily", "print(len(fetch()))")
    keys = Internals(engine).keys
    key, secret = keys.create("ann", "Ann", role=role)
    with serving(engine) as client:
        body = {"plan": "daily", "cron": "0 7 * * *", "to": ["hook"]}
        client.post("/v1/schedules", json=body, headers={"authorization": f"Bearer {secret}"}).raise_for_status()
        clock("2025-03-10T07:00Z")
        hook.events(1)
        keys.revoke("ann", key.id)
        clock("2025-03-11T07:00Z")
        hook.events(2)
        keys.create("ann", "Ann again", role="guest")
        clock("2025-03-12T07:00Z")
        assert hook.events(3) == ["report", "failure", "drift"]
    assert "key" in hook.received[1]["message"] and hook.received[1]["run"] is None


def test_a_deleted_plan_is_a_failure_and_a_deleted_schedule_runs_no_more(engine, daily, clock, hook, ticks):
    added = daily(engine)
    engine.plans.delete("daily")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        assert hook.events(1) == ["failure"] and 'No saved plan "daily"' in hook.received[0]["message"]
        engine.plans.save("daily", "print(1)")
        engine.schedules.delete(added)
        clock("2025-03-11T07:00Z")
        ticks()
    assert engine.runs.list() == engine.schedules.list() == []


def test_a_shared_plan_runs_until_it_is_taken_back_and_no_other_takes_its_place(engine, daily, clock, hook):
    ann, bob, eve = (engine.as_user(name) for name in ("ann", "bob", "eve"))
    ann.plans.save("daily", "print('Of Ann')")
    ann.plans.share("daily", "everyone")
    bob.schedules.add("daily", "0 7 * * *", to="hook")
    daily(bob, name="own", cron="0 7 11 * *")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        hook.events(1)
        ann.plans.unshare("daily")
        bob.plans.delete("own")
        for name in ("daily", "own"):
            eve.plans.save(name, "print('Of Eve')")
            eve.plans.share(name, "everyone")
        clock("2025-03-11T07:00Z")
        assert hook.events(3) == ["report", "failure", "failure"]
    assert [run.output for run in bob.runs.list()] == ["Of Ann\n"]


def test_a_user_reaches_only_their_own_and_the_operator_reaches_all(engine, daily):
    ann, bob = engine.as_user("ann"), engine.as_user("bob")
    added = daily(ann)
    assert bob.schedules.list() == []
    for call in (bob.schedules.get, bob.schedules.delete):
        with pytest.raises(NotFoundError):
            call(added)
    with pytest.raises(NotFoundError):
        bob.schedules.add("daily", "@daily")
    assert [(each.id, each.owner) for each in engine.schedules.list()] == [(added, "ann")]
    engine.schedules.delete(added)
    assert ann.schedules.list() == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"to": "hok"}, 'Did you mean "hook"'),
        ({"to": ["mailto://me@example.com"]}, "by its name, never by its address"),
        ({"to": 5}, "list of the names"),
        ({"to": (), "only_alerts": True}, "needs a destination"),
        ({"timezone": "Europe/Pariss"}, "Europe/Paris"),
        ({"params": {"top": "many"}}, "takes int"),
        ({"params": {"other": 1}}, "no parameter"),
        ({"actions": "yes"}, "actions is"),
    ],
)
def test_a_schedule_that_could_not_run_is_refused(engine, daily, given, message):
    with pytest.raises(UsageError, match=message):
        daily(engine, "print(param('top', 1))", **given)


def test_a_secret_in_the_context_and_one_schedule_too_many_are_refused(engine, daily, monkeypatch):
    with pytest.raises(UsageError, match="'api_key' can't be stored"):
        daily(engine.as_user("ann", context={"api_key": "x"}))
    monkeypatch.setattr(api, "MOST_SCHEDULES", 1)
    daily(engine.as_user("ann"))
    with pytest.raises(UsageError, match="can have 1 schedules"):
        daily(engine.as_user("ann"))
    daily(engine.as_user("bob"))


def test_only_the_latest_due_times_are_kept(engine, daily, clock, hook, monkeypatch):
    monkeypatch.setattr("planloom.storage.schedules.KEPT_OCCURRENCES", 2)
    added = daily(engine)
    with serving(engine):
        for count in (1, 2, 3):
            clock(f"2025-03-{9 + count}T07:00Z")
            hook.events(count)
    assert [each.due.day for each in engine.schedules.get(added).history] == [12, 11]


@pytest.mark.own_storage
@pytest.mark.parametrize("is_restored", [True, False], ids=["restored", "opened"])
def test_a_backup_runs_and_sends_nothing_that_its_original_may_have(
    engine, make, daily, clock, hook, ticks, tmp_path, is_restored
):
    added, hook.status = daily(engine, CLOCK), 500
    with serving(engine):
        clock("2025-03-10T07:00Z")
        until(lambda: hook.paths)
    engine.backup(tmp_path / "backup")
    hook.status = 200
    clock("2025-03-11T08:00Z")
    copy = make(workspace=tmp_path / ("copy" if is_restored else "backup"))
    if is_restored:
        copy.restore(tmp_path / "backup")
    with serving(copy):
        ticks()
        clock("2025-03-12T07:00Z")
        hook.events(1)
    assert [each["due"][:10] for each in hook.received] == ["2025-03-12"]
    [unsent] = copy.schedules.get(added).history[1].deliveries
    assert unsent.status == "failed" and "restored" in unsent.error
