"""An aggregate for a role that sees 1% of a million rows in PostgreSQL, against the same filter written by hand."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import Report, medians
from planloom import Engine
from tests.support.postgres import running_postgres

TABLE = """CREATE TABLE orders AS SELECT n AS id, 'rep' || n % 100 AS rep, 'region ' || n % 7 AS region,
    (n % 9973 / 100.0)::numeric(8, 2) AS total, md5(n::text) AS note FROM generate_series(1, 1000000) n; ANALYZE"""
QUERY = "SELECT region, count(*) AS n, sum(total) AS total FROM orders {} GROUP BY region ORDER BY region"
ROLE = {"rows": {"shop.orders": "rep = :owner"}, "hide": ["shop.orders.note"]}


def output(engine, where, source):
    return engine.run(f"print(run_sql({QUERY.format(where)!r}, source={source!r}))").raise_for_status().output


def compare(report, case, engine):
    user = engine.as_user("rep7", role="sales")
    for source in ("shop", None):
        works = {
            "role": partial(output, user, "", source),
            "hand": partial(output, engine, "WHERE rep = 'rep7'", source),
        }
        assert works["role"]() == works["hand"]()  # Also warms both.
        took = medians(int(sys.argv[1]) if sys.argv[1:] else 15, **works)
        detail = f"{took['role'] * 1000:.0f} ms against {took['hand'] * 1000:.0f} ms"
        name = f"1% of 1M PostgreSQL rows, {case}, {'with' if source else 'without'} `source`"
        report.at_most(name, took["role"] / took["hand"], 2, detail)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder, running_postgres() as server:
        name = server.create(TABLE)
        server.run("VACUUM orders", name)
        with Engine(Path(folder), sources={"shop": server.url(name)}, roles={"sales": ROLE}) as engine:
            compare(report, "no index", engine)
            server.run("CREATE INDEX ON orders (rep)", name)
            compare(report, "with an index", engine)
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main()))
