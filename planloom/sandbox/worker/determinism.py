"""Makes a worker's clock, time zone and randomness depend on its program alone."""

import importlib.resources
import logging
import os
import random
import time
import uuid
import zoneinfo
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute
import time_machine

_STOPWATCHES = ("monotonic", "perf_counter", "process_time", "thread_time")
_NANOSECONDS = 10**9


class _Stopwatch:
    """Elapsed time that counts sleeps, and a microsecond for each reading so that a rate never divides by zero."""

    def __init__(self, sleep: Callable[[float], None]) -> None:
        self._sleep = sleep
        self._elapsed = 0

    def nanoseconds(self) -> int:
        self._elapsed += 1000
        return self._elapsed

    def seconds(self) -> float:
        return self.nanoseconds() / _NANOSECONDS

    def sleep(self, seconds: float, /) -> None:
        self._sleep(seconds)
        self._elapsed += round(seconds * _NANOSECONDS)


def freeze_clock(now: datetime, timezone: str) -> None:
    time_machine.travel(now.astimezone(UTC), tick=False).start()
    if timezone != "UTC":
        # Given a name that the system lacks, the C library silently uses UTC. The tzdata package has them all.
        installed = any(Path(folder, timezone).is_file() for folder in zoneinfo.TZPATH)
        os.environ["TZ"] = timezone if installed else f":{importlib.resources.files('tzdata') / 'zoneinfo' / timezone}"
        time.tzset()
    stopwatch = _Stopwatch(time.sleep)
    for name in _STOPWATCHES:
        setattr(time, name, stopwatch.seconds)
        setattr(time, f"{name}_ns", stopwatch.nanoseconds)
    time.sleep = stopwatch.sleep  # type: ignore[assignment]
    vars(time).update(
        clock_gettime=lambda clock: time.time() if clock == time.CLOCK_REALTIME else stopwatch.seconds(),
        clock_gettime_ns=lambda clock: time.time_ns() if clock == time.CLOCK_REALTIME else stopwatch.nanoseconds(),
    )
    # A log record's relativeCreated counts from here, in nanoseconds since Python 3.13.
    vars(logging)["_startTime"] = time.time_ns() if isinstance(vars(logging)["_startTime"], int) else time.time()


def resolve_now(value: object) -> object:
    """numpy's words "now" and "today" as the frozen clock's ISO text. Any other value is unchanged."""
    match value.lower() if isinstance(value, str) else None:
        case "now":
            return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="seconds")
        case "today":
            return datetime.now().date().isoformat()
    return value


def seed_randomness(seed: int) -> None:
    """Seeds the shared generators, and feeds every request for fresh entropy from one seeded stream."""
    entropy = random.Random(f"entropy {seed:x}")
    seed_generator, arrow_random = random.Random.seed, vars(pyarrow.compute)["random"]

    def seed_from_stream(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(self, entropy.getrandbits(128) if a is None else a, version)

    def arrow_from_stream(n: int, *, initializer: Any = "system", **options: Any) -> Any:
        return arrow_random(
            n, initializer=entropy.getrandbits(63) if initializer == "system" else initializer, **options
        )

    vars(pyarrow.compute)["random"] = arrow_from_stream
    random.seed(seed)
    np.random.seed(entropy.getrandbits(32))
    random.Random.seed = seed_from_stream  # type: ignore[method-assign]
    # The module's functions are methods that were bound to its hidden generator on import.
    vars(random)["seed"] = vars(random)["_inst"].seed
    # uuid4 reads the first. SystemRandom, secrets and numpy's default_rng read the second.
    vars(os)["urandom"] = vars(random)["_urandom"] = entropy.randbytes
    # Otherwise uuid1 holds this machine's network address.
    vars(uuid)["_node"] = entropy.getrandbits(48) | 1 << 40
