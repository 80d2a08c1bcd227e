"""A dispatcher that remembers what one trial asked of its models, and what they replied."""

import threading
from concurrent.futures import Future

from planloom.errors import redact
from planloom.evals.results import Exchange
from planloom.models import Dispatcher, Meter, Model, Reply, Request

# Of requests, for the planner and again for everything else, so that a long table can't crowd the planner out.
_KEPT_CHARACTERS = 8_000_000


class RecordingDispatcher(Dispatcher):
    """Every request goes on to the shared dispatcher, whose limit and retries therefore hold."""

    def __init__(self, shared: Dispatcher) -> None:
        super().__init__(shared.concurrency)
        self.peak_context = 0
        self._shared = shared
        self._lock = threading.Lock()
        self._kept: list[tuple[str, Request, Future[Reply]]] = []
        self._characters = {True: 0, False: 0}

    def submit(self, model: Model, request: Request, meter: Meter, *, deadline: float | None = None) -> Future[Reply]:
        future = self._shared.submit(model, request, meter, deadline=deadline)
        self._keep(model, request, future)
        return future

    def complete(
        self,
        model: Model,
        request: Request,
        meter: Meter,
        *,
        deadline: float | None = None,
    ) -> Reply:
        future: Future[Reply] = Future()
        self._keep(model, request, future)
        try:
            future.set_result(self._shared.complete(model, request, meter, deadline=deadline))
        except Exception as error:
            future.set_exception(error)
        return future.result()

    def exchanges(self) -> list[Exchange]:
        """In the order asked, without those that were withdrawn."""
        with self._lock:
            kept = list(self._kept)
        return [_exchange(*each) for each in kept if each[2].done() and not each[2].cancelled()]

    def _keep(self, model: Model, request: Request, future: Future[Reply]) -> None:
        size, is_planning = len(request.system) + len(request.prompt), request.purpose == "plan"
        with self._lock:
            if is_planning:
                self.peak_context = max(self.peak_context, size)
            if self._characters[is_planning] < _KEPT_CHARACTERS:
                self._characters[is_planning] += size
                self._kept.append((model.id, request, future))


def _exchange(model: str, request: Request, future: Future[Reply]) -> Exchange:
    asked = (model, request.purpose, request.system, request.prompt, request.schema)
    if error := future.exception():
        return Exchange(*asked, reply=None, error=redact(str(error)))
    return Exchange(*asked, reply=future.result().text, error=None)
