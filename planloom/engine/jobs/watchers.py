"""The requests that wait on jobs. They wait on the event loop, so any number of them costs no thread."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from planloom import forks
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Run
from planloom.storage.jobs import JobRow, Numbered

# A listener that falls further behind than this reads the workspace.
_KEPT_BATCHES = 8


class Ended(NamedTuple):
    """A job as its worker left it, and the events that were stored with its end."""

    job: JobRow
    result: Run | Answer | Plan | None
    events: list[Numbered]


class Watch:
    """`batches` and `ended` only save a look at the workspace, which has it all."""

    def __init__(self, *, hears_events: bool) -> None:
        self.hears_events = hears_events
        self.batches: deque[list[Numbered]] = deque(maxlen=_KEPT_BATCHES)
        self.ended: Ended | None = None
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()

    async def changed(self, seconds: float | None = None) -> bool:
        """Whether the job may have changed, since the last call or within so long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        has_changed = self._changed.is_set()
        self._changed.clear()
        return has_changed

    def wake(self) -> None:
        with suppress(RuntimeError):  # Its loop has closed.
            self._loop.call_soon_threadsafe(self._changed.set)


class Watchers:
    """Any thread may notify them."""

    def __init__(self) -> None:
        self._lock = forks.lock()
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

    def notify_events(self, job_id: str, events: list[Numbered]) -> None:
        """With no `events`, each looks for itself."""
        for watch in self._of(job_id):
            if watch.hears_events:
                watch.batches.append(events)
                watch.wake()

    def notify_end(self, job_id: str, ended: Ended | None = None) -> None:
        """With no `ended`, each looks for itself."""
        for watch in self._of(job_id):
            if watch.hears_events:
                watch.batches.append(ended.events if ended else [])
            watch.ended = ended or watch.ended
            watch.wake()

    def _of(self, job_id: str) -> list[Watch]:
        with self._lock:
            return list(self._watches.get(job_id, ()))
