"""A job's events on their way to the workspace. Floods are thinned here, before any event has a number.

While events wait, a call's `progress` keeps only its latest figures, and `output` is joined. Past a job's first
`MAX_CALL_EVENTS`, the reads that succeed are only counted, in `calls_made`. Actions and failures are always told.
"""

import threading
from itertools import takewhile
from typing import Any

from planloom import Event
from planloom.interfaces.http.values import whole

MAX_CALL_EVENTS = 2000
_FLOODS = ("progress", "output", "calls_made")


class EventBuffer:
    def __init__(self) -> None:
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
            told = {"type": kind, "run_id": event.run_id, "step": event.step, "data": data}
            if not (kind in _FLOODS and self._merge(told)):
                self._waiting.append(told)

    def offer(self) -> list[dict[str, Any]]:
        """The events that are not yet stored, as JSON values. They are offered again until `confirm`."""
        with self._lock:
            waiting, self._waiting = self._waiting, []
        self._offered += [{**event, "step": whole(event["step"]), "data": whole(event["data"])} for event in waiting]
        return self._offered

    def confirm(self) -> None:
        self._offered = []

    def _merge(self, told: dict[str, Any]) -> bool:
        for earlier in takewhile(lambda each: each["type"] in _FLOODS, reversed(self._waiting)):
            if all(earlier[name] == told[name] for name in ("type", "run_id", "step")):
                if told["type"] == "progress":
                    earlier["data"] = told["data"]
                else:
                    for name, more in told["data"].items():
                        earlier["data"][name] += more
                return True
        return False
