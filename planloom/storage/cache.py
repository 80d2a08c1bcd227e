"""The primitives' answers, kept row by row for one owner. The first answer under a key stands."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import Database, timestamp
from planloom.storage.fence import Fence
from planloom.storage.schema import cache
from planloom.values import decode, encode

_KEYS_IN_A_QUERY = 500
_OWN = sa.select(cache.c.key, cache.c.value).where(cache.c.owner == sa.bindparam("owner"))
_SELECT = _OWN.where(cache.c.key.in_(sa.bindparam("keys", expanding=True)))
# A per-row loop asks for one key at a time, and expanding a list costs as much as the query.
_SELECT_ONE = _OWN.where(cache.c.key == sa.bindparam("key"))


class Cache:
    """Safe to share between threads. They write under its maker's leases, and share a commit when they can."""

    def __init__(self, database: Database, owner: str) -> None:
        self._database, self._owner = database, owner
        self._insert = database.insert(cache).on_conflict_do_nothing()
        self._fence = Fence.here()
        self._joining = threading.Lock()
        self._committing = threading.Lock()
        self._group: list[dict[str, Any]] = []
        self._committed: Future[None] = Future()

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        """The answers that are kept under any of these keys."""
        if len(keys) == 1:
            rows = self._database.rows(_SELECT_ONE, {"owner": self._owner, "key": keys[0]})
            return {key: decode(value) for key, value in rows}
        found: dict[str, Any] = {}
        for start in range(0, len(keys), _KEYS_IN_A_QUERY):
            asked = {"owner": self._owner, "keys": keys[start : start + _KEYS_IN_A_QUERY]}
            found.update((key, decode(value)) for key, value in self._database.rows(_SELECT, asked))
        return found

    def put(self, answers: Mapping[str, Any]) -> None:
        """Returns when the answers are on disk."""
        shared = {"owner": self._owner, "created": timestamp()}
        rows = [{**shared, "key": key, "value": encode(answer)} for key, answer in answers.items()]
        if not rows:
            return
        with self._joining:
            leads, committed = not self._group, self._committed
            self._group += rows
        if leads:
            self._commit_group()
        committed.result()

    def _commit_group(self) -> None:
        # Others join the group for as long as the one before it takes to commit.
        with self._committing:
            with self._joining:
                rows, committed = self._group, self._committed
                self._group, self._committed = [], Future()
            try:
                with self._database.write(self._fence) as connection:
                    connection.execute(self._insert, rows)
            except BaseException as error:
                committed.set_exception(error)
            else:
                committed.set_result(None)
