"""One owner's flood of jobs or requests, as another owner meets it."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from planloom import action, tool
from planloom.engine.internal import Internals, JobQueue, QueueFull
from planloom.interfaces.http import request_slots
from planloom.interfaces.http.limits import Proxy
from tests.support.destinations import wall_clock
from tests.support.server import PROXY_SECRET, client_of, finished, from_proxy, serving
from tests.support.waiting import until


class World:
    def __init__(self):
        self.begun, self.sent, self.permits = [], [], threading.Semaphore(0)

    def let_all_finish(self):
        self.permits.release(1000)


@pytest.fixture
def world():
    return World()


@pytest.fixture
def engine(make_engine, world):
    @tool
    def hold(name: str) -> None:
        """Wait for the test."""
        world.begun.append(name)
        world.permits.acquire()

    @action
    def send() -> None:
        """Send it."""
        world.sent.append("sent")

    @action
    def refund(slowly: bool) -> None:
        """Refund it."""
        world.sent.append("refunded")
        if slowly:
            world.permits.acquire()

    return make_engine(tools=[hold, send, refund], roles={"sales": {}, "manager": {}}, approvals={"refund": "manager"})


@pytest.fixture
def team(engine, world, monkeypatch):
    def noted_queue(*limits):
        world.queue = JobQueue(*limits)
        return world.queue

    monkeypatch.setattr("planloom.engine.jobs.service.JobQueue", noted_queue)

    @contextmanager
    def team(**limits):
        keys = [Internals(engine).keys.create(owner, owner)[1] for owner in ("ada", "bob")]
        with serving(engine, **limits) as own, ExitStack() as stack:
            stack.callback(world.let_all_finish)
            yield [stack.enter_context(client_of(own.base_url, key)) for key in keys]

    return team


def hold(client, name):
    return client.post("/v1/runs", json={"source": f"hold({name!r})"})


def waiting_run(client, source="send()"):
    return client.post("/v1/runs?wait=true", json={"source": source}).json()["result"]


def approve(client, run, **params):
    calls = [call["id"] for call in run["pending"]]
    return client.post(f"/v1/runs/{run['id']}/approve", json={"calls": calls}, params=params)


def test_an_approval_is_made_while_another_owner_holds_every_worker_and_place(team, world):
    with team(workers=2, max_queued=2) as (ada, bob):
        runs, her_own = [waiting_run(bob), waiting_run(bob)], waiting_run(ada)
        assert [hold(ada, "ada").status_code for _ in range(6)] == [202] * 4 + [429] * 2
        assert approve(ada, her_own).status_code == 429
        assert hold(bob, "bob").status_code == 202
        assert [approve(bob, run, wait=True).json()["result"]["status"] for run in runs] == ["succeeded"] * 2
        until(lambda: len(world.begun) == 2)
        assert (world.begun, world.sent) == (["ada", "ada"], ["sent", "sent"])


def test_a_manager_from_single_sign_on_decides_on_the_runs_of_the_one_who_floods(team, world):
    with team(workers=2, max_queued=0, proxy=Proxy(PROXY_SECRET)) as (ada, manager):
        del manager.headers["authorization"]
        manager.headers.update([*from_proxy("mo", "manager"), ("origin", str(manager.base_url).rstrip("/"))])
        slow, quick, unwanted = (waiting_run(ada, f"refund({slowly})") for slowly in (True, False, False))
        assert [hold(ada, "ada").status_code for _ in range(3)] == [202, 202, 429]
        assert manager.get("/v1/runs?status=needs_approval").json()["total"] == 3
        approve(manager, slow)
        until(lambda: world.sent)
        decided = approve(manager, quick, wait=True).json()["result"]
        assert (decided["status"], decided["decisions"][0]["by"]) == ("succeeded", "mo")
        assert manager.post(f"/v1/runs/{unwanted['id']}/reject").json()["status"] == "rejected"
        assert world.sent == ["refunded"] * 2


def test_a_schedule_takes_its_owners_turn(team, engine, world):
    bob = engine.as_user("bob")
    bob.plans.save("daily", "hold('scheduled')")
    with wall_clock("2030-01-01T00:00Z") as set_clock, team(workers=1) as (ada, _):
        bob.schedules.add("daily", "0 9 * * *", timezone="UTC")
        jobs = [hold(ada, "ada").json() for _ in range(3)]
        set_clock("2030-01-01T09:00Z")
        [job] = until(Internals(bob).jobs.find)
        until(lambda: job.id in world.queue)
        world.let_all_finish()
        finished(ada, jobs[-1])
    assert world.begun == ["ada", "scheduled", "ada", "ada"]


def test_owners_take_turns_and_promptqls_requests_with_them(team, world):
    with team(workers=1, max_queued=3) as (ada, bob), ThreadPoolExecutor() as pool:
        jobs = [hold(ada, f"ada {number}").json() for number in range(4)]
        program = {"code": "hold('bob')", "artifacts": []}
        assert ada.post("/execute_program", json=program).status_code == 429
        sent = [pool.submit(bob.post, "/execute_program", json=program) for _ in range(5)]
        until(lambda: any(each.done() for each in sent))  # The one that is refused shows that the rest are queued.
        world.let_all_finish()
        finished(ada, jobs[-1])
        assert sorted(each.result().status_code for each in sent) == [200] * 4 + [429]
    assert world.begun == ["ada 0", "bob", "ada 1", "bob", "ada 2", "bob", "ada 3", "bob"]


def test_jobs_that_are_taken_over_take_turns_too(team, world):
    with team(workers=1) as (ada, bob):
        run = waiting_run(bob)
        hold(ada, "first")
        until(lambda: world.begun)
        for _ in range(5):
            hold(ada, "ada")
        job = hold(bob, "bob").json()
        with team(workers=1) as (_, bob_elsewhere):
            until(lambda: len(world.begun) == 2)
            assert approve(bob_elsewhere, run, wait=True).json()["status"] == "done"
            # A permit goes to the longest waiter, so the second frees the other server's worker.
            world.permits.release(2)
            until(lambda: len(world.begun) == 4)
            world.permits.release(2)
            until(lambda: "bob" in world.begun)
            assert world.begun.count("ada") < 5
            world.let_all_finish()
            assert finished(bob, job)["status"] == "done"


def test_slow_requests_take_only_their_owners_share_of_the_threads(team, engine, world, monkeypatch):
    def slow(*_, **__):
        world.begun.append("request")
        world.permits.acquire()
        return []

    with team() as (ada, bob), ThreadPoolExecutor(60) as pool:
        run = waiting_run(bob)
        monkeypatch.setattr("planloom.interfaces.http.jobs.find", slow)
        flood = [pool.submit(ada.get, "/v1/jobs") for _ in range(60)]
        try:
            until(lambda: len(world.begun) >= request_slots.SLOTS)
            assert approve(bob, run, wait=True).json()["status"] == "done"
            assert len(world.begun) == request_slots.SLOTS
        finally:
            world.let_all_finish()
        assert {each.result().status_code for each in flood} == {200}


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_work_stays_within_the_bounds_and_is_all_done(seed):
    chance, lock, running, broken = random.Random(seed), threading.Lock(), [], []
    workers, owners = chance.randint(1, 3), "abc"[: chance.randint(1, 3)]
    queue, permits, tasks = JobQueue(workers, 4), threading.Semaphore(0), []

    def work(owner, is_decision):
        with lock:
            running.append((owner, is_decision))
            if max(sum(not each for _, each in running), sum(whose == owner for whose, _ in running)) > workers:
                broken.append(list(running))
        permits.acquire()
        with lock:
            running.remove((owner, is_decision))

    for number in range(100):
        owner, is_decision = chance.choice(owners), chance.random() < 0.3
        unfinished = sum(whose == owner and not task.done() for whose, task in tasks)
        try:
            queue.reserve(str(number), owner)
        except QueueFull:
            assert unfinished >= workers + 4
        else:
            task = queue.start(str(number), owner, partial(work, owner, is_decision), is_decision=is_decision)
            tasks.append((owner, task))
        if chance.random() < 0.5:
            permits.release()
        if chance.random() < 0.1:
            chance.choice(tasks)[1].cancel()
    permits.release(100)
    until(lambda: all(task.done() for _, task in tasks))
    queue.close()
    assert queue.join()
    assert not broken
    assert not any(str(number) in queue for number in range(100))
