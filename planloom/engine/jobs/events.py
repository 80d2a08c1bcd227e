"""A job's events on their way to the workspace. Floods are thinned here, before any event has a number.

While events wait, a call's `progress` keeps only its latest figures, and `output` is joined. Past a job's first
`MAX_CALL_EVENTS`, the reads that succeed are only counted, in `calls_made`. Actions and failures are always kept.
"""

import threading
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from planloom.engine.records import Event

MAX_CALL_EVENTS = 2000
_FLOODS = ("progress", "output", "calls_made")


class EventBuffer:
    def __init__(self, to_json: Callable[[Any], Any]) -> None:
        self._to_json = to_json
        self._lock = threading.Lock()
        self._waiting: list[dict[str, Any]] = []
        self._offered: list[dict[str, Any]] = []
        self._call_events = 0
        self._is_counting = False

    def add(self, event: Event) -> None:
        with self._lock:
            kind, data = event.type, dict(event.data)
            if kind in ("call_started", "call_finished"):
                self._call_events += 1
                if kind == "call_started":  # Decided here, so that a call that is seen to start is seen to finish.
                    self._is_counting = self._call_events > MAX_CALL_EVENTS
                if self._is_counting and data["kind"] != "action" and data.get("status") != "failed":
                    if kind == "call_started":
                        return
                    kind, data = "calls_made", {"count": 1}
            new = {"type": kind, "run_id": event.run_id, "step": event.step, "data": data}
            if not (kind in _FLOODS and self._merge(new)):
                self._waiting.append(new)

    def offer(self) -> list[dict[str, Any]]:
        """The events that are not yet stored, as JSON values. They are offered again until `confirm`."""
        with self._lock:
            waiting, self._waiting = self._waiting, []
        self._offered += map(self._to_json, waiting)
        return self._offered

    def confirm(self) -> None:
        self._offered = []

    def _merge(self, new: dict[str, Any]) -> bool:
        for earlier in takewhile(lambda each: each["type"] in _FLOODS, reversed(self._waiting)):
            if all(earlier[name] == new[name] for name in ("type", "run_id", "step")):
                if new["type"] == "progress":
                    earlier["data"] = new["data"]
                else:
                    for name, more in new["data"].items():
                        earlier["data"][name] += more
                return True
        return False
