"""Queries on a clean CSV file, beside bare DuckDB, both held to one core. The argument is its size in MB."""

import os
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.measure import Report, medians
from planloom import Engine

ROWS = """
SELECT i AS id, DATE '2020-01-01' + (i % 1500)::INT AS day, 'region ' || i % 12 AS region,
    'customer ' || hash(i) % 1000000 AS customer, i % 50 AS quantity, hash(i) % 100000 / 100 AS amount
FROM range({}) AS numbers(i)
"""
ROWS_PER_MB = 18_500
QUERIES = {
    "2 of 6 columns": "SELECT region, sum(amount) AS total FROM {} GROUP BY region",
    "all 6 columns": "SELECT max(COLUMNS(*)) FROM {}",
}


def compare(report, path, case, query, rounds):
    with tempfile.TemporaryDirectory() as folder:
        workspaces = []

        def bare():
            with duckdb.connect(config={"threads": 1}) as connection:
                connection.execute("SET enable_progress_bar = false")
                connection.sql(query.format(f"'{path}'")).fetchall()

        def later():
            with Engine(workspaces[-1], sources={"sales": path}) as engine:
                engine.sql(query.format("sales"))

        def first():
            workspaces.append(Path(folder, str(len(workspaces))))
            later()

        seconds = medians(rounds, bare=bare, first=first, later=later)
    for name in ("first", "later"):
        detail = f"{seconds[name]:.2f} s against {seconds['bare']:.2f} s; {path.stat().st_size / 1e6:,.0f} MB"
        report.at_most(f"CSV, {name} query, {case}", seconds[name] / seconds["bare"], 1.5, detail)


def main(megabytes=1000, rounds=3):
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sales.csv")
        duckdb.sql(ROWS.format(megabytes * ROWS_PER_MB)).write_csv(str(path))
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        for case, query in QUERIES.items():
            compare(report, path, case, query, rounds)
    return report.missed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
