"""The catalog: the cost of a slice once it is built, and how often a slice holds the tables that a question needs.

    python -m benchmarks.catalog [SPIDER_FOLDER]

The folder holds SQLite databases of Spider (Yu et al., 2018; CC BY-SA 4.0) and `questions.jsonl`, whose lines have
`db_id`, `question` and `gold_sql`.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import sqlglot

from benchmarks.measure import Report, medians
from planloom.data import Sources
from planloom.data.catalog import relevant

TABLES, ROWS, BUDGET = 2000, 100, 24_000
QUESTION = "What is the total amount of open orders 1200 for each of the customers 1199?"


def make_database(path):
    nouns = ["orders", "invoices", "parts", "customers"]
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("BEGIN")
        for n in range(TABLES):
            table, parent = f"{nouns[n % 4]}_{n}", f"{nouns[(n - 1) % 4]}_{(n - 1) % TABLES}"
            columns = f"id INTEGER PRIMARY KEY, {parent}_id INTEGER, name TEXT, status TEXT, amount REAL, day DATE"
            connection.execute(f"CREATE TABLE {table} ({columns})")
            rows = [
                (i, i // 2, f"item {i}", ("open", "closed")[i % 2], i * 1.5, f"2024-01-{i % 28 + 1:02}")
                for i in range(ROWS)
            ]
            connection.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)", rows)


def slices(report, folder):
    make_database(path := folder / "large.sqlite")

    def afresh(cache):
        with closing(Sources({"large": path}, cache_dir=cache)) as sources:
            sources.catalog().describe(QUESTION, BUDGET)

    with closing(Sources({"large": path}, cache_dir=folder / "cache")) as kept:
        kept.catalog().describe(QUESTION, BUDGET)
        times = medians(
            3,
            cold=lambda: afresh(Path(tempfile.mkdtemp(dir=folder))),
            disk=lambda: afresh(folder / "cache"),
            warm=lambda: kept.catalog().describe(QUESTION, BUDGET),
        )
    cold, disk, warm = times.values()
    report.at_most(f"a warm slice of {TABLES:,} tables", warm / cold, 0.1, f"{warm:.3f} s; cold, {cold:.2f} s")
    report.note("the first slice from the cache on disk", f"{disk / cold:.2f}x", f"{disk:.2f} s")


def recall(report, spider, folder):
    questions = [json.loads(line) for line in (spider / "questions.jsonl").read_text().splitlines()]
    with closing(Sources({path.stem: path for path in sorted(spider.glob("*.sqlite"))}, cache_dir=folder)) as sources:
        catalog = sources.catalog()

    def share(limit):
        held = 0
        for case in questions:
            tables = sqlglot.parse_one(case["gold_sql"], dialect="sqlite").find_all(sqlglot.exp.Table)
            found = {t.sql_name.replace('"', "").lower() for t in relevant(catalog, case["question"], limit=limit)}
            held += {f"{case['db_id']}.{table.name}".lower() for table in tables} <= found
        return 100 * held / len(questions)

    detail = f"{len(questions)} questions, {sum(len(source.tables) for source in catalog.sources)} tables"
    report.at_least("Spider: every gold table among eight", share(8), 97, detail, unit="%")
    report.note("Spider: every gold table among four", f"{share(4):.2f}%")


if __name__ == "__main__":
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) > 1:
            recall(report, Path(sys.argv[1]), Path(scratch))
        slices(report, Path(scratch))
    sys.exit(bool(report.missed))
