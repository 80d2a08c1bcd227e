"""PostgreSQL, and any other database that SQLAlchemy reaches by URL."""

from planloom.tools.sources.backends.server.backend import open_server

__all__ = ["open_server"]
