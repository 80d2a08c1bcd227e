"""SQLite databases, through Python's own driver."""
