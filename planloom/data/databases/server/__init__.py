"""PostgreSQL, and any other database that SQLAlchemy reaches by URL."""

from planloom.data.databases.server.backend import ServerBackend

__all__ = ["ServerBackend"]
