"""A request between its being queued and its reply."""

import math
import threading
from concurrent.futures import Future
from contextlib import AbstractContextManager

from planloom import forks
from planloom.cancellation import Token
from planloom.errors import LimitError, ModelError, SettingsError, redact
from planloom.models.meter import Meter, Reservation
from planloom.models.pacing import Attempts, Unfinished
from planloom.models.protocol import Model, Reply, Request, RequestRejected

_RESEND = {None: "broke off its reply", "schema_enforcement_failed": "could not fit its reply to the schema"}


class PendingRequest(Future[Reply]):
    """The future of one reply. Unlike a plain Future, it can be cancelled whenever it is waiting for a retry."""

    def __init__(self, model: Model, request: Request, meter: Meter, deadline: float | None, urgent: bool) -> None:
        super().__init__()
        self.model, self.request, self.meter = model, request, meter
        self.deadline, self.urgent = math.inf if deadline is None else deadline, urgent
        self.attempts = Attempts()
        # Whoever holds the claim alone may send the request or end it, and an ended one stays claimed.
        self._claim = threading.Lock()
        self.cancel_requested = False

    def claim(self) -> bool:
        return self._claim.acquire(blocking=False)

    def unclaim(self) -> None:
        self._claim.release()

    def running(self) -> bool:
        return self._claim.locked() and not self.done()

    def cancel(self) -> bool:
        self.cancel_requested = True
        if self.claim():
            super().cancel()
            self.set_running_or_notify_cancel()
        return self.cancelled()

    def send(self, reservation: Reservation, permit: AbstractContextManager[None]) -> Reply:
        """Make one attempt under `permit`, and charge or release its reservation."""
        try:
            with permit:
                reply = self._ask()
        except BaseException:
            self.meter.release(reservation)
            raise
        self.meter.charge(reservation, reply)
        if reply.stop_reason in _RESEND:
            raise Unfinished(f'Model "{self.model.id}" {_RESEND[reply.stop_reason]}.')
        return reply

    def _ask(self) -> Reply:
        try:
            # A reply is paid for and cached, so the model's own work is never cut short.
            with Token(shield=True), forks.contained():
                reply = self.model.complete(self.request)
        except (ModelError, LimitError, SettingsError):
            raise
        except Exception as error:
            raise RequestRejected(redact(f'Model "{self.model.id}" raised {type(error).__name__}: {error}')) from error
        if not isinstance(reply, Reply):
            raise ModelError(f'Model "{self.model.id}" returned {type(reply).__name__}. Return Reply(text).')
        return reply
