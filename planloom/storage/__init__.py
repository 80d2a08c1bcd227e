"""A workspace's state: records in a database, large values in blobs named by digest, and who holds which run.

A `Store` is opened once. `Repositories` binds it to one owner, and is how the rest of Planloom reads and writes.
"""

from planloom.storage.repositories import Repositories
from planloom.storage.store import Store

__all__ = ["Repositories", "Store"]
