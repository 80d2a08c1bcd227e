"""Latency-bound runs on two Ray nodes against one, and what a run asks of the parts that all nodes share.

    python -m benchmarks.cluster

Both nodes are on this machine, with one CPU each, beside PostgreSQL, SeaweedFS and the loopback stand-in for a
provider. It all runs in a network namespace of its own.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

from benchmarks.measure import Report, timed
from planloom import Engine, tool
from planloom.engine.cluster.permits import Permits
from planloom.engine.cluster.pool import RUNS_PER_CPU
from planloom.storage.database import Database
from tests.support.cluster import ROOT, is_isolated, isolated, obstacle, running_head, running_node
from tests.support.messages_server import MessagesServer
from tests.support.postgres import running_postgres
from tests.support.s3 import running_s3
from tests.support.waiting import until

# Each run waits twice. The waits are long because the nodes share this machine's cores, which must not be the limit.
RUNS, LATENCY = 48, 4.0
PLAN = """
n = param("n", 0)
text = fetch(n, param("seconds", 0.0))
(label,) = primitives_classify("What is it about?", [text], ["bill", "bug"])
store_table_artifact(f"labelled_{n}", "Labelled", [{"text": text, "label": label}])
"""


@tool
def fetch(n: int, seconds: float) -> str:
    """A slow service, whose every answer is new, so that the cache never has it."""
    time.sleep(seconds)
    return f"Ticket {n} of {time.time_ns()}"


def batch(engine, count, seconds=LATENCY):
    for run in engine.run_many(PLAN, [{"n": n, "seconds": seconds} for n in range(count)]):
        run.raise_for_status()


def seconds_on(engine, nodes):
    until(lambda: engine._session.services.runner.slots == nodes * RUNS_PER_CPU)
    batch(engine, nodes * RUNS_PER_CPU, 0.0)
    return timed(lambda: batch(engine, RUNS))


def writes_of_a_run(engine, count=10):
    """How many write transactions a run makes, and for how many seconds in all it has the writers' turn."""
    turns, write = [], Database.write

    @contextmanager
    def timed_write(database, *arguments):
        is_nested = database._open.can_write
        with write(database, *arguments) as connection:
            started = time.perf_counter()
            yield connection
        if not is_nested:
            turns.append(time.perf_counter() - started)

    batch(engine, 1, 0.0)
    with mock.patch.object(Database, "write", timed_write):
        for _ in range(count):
            batch(engine, 1, 0.0)
    return len(turns) / count, sum(turns) / count


def most_connections(postgres, work):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname LIKE 'test%'"
    with ThreadPoolExecutor() as pool:
        working, most = pool.submit(work), 0
        while not working.done():
            most = max(most, postgres.run(query)[0][0])
            time.sleep(0.1)
    working.result()
    return most


def permits_a_second(count=2000):
    permits = Permits("benchmark", 32)

    def take(_):
        with permits.hold(False):
            pass

    take(0)
    with ThreadPoolExecutor(32) as pool:
        seconds = timed(lambda: list(pool.map(take, range(count))))
    permits.close()
    return count / seconds


def measure(folder, postgres, s3, provider):
    report = Report()
    os.environ.update(provider.environment)
    settings = {"database": postgres.url(postgres.create()), "blobs": s3.create(), "model": "anthropic:stand-in"}
    with (
        running_head() as address,
        Engine(folder, tools=[fetch], runner="ray", ray_address=address, **settings) as engine,
    ):
        batch(engine, 1, 0.0)
        one = seconds_on(engine, 1)
        with running_node(address):
            two = seconds_on(engine, 2)
            detail = f"{RUNS} runs that wait {2 * LATENCY:g} s: {two:.1f} s against {one:.1f} s"
            report.at_least("two nodes against one", one / two, 1.8, f"{detail}, load {os.getloadavg()[0]:.1f}")
            connections = most_connections(postgres, lambda: batch(engine, 2 * RUNS_PER_CPU))
            report.note("connections to PostgreSQL", f"{connections} at most", "two workers and their caller")
            report.note("permits", f"{permits_a_second():,.0f} a second", "taken and given back by one process")
            engine.close()  # Before the node goes, which Ray would announce.
    provider.latency = 0
    with Engine(folder, tools=[fetch], **settings) as engine:
        writes, seconds = writes_of_a_run(engine)
    report.note("write transactions", f"{writes:.1f} a run", f"{seconds * 1000:.0f} ms of the writers' turn, no fsync")
    return report.missed


def main():
    if not is_isolated():
        return obstacle() or subprocess.run(isolated(sys.executable, "-m", "benchmarks.cluster"), cwd=ROOT).returncode
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() as postgres,
        running_s3() as s3,
        MessagesServer(latency=LATENCY) as provider,
    ):
        return bool(measure(folder, postgres, s3, provider))


if __name__ == "__main__":
    sys.exit(main())
