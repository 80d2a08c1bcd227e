"""SQLite databases, through Python's own driver."""

from planloom.tools.sources.backends.sqlite.backend import SQLiteBackend
from planloom.tools.sources.backends.sqlite.connection import is_database

__all__ = ["SQLiteBackend", "is_database"]
