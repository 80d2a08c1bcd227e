"""What the server takes on, and from where. The command line imports this, so it imports nothing heavy."""

import re
from dataclasses import dataclass, field

from planloom.errors import UsageError

_MOST = 100_000
SECRET_HEADER = "X-Planloom-Proxy-Secret"


@dataclass(frozen=True)
class Proxy:
    """A proxy that signs people in. The headers' names are those that oauth2-proxy sends."""

    secret: str = field(repr=False)
    user_header: str = "X-Forwarded-User"
    groups_header: str = "X-Forwarded-Groups"

    def __post_init__(self) -> None:
        names = {name.lower() for name in (self.user_header, self.groups_header, SECRET_HEADER)}
        if len(names) < 3 or not all(re.fullmatch(r"[a-z0-9_-]+", name) for name in names):
            raise UsageError(
                f"--user-header and --groups-header each name a header of its own, such as {Proxy.user_header}."
            )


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
    proxy: Proxy | None = None

    def __post_init__(self) -> None:
        for name in ("max_body_mb", "max_upload_mb", "keep_jobs_days", "stop_seconds"):
            if not 0 < (value := getattr(self, name)) <= _MOST:
                raise UsageError(f"--{name.replace('_', '-')} is above 0 and at most {_MOST:,}, not {value:g}.")
