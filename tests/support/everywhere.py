"""`pytest --shared-workspace`: every workspace folder that a test opens gets its own PostgreSQL database and S3 prefix.

A child process gets, through the environment, those of the folder that its test opened last.
"""

import os
from contextlib import contextmanager

import pytest

from planloom.storage import Store


class Placer:
    def __init__(self, postgres, s3):
        self._postgres, self._s3 = postgres, s3
        self._places, self._unused, self._urls = {}, None, set()

    @contextmanager
    def placing(self):
        original = Store.__init__

        def opened(store, workspace, database=None, blobs=None, lease_seconds=30):
            if database is None or database in self._urls:
                database, blobs = self._place_of(workspace)
            original(store, workspace, database, blobs, lease_seconds)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Store, "__init__", opened)
            yield self

    @contextmanager
    def one_test(self):
        lasting = dict(self._places)
        self._unused = first = self._new()
        self._announce(first)
        try:
            yield
        finally:
            for database, _ in {first, *self._places.values()} - set(lasting.values()):
                self._postgres.run(f"DROP DATABASE {database.rpartition('/')[2]} WITH (FORCE)")
            self._places, self._unused = lasting, None
            for name in ("PLANLOOM_DATABASE", "PLANLOOM_BLOBS"):
                os.environ.pop(name, None)

    def _place_of(self, folder):
        if folder not in self._places:
            self._places[folder], self._unused = self._unused or self._new(), None
        self._announce(self._places[folder])
        return self._places[folder]

    def _new(self):
        self._urls.add(url := self._postgres.url(self._postgres.create()))
        return url, self._s3.create()

    def _announce(self, place):
        os.environ["PLANLOOM_DATABASE"], os.environ["PLANLOOM_BLOBS"] = place
