"""What the server takes on, and from where."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    # Jobs that run at once, and jobs that may wait behind them.
    workers: int = 8
    max_queued: int = 100
    max_body_mb: float = 16
    max_upload_mb: float = 256
    # The host names, besides loopback's, under which browsers reach the server.
    hosts: tuple[str, ...] = ()
