"""A workspace's state: records in a database, large values in blobs named by digest, and who holds which run."""

from planloom.storage.store import Store

__all__ = ["Store"]
