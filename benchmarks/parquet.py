"""An aggregate over 10M Parquet rows through `Engine.run`, against a warm bare DuckDB connection. One thread each."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.measure import Report, medians
from planloom import Engine

ROWS = 10_000_000
QUERIES = {
    "by region": "SELECT region, count(*) n, sum(amount) total, avg(quantity) mean FROM sales GROUP BY 1 ORDER BY 1",
    "one sum": "SELECT sum(amount) total FROM sales",
}


def write(path):
    with duckdb.connect() as connection:
        connection.execute(f"""
            COPY (
                SELECT range AS id, 'region ' || hash(range) % 50 AS region,
                    (hash(range, 1) % 100000) / 100 AS amount, (hash(range, 2) % 20)::INTEGER AS quantity
                FROM range({ROWS})
            ) TO '{path}'
        """)


def compare(report, case, sql, engine, bare):
    plan = f"print([list(row.values()) for row in run_sql({sql!r})])"
    cpu = {"ours": [], "bare": []}

    def counted(name, work):
        started = time.process_time()
        work()
        cpu[name].append(time.process_time() - started)

    # Also warms both.
    assert engine.run(plan).raise_for_status().output.strip() == str(list(map(list, bare.execute(sql).fetchall())))
    took = medians(
        int(sys.argv[1]) if sys.argv[1:] else 15,
        ours=lambda: counted("ours", lambda: engine.run(plan).raise_for_status()),
        bare=lambda: counted("bare", lambda: bare.execute(sql).fetchall()),
    )
    used = {name: statistics.median(times) for name, times in cpu.items()}
    report.at_most(f"10M Parquet rows, {case}", took["ours"] / took["bare"], 1.2, detail(took))
    report.note("the same in CPU time, without the sandbox's", f"{used['ours'] / used['bare']:.2f}x", detail(used))


def detail(seconds):
    return f"{seconds['ours'] * 1000:.0f} ms against {seconds['bare'] * 1000:.0f} ms"


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sales.parquet")
        write(path)
        with Engine(Path(folder, "work"), sources={"sales": path}) as engine, duckdb.connect() as bare:
            bare.execute(f"SET threads = 1; CREATE VIEW sales AS FROM '{path}'")
            for case, sql in QUERIES.items():
                compare(report, case, sql, engine, bare)
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main()))
