"""SQLite databases, through Python's own driver."""

from planloom.data.databases.sqlite.backend import SQLiteBackend
from planloom.data.databases.sqlite.connection import is_database

__all__ = ["SQLiteBackend", "is_database"]
