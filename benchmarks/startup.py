"""How long a cold `planloom sql` takes, beside the import of the two libraries that any such query needs."""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import Report, medians


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(Path(folder, "shop.sqlite"))) as shop:
            shop.executescript("CREATE TABLE orders (id INTEGER, total REAL); INSERT INTO orders VALUES (1, 9.5);")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        query = ["sql", "SELECT * FROM orders", "--source", "shop=shop.sqlite"]
        seconds = medians(
            9,
            bare=partial(run, [sys.executable, "-c", "import duckdb, pyarrow"]),
            query=partial(run, [Path(sys.executable).with_name("planloom"), *query]),
        )
    detail = f"{seconds['query']:.2f} s against {seconds['bare']:.2f} s"
    report.at_most(
        "a cold `planloom sql` ÷ importing DuckDB and pyarrow", seconds["query"] / seconds["bare"], 5, detail
    )
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main()))
