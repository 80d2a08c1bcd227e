"""A run's calls with their results, keyed by content and occurrence rather than by position."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from planloom.data import Doubt
from planloom.sandbox import Failure
from planloom.storage.packing import BlobReader, unpack
from planloom.storage.runs import Entry, Slot
from planloom.text import short_repr

_SHOWN_CHARACTERS = 160


class Journal:
    """The entries in memory. It knows which of them have changed since they were last saved."""

    def __init__(self, entries: Iterable[Entry], blobs: BlobReader) -> None:
        self._blobs = blobs
        self._entries = {entry.slot: entry for entry in entries}
        self._action_keys = {entry.spelling: entry.key for entry in self if entry.kind == "action"}
        self._serials = count(max((entry.serial for entry in self), default=-1) + 1)
        self.unsaved: dict[int, Entry] = {}
        self.dropped: list[Entry] = []

    def __iter__(self) -> Iterator[Entry]:
        return iter(list(self._entries.values()))

    def get(self, slot: Slot) -> Entry | None:
        return self._entries.get(slot)

    def action_key(self, spelling: str) -> str | None:
        """The key of an action that was written this way before, whatever its tool's defaults are now."""
        return self._action_keys.get(spelling)

    def serial(self, slot: Slot) -> int:
        return entry.serial if (entry := self._entries.get(slot)) else next(self._serials)

    def put(self, entry: Entry) -> None:
        self._entries[entry.slot] = self.unsaved[entry.serial] = entry

    def drop(self, entry: Entry) -> None:
        del self._entries[entry.slot]
        self.unsaved.pop(entry.serial, None)
        self.dropped.append(entry)

    def set_aside(self, entries: Iterable[Entry]) -> None:
        """Takes settled calls out of the run's order. The plan still gets their results, should it come to them."""
        for entry in entries:
            if entry.was_made:
                self.put(entry._replace(position=-1))
            elif entry.status == "succeeded" and not entry.note("stored"):
                self.put(entry._replace(status="prepared"))
            else:
                self.drop(entry)

    def mark_saved(self) -> None:
        self.unsaved, self.dropped = {}, []

    def result(self, entry: Entry) -> Any:
        """What the plan was given: a value or a `Failure`."""
        if entry.status == "failed":
            return failure_of(entry.kind, entry.note("error", ""))
        return None if entry.result is None else unpack(entry.result, self._blobs)

    def written(self, entry: Entry) -> str:
        arguments = unpack(entry.arguments, self._blobs)
        return written(entry.name, [], arguments if isinstance(arguments, dict) else {})


def written(name: str, args: list[Any], kwargs: dict[str, Any]) -> str:
    """A call as a message quotes it."""
    parts = [short_repr(value, _SHOWN_CHARACTERS) for value in args]
    parts += [f"{key}={short_repr(value, _SHOWN_CHARACTERS)}" for key, value in kwargs.items()]
    return f"{name}({', '.join(parts)})"


def failure_of(kind: str, message: str) -> Failure:
    """What a plan is given when a call of this kind fails, whether now or in the record."""
    return Failure("PrimitiveError" if kind == "primitive" else "ToolError", message)


def call_id(run_id: str, slot: Slot) -> str:
    """It names its run, so an id is enough to find a call."""
    return f"call_{run_id.removeprefix('run_')}_{slot[0][:12]}_{slot[1]}"


def doubts_of(entries: Iterable[Entry]) -> list[Doubt]:
    return [Doubt(**doubt) for entry in entries for doubt in entry.note("doubts", ())]
