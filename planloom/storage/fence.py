"""Keeps a holder that has lost a lease from writing or acting.

The leases that code runs under follow it as a context variable, so no write can forget them. A file's lock can't be
lost, so in a SQLite workspace a fence is always empty.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import sqlalchemy as sa

from planloom import forks
from planloom.errors import StorageError
from planloom.storage.schema import leases

# Linux's monotonic clock stops while the machine sleeps, and the database's doesn't.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
# The row's lock lets it be renewed, but keeps anyone from taking it over until the transaction has ended.
_CONFIRM = (
    sa.select(leases.c.name)
    .where(leases.c.name == sa.bindparam("name"), leases.c.token == sa.bindparam("token"))
    .where(leases.c.expires > sa.func.clock_timestamp())
    .with_for_update(read=True, key_share=True)
)


def clock() -> float:
    return time.clock_gettime(_CLOCK)


class LeaseLost(StorageError):
    """`name` is what was held."""

    name = ""


@dataclass(eq=False)
class Lease:
    """`good_until` is on `clock`, and is never later than the row's expiry. A lease that is lost stays lost."""

    engine: sa.Engine
    name: str
    token: str
    good_until: float
    is_lost: bool = False
    has_ended: bool = False

    def is_good(self) -> bool:
        if not self.has_ended and clock() >= self.good_until:
            self.is_lost = True
        return not self.is_lost

    def check(self) -> None:
        if not self.is_good():
            error = LeaseLost(
                f"This process lost its lease on {self.name}: it was paused for longer than lease_seconds, or cut off "
                "from the database. It has saved and begun nothing since, and another may have resumed the work. "
                "Look at how it stands before you start anything afresh, which would repeat its actions."
            )
            error.name = self.name
            raise error


_held: ContextVar[tuple[Lease, ...]] = forks.scopes("leases")


@contextmanager
def under(lease: Lease) -> Iterator[None]:
    _held.set((*_held.get(), lease))
    try:
        yield
    finally:
        lease.is_good()
        lease.has_ended = True
        _held.set(Fence.here().leases)


@dataclass(frozen=True)
class Fence:
    """Some leases, the outermost first."""

    leases: tuple[Lease, ...]

    @classmethod
    def here(cls) -> "Fence":
        # A task that a tool started may outlive the run, and is then no longer a part of it.
        return cls(tuple(lease for lease in _held.get() if not lease.has_ended))

    def check(self) -> None:
        """Raises `LeaseLost` if one may have lapsed, by this process's own clock. It asks nobody."""
        for lease in self.leases:
            lease.check()

    def confirm(self, connection: sa.Connection) -> None:
        """Raises `LeaseLost` unless each is still held, and will be until this transaction ends."""
        for lease in self.leases:
            if lease.engine is connection.engine and lease.is_good() and not lease.has_ended:
                found = connection.scalar(_CONFIRM, {"name": lease.name, "token": lease.token})
                # Its holder may have let go of it, in good order, while this asked.
                lease.is_lost |= found is None and not lease.has_ended
            lease.check()
