"""`planloom serve` under 50 clients: its errors and memory over time, and its throughput against calls in process.

The server is a process of its own, on loopback. The clients are threads of this one, and share the machine with it.
"""

import argparse
import http.client
import json
import os
import secrets
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.measure import Report
from planloom import Engine

CLIENTS = 50
WORKERS = 8
KEY = secrets.token_hex(16)
PLANS = {
    "a trivial plan": "print(1)",
    "a query and a stored table": '''"""Total the sales."""
least = param("least", 0)
# %% Add them up
query = "SELECT city, sum(amount) AS total FROM sales WHERE amount >= :least GROUP BY city"
rows = run_sql(query, {"least": least}, source="shop")
# %% Keep them
store_table_artifact("totals", "Sales by city", rows)
''',
}


def workspace(folder):
    folder.mkdir()
    (folder / "planloom.toml").write_text('[sources]\nshop = "shop.sqlite"\n')
    with closing(sqlite3.connect(folder / "shop.sqlite")) as shop, shop:
        shop.execute("CREATE TABLE sales (city TEXT, amount INTEGER)")
        shop.executemany("INSERT INTO sales VALUES (?, ?)", [(f"city {n % 50}", n % 97) for n in range(5000)])
    return folder


@contextmanager
def server_in(folder):
    command = [sys.executable, "-m", "planloom", "serve", "--port=0", f"--workers={WORKERS}", "--json"]
    environment = {**os.environ, "PLANLOOM_API_KEY": KEY}
    with subprocess.Popen([*command, f"--workspace={folder}"], env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["port"], psutil.Process(process.pid)
        finally:
            process.terminate()


def client(port, source, *, streams):
    """Gives a call that runs the plan over one connection: by waiting for its job, or by streaming its events."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}

    def fetch(method, path, body=None):
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise RuntimeError(f"HTTP {response.status}")
        return content

    def run():
        job = json.loads(fetch("POST", f"/v1/runs?wait={not streams}", json.dumps({"source": source}).encode()))
        if streams:
            job = json.loads(fetch("GET", job["events"]).rpartition(b"\ndata: ")[2])["data"]
        if job["status"] != "done" or job["result"]["status"] != "succeeded":
            raise RuntimeError(job["error"] or job["result"]["error"])

    return run


def drive(calls, seconds, errors, meanwhile=lambda: None):
    """Repeats each call on a thread of its own. Gives how many succeeded, and the seconds until the last had."""
    started, counts = time.perf_counter(), [0] * len(calls)

    def repeat(index, call):
        while time.perf_counter() - started < seconds:
            try:
                call()
                counts[index] += 1
            except Exception as error:
                errors[repr(error)] += 1

    threads = [threading.Thread(target=repeat, args=each) for each in enumerate(calls)]
    for thread in threads:
        thread.start()
    meanwhile()
    for thread in threads:
        thread.join()
    return sum(counts), time.perf_counter() - started


def throughput(report, folder, case, source, seconds, rounds):
    errors, rates, costs = Counter(), {}, {}
    with Engine(workspace(folder / "direct")) as engine, server_in(workspace(folder / "served")) as (port, server):
        ways = {
            "in process": (psutil.Process(), [lambda: engine.run(source).raise_for_status()] * WORKERS),
            "waiting": (server, [client(port, source, streams=False) for _ in range(CLIENTS)]),
            "streaming": (server, [client(port, source, streams=True) for _ in range(CLIENTS)]),
        }
        for _, calls in ways.values():
            drive(calls, 1, errors)
        # They take turns, so that a busy moment slows them all alike.
        for way, (process, calls) in list(ways.items()) * rounds:
            before = sum(process.cpu_times()[:2])
            count, took = drive(calls, seconds, errors)
            rates.setdefault(way, []).append(count / took)
            costs.setdefault(way, []).append((sum(process.cpu_times()[:2]) - before) / max(count, 1))
    rate, cost = ({way: statistics.median(each) for way, each in figures.items()} for figures in (rates, costs))
    for way in ("waiting", "streaming"):
        detail = (
            f"{rate[way]:.0f} runs a second against {rate['in process']:.0f}; "
            f"{cost[way] * 1000:.1f} ms of the host's CPU each against {cost['in process'] * 1000:.1f}"
        )
        share = 100 * rate[way] / rate["in process"]
        how = "`?wait=true`" if way == "waiting" else "its events streamed"
        report.at_least(f"{case}, with {how}, against in process", share, 70, detail, "%")
    report.at_most(f"errors with {case}", errors.total(), 0, dict(errors) or "", "")


def endurance(report, folder, seconds):
    errors, megabytes, sources = Counter(), [], list(PLANS.values())
    with server_in(workspace(folder)) as (port, server):

        def sample():
            for _ in range(12):
                time.sleep(seconds / 12)
                megabytes.append(server.memory_info().rss / 2**20)

        calls = [client(port, sources[n // 2 % 2], streams=n % 2) for n in range(CLIENTS)]
        count, _ = drive(calls, seconds, errors, sample)
    detail = f"{count:,} runs; half of the clients wait, and half stream events. {dict(errors) or ''}"
    report.at_most(f"errors from {CLIENTS} clients in {seconds:g} s", errors.total(), 0, detail, "")
    growth = statistics.mean(megabytes[-3:]) / statistics.mean(megabytes[3:6])
    detail = f"MB at each twelfth: {', '.join(f'{each:.0f}' for each in megabytes)}"
    report.at_most("the server's memory in the last quarter, against the second", growth, 1.05, detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of the test of endurance; 0 skips it")
    parser.add_argument("--round-seconds", type=float, default=5, help="of each measure of throughput")
    parser.add_argument("--rounds", type=int, default=3, help="of throughput; 0 skips it")
    given, report = parser.parse_args(), Report()
    for case, source in PLANS.items() if given.rounds else ():
        with tempfile.TemporaryDirectory() as scratch:
            throughput(report, Path(scratch), case, source, given.round_seconds, given.rounds)
    if given.seconds:
        with tempfile.TemporaryDirectory() as scratch:
            endurance(report, Path(scratch) / "served", given.seconds)
    sys.exit(bool(report.missed))
