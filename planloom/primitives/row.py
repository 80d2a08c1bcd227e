"""One row on its way to an answer. It moves on the dispatcher's threads, so it needs nobody to be waiting for it."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any

from planloom.models import Reply, Request, RequestRejected
from planloom.primitives.task import BadReply, Failure, Task


class Row:
    """`outcome` gets the answer, after `keep` has stored it; or a Failure; or the error that ends the run."""

    def __init__(
        self, task: Task, text: str, send: Callable[[Request], Future[Reply]], keep: Callable[[Any], None]
    ) -> None:
        self.outcome: Future[Any] = Future()
        self.abandoned = False
        self._task, self._text, self._send, self._keep = task, text, send, keep
        self._request: Future[Reply] | None = None
        self._asked_again = False

    def start(self) -> None:
        self._guarded(lambda: self._ask(None))

    def abandon(self) -> None:
        """Spends nothing more. A reply that is already on its way is still kept."""
        self.abandoned = True
        if request := self._request:
            request.cancel()

    def _ask(self, fault: str | None) -> None:
        if self.abandoned:
            raise CancelledError
        self._request = request = self._send(self._task.request(self._text, fault))
        request.add_done_callback(lambda done: self._guarded(lambda: self._receive(done)))
        if self.abandoned:
            request.cancel()

    def _receive(self, request: Future[Reply]) -> None:
        self._request = None
        try:
            outcome = self._task.read(request.result())
        except RequestRejected as rejection:
            outcome = Failure(str(rejection).rstrip("."))
        except BadReply as fault:
            if not self._asked_again:
                self._asked_again = True
                self._ask(str(fault))
                return
            outcome = Failure(f"asked twice, and {fault}")
        if not isinstance(outcome, Failure):
            self._keep(outcome)
        self.outcome.set_result(outcome)

    def _guarded(self, step: Callable[[], None]) -> None:
        """A future swallows what its callbacks raise, which would leave the caller waiting for ever."""
        try:
            step()
        except BaseException as error:
            self.outcome.set_exception(error)
