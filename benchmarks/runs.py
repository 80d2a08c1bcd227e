"""Replay against the live run and against a shorter one, and listing in a full workspace against a small one."""

import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import Report, medians
from planloom import Engine, tool
from planloom.storage import Repositories, Store, schema

MANY = 100_000


@tool
def echo(number: int) -> int:
    return number


def replaying(report, folder):
    with closing(Engine(folder, tools=[echo], max_calls=MANY)) as engine:
        made = {}

        def live(calls):
            made[calls] = engine.run(f"print(sum(echo(n) for n in range({calls})))").raise_for_status().id

        live(MANY // 10)
        took = medians(
            int(sys.argv[1]) if sys.argv[1:] else 3,
            live=lambda: live(MANY),
            long=lambda: engine.replay(made[MANY]),
            short=lambda: engine.replay(made[MANY // 10]),
        )
    for case, other, target in (("the live run", "live", 1), ("replay of 10,000", "short", 12)):
        detail = f"{took['long']:.2f} s against {took[other]:.2f} s"
        report.at_most(f"replay of 100,000 calls, against {case}", took["long"] / took[other], target, detail)


def filled(folder, count):
    """An Engine with one real run, and copies of its record."""
    engine = Engine(folder)
    run = engine.run("print(1)").raise_for_status()
    with closing(Store(folder)) as store, store.database.write() as connection:
        row = Repositories(store, "").runs.get(run.id)
        connection.execute(schema.runs.insert(), [vars(replace(row, id=f"{run.id}{n}")) for n in range(count - 1)])
    return closing(engine)


def listing(report, folder):
    with filled(folder / "full", MANY) as full, filled(folder / "small", 100) as small:
        took = medians(31, full=full.runs.list, small=small.runs.list)
    detail = f"{took['full'] * 1000:.1f} ms against {took['small'] * 1000:.1f} ms"
    report.at_most("`runs.list()` with 100,000 runs, against 100", took["full"] / took["small"], 2, detail)


if __name__ == "__main__":
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        listing(report, Path(scratch))
        replaying(report, Path(scratch) / "calls")
    sys.exit(bool(report.missed))
