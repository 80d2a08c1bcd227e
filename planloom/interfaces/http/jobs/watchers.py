"""The requests that wait on jobs. They wait on the event loop, so any number of them costs no thread."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from planloom import Answer, Plan, Run
from planloom.storage.jobs import JobRow


class Ended(NamedTuple):
    """A job's last state. `record` is its result, where its worker had that in hand."""

    row: JobRow
    record: Run | Answer | Plan | None = None


class Watch:
    def __init__(self, *, hears_events: bool) -> None:
        self.hears_events = hears_events
        self.ended: Ended | None = None
        self._loop, self._news = asyncio.get_running_loop(), asyncio.Event()

    async def news(self, seconds: float | None = None) -> bool:
        """Whether the job may have changed, since the last call or within so long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        has_news = self._news.is_set()
        self._news.clear()
        return has_news

    def wake(self) -> None:
        with suppress(RuntimeError):  # Its loop has closed.
            self._loop.call_soon_threadsafe(self._news.set)


class Watchers:
    """Any thread may tell them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watches: dict[str, list[Watch]] = {}

    @contextmanager
    def watch(self, job_id: str, *, hears_events: bool) -> Iterator[Watch]:
        watch = Watch(hears_events=hears_events)
        with self._lock:
            self._watches.setdefault(job_id, []).append(watch)
        try:
            yield watch
        finally:
            with self._lock:
                self._watches[job_id].remove(watch)
                if not self._watches[job_id]:
                    del self._watches[job_id]

    def watched(self) -> list[str]:
        with self._lock:
            return list(self._watches)

    def tell_of_events(self, job_id: str) -> None:
        for watch in self._of(job_id):
            if watch.hears_events:
                watch.wake()

    def tell_of_end(self, job_id: str, ended: Ended | None = None) -> None:
        """With no `ended`, each looks for itself."""
        for watch in self._of(job_id):
            watch.ended = ended or watch.ended
            watch.wake()

    def _of(self, job_id: str) -> list[Watch]:
        with self._lock:
            return list(self._watches.get(job_id, ()))
