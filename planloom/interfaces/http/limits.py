"""What the server takes on, and from where. The command line imports this, so it imports nothing heavy."""

from dataclasses import dataclass

from planloom.errors import UsageError

_MOST = 100_000


@dataclass(frozen=True)
class Limits:
    # Jobs that run at once, and jobs of each owner's that may wait behind them.
    workers: int = 8
    max_queued: int = 100
    max_body_mb: float = 16
    max_upload_mb: float = 256
    # The host names, besides loopback's, under which browsers reach the server.
    hosts: tuple[str, ...] = ()
    keep_jobs_days: float = 7
    # Under the ten seconds after which Docker kills a container that it has asked to stop.
    stop_seconds: float = 5

    def __post_init__(self) -> None:
        for name in ("max_body_mb", "max_upload_mb", "keep_jobs_days", "stop_seconds"):
            if not 0 < (value := getattr(self, name)) <= _MOST:
                raise UsageError(f"--{name.replace('_', '-')} is above 0 and at most {_MOST:,}, not {value:g}.")
