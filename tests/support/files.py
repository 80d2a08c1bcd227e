"""Makes the data files that tests read."""

import sqlite3
from contextlib import closing


def sqlite_file(path, script):
    """Runs the statements in a SQLite file, which is created if it is missing, and gives its path."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return path
