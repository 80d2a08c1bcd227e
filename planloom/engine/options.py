"""The options that `run` and `ask` share, and the events that they report."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from datetime import MAXYEAR, MINYEAR, datetime
from typing import Any, TypedDict, get_args

from planloom import forks, interrupts
from planloom.cancellation import Token
from planloom.engine.records import Event
from planloom.engine.settings import Actions, Settings, known_zone
from planloom.errors import UsageError, suggest

log = logging.getLogger("planloom")

OnEvent = Callable[[Event], object]


class OptionKeywords(TypedDict, total=False):
    actions: Actions | None
    cache: bool
    now: datetime | None
    timezone: str | None
    on_event: OnEvent | None
    key: str | None


@dataclass(frozen=True)
class Options:
    actions: Actions
    timezone: str
    cache: bool = True
    now: datetime | None = None
    on_event: OnEvent | None = None
    key: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], settings: Settings) -> "Options":
        """The caller's keywords, checked, over the settings' defaults."""
        names = [field.name for field in fields(cls)]
        for name in given.keys() - names:
            raise UsageError(f'There is no option "{name}".{suggest(name, names)} The options are {", ".join(names)}.')
        chosen = {name: value for name, value in given.items() if value is not None}
        options = cls(**{"actions": settings.actions, "timezone": settings.timezone, **chosen})
        if options.actions not in get_args(Actions):
            raise UsageError(f'actions is "ask", "allow" or "deny", not {options.actions!r}.')
        if not isinstance(options.cache, bool):
            raise UsageError(f"cache is True or False, not {options.cache!r}.")
        if options.now is not None and (not isinstance(options.now, datetime) or options.now.utcoffset() is None):
            raise UsageError("now is a datetime with a zone, such as datetime(2026, 1, 31, tzinfo=UTC).")
        if options.now is not None and options.now.year in (MINYEAR, MAXYEAR):  # Another zone may have no such day.
            raise UsageError(f"now lies between the years {MINYEAR + 1} and {MAXYEAR - 1}.")
        if options.key is not None and not (isinstance(options.key, str) and options.key.isprintable() and options.key):
            raise UsageError("key is printable text, and not empty.")
        if options.on_event is not None and not callable(options.on_event):
            raise UsageError("on_event is a function that takes an Event.")
        known_zone(options.timezone)
        return options


def stricter(one: Actions, other: Actions) -> Actions:
    return min(one, other, key=("deny", "ask", "allow").index)


def emit(on_event: OnEvent | None, event: Event) -> None:
    """A callback's exception never fails a run, and what a callback does is no part of the work that it watches."""
    if on_event is not None:
        try:
            with Token(shield=True), forks.contained(), interrupts.allowed():
                on_event(event)
        except Exception:
            log.exception("The on_event callback failed on a %s event", event.type)
