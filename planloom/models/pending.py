"""One request on its way to a model, as the Future of its reply."""

import threading
from concurrent.futures import Future
from contextlib import AbstractContextManager

from planloom.errors import LimitError, ModelError, SettingsError, redact
from planloom.models.meter import Hold, Meter
from planloom.models.pacing import Attempts, Unfinished
from planloom.models.seam import Model, Reply, Request, RequestRejected

_RESEND = {None: "broke off its reply", "schema_enforcement_failed": "could not fit its reply to the schema"}


class PendingRequest(Future[Reply]):
    """Unlike a plain Future, it can be cancelled again whenever it is waiting for a retry."""

    def __init__(self, model: Model, request: Request, meter: Meter, deadline: float, urgent: bool) -> None:
        super().__init__()
        self.model, self.request, self.meter = model, request, meter
        self.deadline, self.urgent = deadline, urgent
        self.attempts = Attempts()
        # Whoever holds the claim alone may send the job or end it, and an ended job stays claimed.
        self._claim = threading.Lock()
        self.unwanted = False

    def claim(self) -> bool:
        return self._claim.acquire(blocking=False)

    def put_back(self) -> None:
        self._claim.release()

    def running(self) -> bool:
        return self._claim.locked() and not self.done()

    def cancel(self) -> bool:
        self.unwanted = True
        if self.claim():
            super().cancel()
            self.set_running_or_notify_cancel()
        return self.cancelled()

    def send(self, hold: Hold, permit: AbstractContextManager[None]) -> Reply:
        """Make one attempt under `permit`, and settle its hold on the budget."""
        try:
            with permit:
                reply = self._ask()
        except BaseException:
            self.meter.release(hold)
            raise
        self.meter.charge(hold, reply)
        if reply.stop_reason in _RESEND:
            raise Unfinished(f'Model "{self.model.id}" {_RESEND[reply.stop_reason]}.')
        return reply

    def _ask(self) -> Reply:
        try:
            reply = self.model.complete(self.request)
        except (ModelError, LimitError, SettingsError):
            raise
        except Exception as error:
            raise RequestRejected(redact(f'Model "{self.model.id}" raised {type(error).__name__}: {error}')) from error
        if not isinstance(reply, Reply):
            raise ModelError(f'Model "{self.model.id}" returned {type(reply).__name__}. Return Reply(text).')
        return reply
