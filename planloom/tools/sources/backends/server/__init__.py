"""PostgreSQL, and any other database that SQLAlchemy reaches by URL."""

from planloom.tools.sources.backends.server.backend import ServerBackend

__all__ = ["ServerBackend"]
