"""When a cron expression is due in a time zone. Moments go in and come out in UTC.

cronsim follows Debian's cron when the clocks change: a fixed time that doesn't exist is due at the end of the gap, one
that occurs twice is due the first time, and an expression with * for its hour or minute goes by elapsed time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from planloom.errors import UsageError
from planloom.text import short_repr

MOST_COUNTED = 1000
_LONGEST = 500
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_HOW = 'Give the minute, hour, day of the month, month and day of the week: "0 7 * * MON" is Mondays at 7:00.'


def stamp(moment: datetime) -> str:
    """As times are stored."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Cron:
    expression: str
    timezone: str

    def first_after(self, now: datetime) -> datetime:
        """As `after`, for an expression that has not been checked."""
        from cronsim import CronSimError

        text = self.expression
        if not isinstance(text, str) or len(text) > _LONGEST or len(self._fields.split()) != 5:
            raise UsageError(f"{short_repr(text)} is not a cron expression of five fields. {_HOW}")
        try:
            first = self.after(now)
        except (CronSimError, ValueError, TypeError, AssertionError) as error:
            reason = error if isinstance(error, CronSimError) else "Bad field"
            raise UsageError(f"{short_repr(text)} is not a cron expression. {reason}. {_HOW}") from None
        if first is None:
            raise UsageError(f"The cron expression {short_repr(text)} is never due.")
        return first

    def after(self, moment: datetime) -> datetime | None:
        return next(self._times_after(moment), None)

    def latest(self, first: datetime, now: datetime) -> tuple[datetime, int]:
        """The last time from the due time `first` up to `now`, and how many came before it, up to `MOST_COUNTED`."""
        passed = [first, *islice(self._between(first, now), MOST_COUNTED)]
        if len(passed) <= MOST_COUNTED:
            return passed[-1], len(passed) - 1
        span = timedelta(minutes=1)
        while not (recent := list(self._between(now - span, now))):
            span *= 2
        return recent[-1], MOST_COUNTED

    @property
    def _fields(self) -> str:
        return _NAMED.get(self.expression.strip().lower(), self.expression)

    def _between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        return takewhile(lambda due: due <= end, self._times_after(start))

    def _times_after(self, moment: datetime) -> Iterator[datetime]:
        from cronsim import CronSim

        for local in CronSim(self._fields, moment.astimezone(ZoneInfo(self.timezone))):
            # From inside a repeated hour, it gives the times of that hour's first pass.
            if (due := local.astimezone(UTC)) > moment:
                yield (moment := due)
