"""Sends the stored deliveries, and retries them. Each destination has a thread, so a slow one holds up nothing else.

An attempt is counted, and the next one set, before it is made. A server that dies just after a message has arrived
can't have recorded that, so the message is sent again: it arrives at least once.
"""

import logging
import math
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from planloom import background, forks
from planloom.cancellation import Interrupted, Token
from planloom.engine.jobs.schedules.cron import stamp
from planloom.engine.jobs.schedules.destinations import DeliveryError, Destination, destination_problems
from planloom.engine.jobs.schedules.messages import compose
from planloom.engine.session import Session
from planloom.errors import ConflictError, NotFoundError, PlanloomError, StorageError, redact, without_advice
from planloom.storage.schedules import DeliveryRow, Followed, ScheduleRow, ScheduleTable

log = logging.getLogger("planloom")

# After each failed attempt but the last.
RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
_MOST_ATTEMPTS = len(RETRY_SECONDS) + 1
_STOP_SECONDS = 10


class Sender:
    def __init__(self, session: Session) -> None:
        self._session, self._store = session, session.services.store
        self._table = ScheduleTable(self._store.database)
        self._owner = None if session.caller.can_set_options else session.caller.owner
        self._token, self._give_up_at = Token(shield=True), math.inf
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._sending: dict[str, Future[None]] = {}

    def warn_of_unusable(self) -> None:
        """As the server starts, rather than when the first report is due."""
        for name in self._session.settings.destinations:
            for problem in destination_problems(name, self._session.settings):
                log.warning('Nothing can be sent to "%s". %s', name, problem)

    def send_due(self) -> None:
        """It doesn't wait."""
        self._sending = {name: thread for name, thread in self._sending.items() if not thread.done()}
        for name in {each.destination for each in self._due()} - self._sending.keys():
            self._sending[name] = background.start_service(partial(self._send_all, name), "delivery")

    def stop(self) -> None:
        self._give_up_at = min(self._give_up_at, time.monotonic() + _STOP_SECONDS)
        self._token.cancel(Interrupted())

    def join(self, deadline: float) -> bool:
        """After `stop`, whether there is nothing more to wait for. A message that takes long is left to be retried."""
        is_idle = not wait(self._sending.values(), max(0, deadline - time.monotonic())).not_done
        return is_idle or time.monotonic() > self._give_up_at

    def _due(self, **equal: str) -> list[DeliveryRow]:
        now = datetime.now(UTC)
        horizon = now + timedelta(seconds=RETRY_SECONDS[-1], hours=1)
        return self._table.deliveries_due(stamp(now), stamp(horizon), self._owner, **equal)

    def _send_all(self, destination: str) -> None:
        try:
            with suppress(Interrupted), self._token:
                for each in self._due(destination=destination):
                    if self._give_up_at == math.inf and not self._store.locks.is_held(each.id):
                        with suppress(ConflictError), self._store.locks.hold(each.id):  # Another server may be quicker.
                            self._attempt(each.id)
        except StorageError as error:
            log.warning('The messages to "%s" have to wait. %s', destination, error)

    def _attempt(self, delivery_id: str) -> None:
        with self._store.database.read():
            if not (due := self._due(id=delivery_id)):
                return
            [delivery], [followed] = due, self._table.occurrences(id=due[0].occurrence)
            [schedule] = self._table.find(None, id=followed.occurrence.schedule)
        if followed.run_status not in (None, followed.occurrence.status):
            return  # The run has moved on, and what becomes of it will take this one's place.
        if (attempts := delivery.attempts + 1) > _MOST_ATTEMPTS:
            return self._fail(delivery, attempts, "The server stopped during the last attempt.")
        self._table.update_delivery(delivery.id, attempts=attempts, next_attempt=_retry_time(attempts))
        try:
            self._send(delivery, followed, schedule)
        except NotFoundError as error:
            self._fail(delivery, _MOST_ATTEMPTS, str(error))
        except (DeliveryError, PlanloomError) as error:
            self._fail(delivery, attempts, redact(without_advice(str(error))))
        except Exception:
            log.exception("%s could not be written", delivery.id)
            self._fail(delivery, attempts, "The server failed unexpectedly. Its log says why.")
        else:
            sent = stamp(datetime.now(UTC))
            self._table.update_delivery(delivery.id, status="sent", sent=sent, next_attempt=None, error=None)

    def _send(self, delivery: DeliveryRow, followed: Followed, schedule: ScheduleRow) -> None:
        destination = Destination(delivery.destination, self._session.settings)
        destination.send(compose(self._session, schedule, followed.occurrence, delivery, destination.takes_files))

    def _fail(self, delivery: DeliveryRow, attempts: int, reason: str) -> None:
        if attempts >= _MOST_ATTEMPTS:
            log.warning('%s to "%s" has failed for good. %s', delivery.id, delivery.destination, reason)
            self._table.update_delivery(delivery.id, status="failed", next_attempt=None, error=reason)
        else:
            log.warning('%s to "%s" failed, and will be tried again. %s', delivery.id, delivery.destination, reason)
            self._table.update_delivery(delivery.id, next_attempt=_retry_time(attempts), error=reason)


def _retry_time(attempts: int) -> str:
    return stamp(datetime.now(UTC) + timedelta(seconds=RETRY_SECONDS[min(attempts, len(RETRY_SECONDS)) - 1]))
