"""The sandbox's speed, beside CPython, smolagents and Monty. The exit status is 1 if a target is missed."""

import contextlib
import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.measure import Report, medians, timed
from planloom import Engine, tool

ROWS = """
rows = []
for i in range(ROW_COUNT):
    rows.append({"id": i, "region": "r" + str(i % 17), "amount": (i * 7919) % 1000, "note": "order " + str(i % 991)})
"""
# Written in the subset of Python that all four can run.
LOOPS = {
    "group and total": """
totals = {}
for _ in range(8):
    for row in rows:
        totals[row["region"]] = totals.get(row["region"], 0) + row["amount"]
print(sorted(totals.items())[:3])
""",
    "filter, sort and join": """
by_id = {row["id"]: row for row in rows}
large = sorted([row for row in rows if row["amount"] > 300], key=lambda row: (row["amount"], row["id"]))
print(sum([by_id[row["id"] // 2]["amount"] for row in large]))
""",
    "clean text": """
words = {}
for row in rows:
    for word in f"{row['note']} {row['region']}".upper().replace("R", "r").split():
        words[word] = words.get(word, 0) + 1
print(len(words))
""",
}
COPY = "store_table_artifact('copy', 'Copy', get_table_artifact('orders', frame=True))"
CALLS = "for i in range(param('calls', 0)):\n    price(i, 'EUR')"


@tool
def price(product: int, currency: str = "USD") -> dict:
    return {"product": product, "price": 9.99, "currency": currency}


def cpython(source):
    """The output, and the seconds in a fresh interpreter, whose start and exit are not counted."""
    script = f"import time\nt = time.perf_counter()\nexec({source!r}, names := {{}})\nprint(time.perf_counter() - t)"
    *output, seconds = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines(keepends=True)
    return "".join(output), float(seconds)


def smolagents(source):
    from smolagents.local_python_executor import LocalPythonExecutor

    executor = LocalPythonExecutor([], timeout_seconds=None)
    executor.send_tools({})
    return executor(source).logs


def loops(report, engine):
    from pydantic_monty import CollectString, Monty

    def monty(source):
        printed = CollectString()
        with pool.checkout() as session:
            session.feed_run(source, print_callback=printed)
        return printed.output

    def compare(loop, rounds, rows, run):
        source = (ROWS + loop).replace("ROW_COUNT", str(rows))
        assert run(source) == cpython(source)[0]
        pairs = [(timed(lambda: run(source)), cpython(source)[1]) for _ in range(rounds)]
        return median(theirs / base for theirs, base in pairs), median(base for _, base in pairs)

    with Monty() as pool:
        for name, loop in LOOPS.items():
            ours, base = compare(loop, 9, 300_000, lambda source: engine.run(source).output)
            # smolagents is given fewer rows: it would take minutes.
            slowdowns = compare(loop, 3, 50_000, monty)[0], compare(loop, 1, 5_000, smolagents)[0]
            peers = "Monty {:.1f}x, smolagents {:.0f}x".format(*slowdowns)
            report.at_most(f"a recorded run against CPython: {name}", ours, 1.1, f"CPython {base:.2f} s; {peers}")


def overheads(report, engine):
    times = medians(
        5,
        start=lambda: subprocess.run([sys.executable, "-c", "import pandas"], check=True),
        runs=lambda: [engine.run("print(1)").raise_for_status() for _ in range(40)],
        calls=lambda: engine.run(CALLS, params={"calls": 10_000}).raise_for_status(),
    )
    start, run, call = times["start"], times["runs"] / 40, times["calls"] / 10_000
    against = f"against {start * 1e3:.0f} ms"
    report.at_least("starting Python with pandas ÷ a trivial run", start / run, 25, f"{run * 1e3:.1f} ms {against}")
    report.at_least("the same ÷ a validated, journaled call", start / call, 2000, f"{call * 1e6:.0f} µs {against}")


def orders(rows, variant=0):
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(variant)
    return pa.table(
        {
            "id": np.arange(rows),
            "customer": pa.array(random.integers(10**9, 10**9 + 50_000, rows)).cast(pa.string()),
            "status": pa.array(["paid", "shipped", "returned", None]).take(random.integers(0, 4, rows)),
            "quantity": random.integers(1, 20, rows),
            "amount": random.integers(100, 100_000, rows) / 100,
            "weight": random.random(rows),
            "placed": (1_700_000_000_000_000 + random.integers(0, 10**13, rows)).astype("datetime64[us]"),
        }
    )


def tables(report, engine, folder):
    import pyarrow.parquet as pq

    table, variants = orders(1_000_000), count()
    pq.write_table(table, folder / "in.parquet")
    engine.artifacts.put("orders", table)

    def ours():
        # A table that is stored already would not be written again.
        changed = f"frame = get_table_artifact('orders', frame=True)\nframe.loc[0, 'id'] = -1 - {next(variants)}\n"
        engine.run(changed + "store_table_artifact('copy', 'Copy', frame)").raise_for_status()

    times = medians(7, ours=ours, arrow=lambda: pq.write_table(pq.read_table(folder / "in.parquet"), folder / "out"))
    detail = f"{times['ours']:.2f} s against {times['arrow']:.2f} s, {table.nbytes / 1e6:.0f} MB"
    case = "1M rows loaded as a frame and stored ÷ pyarrow's read and write"
    report.at_most(case, times["ours"] / times["arrow"], 2, detail)
    fresh = footprint("rows", 1_000_000)
    detail = f"host {fresh['host'] / 1e6:.0f} MB, worker {fresh['worker'] / 1e6:.0f} MB"
    report.at_most("its peak memory, both processes ÷ the table", fresh["peak"] / table.nbytes, 4, detail)


def growth(report):
    for what, size in [("rows", 300_000), ("calls", 5_000)]:
        rounds = [(footprint(what, size), footprint(what, 10 * size)) for _ in range(3)]
        small, large = (
            {key: median(one[key] for one in same) for key in same[0]} for same in zip(*rounds, strict=True)
        )
        for measure, unit, scale in [("seconds", "s", 1), ("peak", "MB", 1e6)]:
            detail = f"{size:,} {what}: {small[measure] / scale:.3g} {unit}, then {large[measure] / scale:,.4g} {unit}"
            case = f"ten times the {what}: {'time' if unit == 's' else 'memory'}"
            report.at_most(case, large[measure] / small[measure], 11, detail)


def footprint(what, size):
    """Time and memory of one run, in a host process of its own."""
    with tempfile.TemporaryDirectory() as workspace:
        if what == "rows":
            with Engine(workspace) as engine:
                engine.artifacts.put("orders", orders(size))
                engine.artifacts.put("few", orders(1000))
        command = [sys.executable, "-m", "benchmarks.sandbox", workspace, what, str(size)]
        return json.loads(subprocess.check_output(command))


def measure_footprint(workspace, what, size):
    """Samples the private memory of this process and the sandbox's, above what a small run of the same plan left."""
    import threading

    import psutil

    def memory():
        sizes = []
        for process in family:
            with contextlib.suppress(psutil.Error):
                info = process.memory_info()
                sizes.append(info.rss - info.shared)
        return sizes[0], sum(sizes[1:])

    def sample():
        while not done.wait(0.002 if what == "rows" else 0.05):
            samples.append(memory())

    source = COPY.replace("frame=True)", "frame=True).iloc[1:]") if what == "rows" else CALLS
    with Engine(workspace, tools=[price]) as engine:
        engine.run(source.replace("'orders'", "'few'"), params={"calls": 10} if what == "calls" else {})
        threading.Event().wait(0.3)
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        (host, worker), samples, done = memory(), [], threading.Event()
        sampler = threading.Thread(target=sample)
        sampler.start()
        params = {"calls": size} if what == "calls" else {}
        seconds = timed(lambda: engine.run(source, params=params).raise_for_status())
        done.set()
        sampler.join()
    peaks = {"host": max(a for a, _ in samples) - host, "worker": max(b for _, b in samples) - worker}
    print(json.dumps({**peaks, "peak": max(map(sum, samples)) - host - worker, "seconds": seconds}))


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder, Engine(folder, tools=[price]) as engine:
        engine.run("pass")
        loops(report, engine)
        overheads(report, engine)
        tables(report, engine, Path(folder))
    growth(report)
    return report.missed > 0


if __name__ == "__main__":
    sys.exit(measure_footprint(*sys.argv[1:3], int(sys.argv[3])) if sys.argv[1:] else main())
