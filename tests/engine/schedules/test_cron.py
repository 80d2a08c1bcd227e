"""When an expression is due, through changes of the clocks."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from planloom import UsageError
from planloom.engine.jobs.schedules.cron import MOST_COUNTED, Cron

CHANGES = [
    ("Europe/Paris", "2025-03-30"),
    ("Europe/Paris", "2025-10-26"),
    ("America/New_York", "2025-11-02"),
    ("America/Santiago", "2025-09-07"),
    ("America/Santiago", "2025-04-06"),
    ("Australia/Lord_Howe", "2025-10-05"),
    ("Australia/Lord_Howe", "2025-04-06"),
]


def times(expression, zone, start, count):
    moment, found = datetime.fromisoformat(start), []
    for _ in range(count):
        found.append(moment := Cron(expression, zone).after(moment))
    return [f"{each.astimezone(ZoneInfo(zone)):%d %H:%M%z}" for each in found]


@pytest.mark.parametrize(
    ("expression", "start", "due"),
    [
        ("30 2 * * *", "2025-03-29T12:00Z", ["30 03:00+0200", "31 02:30+0200"]),
        ("0,30 2 * * *", "2025-03-29T12:00Z", ["30 03:00+0200", "31 02:00+0200"]),
        ("30 2 * * *", "2025-10-25T12:00Z", ["26 02:30+0200", "27 02:30+0100"]),
        ("30 2 * * *", "2025-10-26T01:10Z", ["27 02:30+0100"]),
        ("@hourly", "2025-10-25T23:30Z", ["26 02:00+0200", "26 02:00+0100", "26 03:00+0100"]),
        ("0 7 L * *", "2025-02-01T00:00Z", ["28 07:00+0100", "31 07:00+0200"]),
    ],
)
def test_a_time_that_is_skipped_or_repeated_is_due_once(expression, start, due):
    assert times(expression, "Europe/Paris", start, len(due)) == due


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_any_daily_time_is_due_once_a_day_from_wherever_it_is_asked(zone, day):
    draw, start = random.Random(day), datetime.fromisoformat(f"{day}T00:00Z") - timedelta(days=2)
    for hour in (0, 1, 2, 3, 23, draw.randrange(24)):
        cron, due = Cron(f"{draw.randrange(60)} {hour} * * *", zone), [start]
        for _ in range(5):
            due.append(cron.after(due[-1]))
        days = [each.astimezone(ZoneInfo(zone)).date() for each in due[1:]]
        assert [(b - a).days for a, b in pairwise(days)] == [1] * 4
        for moment in (start + timedelta(minutes=17 * n) for n in range(300)):
            assert cron.after(moment) == min(each for each in due if each > moment)


def test_the_latest_of_very_many_missed_times_is_found():
    first, now = datetime(2001, 1, 1, tzinfo=UTC), datetime(2025, 3, 10, 6, 7, 30, tzinfo=UTC)
    assert Cron("*/5 * * * *", "UTC").latest(first, now) == (now.replace(minute=5, second=0), MOST_COUNTED)


@pytest.mark.parametrize(
    "cron", ["", "daily", "* * * * * *", "61 * * * *", "0 0 30 2 *", "0 0 * * 1#9", "0 0 * * 1#1/2", "@reboot", None, 7]
)
def test_what_is_no_cron_expression_is_refused(engine, daily, cron):
    with pytest.raises(UsageError, match="cron expression"):
        daily(engine, cron=cron)
    assert engine.schedules.list() == []
