"""Tells a 400 that a row has earned from one that every request would get.

Servers word them in too many ways to go by the message. So when requests keep being rejected, one more is sent with
nothing of any row in it. If that is rejected too, the run ends.
"""

from collections.abc import Callable
from dataclasses import replace

from planloom import forks
from planloom.errors import ModelError
from planloom.models import Reply, Request, RequestRejected
from planloom.primitives.task import RowFailure, Task

# Rejections in a row that call for a test, once a request of their kind has been answered. Before that, one does.
_FEWEST_IN_A_ROW = 3
_PLAIN_INPUT, _PLAIN_INSTRUCTIONS = "Hello.", "Reply briefly."


class Rejected(RowFailure):
    """The provider answered 400, and didn't say that the row was the cause."""


class Rejections:
    """One run's, shared by its calls and its prefetch. Each primitive's requests are judged apart."""

    def __init__(self) -> None:
        self._lock = forks.lock()
        # By purpose: the task of each rejection since the last reply, and how many of them call for a test.
        self._in_a_row: dict[str, list[str]] = {}
        self._patience: dict[str, int] = {}
        self._verdicts: dict[str, str] = {}

    def note(self, task: Task, outcome: object) -> None:
        with self._lock:
            if isinstance(outcome, Rejected):
                self._in_a_row.setdefault(task.purpose, []).append(task.digest)
            else:
                self._in_a_row.pop(task.purpose, None)
                self._patience.setdefault(task.purpose, _FEWEST_IN_A_ROW)

    def unexplained(self, task: Task) -> int:
        """How many requests have been rejected in a row, or 0 while that is too few to call for a test."""
        count = len(self._in_a_row.get(task.purpose, ()))
        return count if count >= self._patience.get(task.purpose, 1) else 0

    def require_accepted(self, task: Task) -> None:
        """Raises what a test has already found, such as one that prefetch made."""
        if verdict := self._verdicts.get(task.digest):
            raise ModelError(verdict)

    def test(self, task: Task, complete: Callable[[Request], Reply]) -> None:
        """Raises ModelError if the rows are not the cause. Each test that passes makes the next wait twice as long."""
        with self._lock:
            if not self.unexplained(task):
                return
            rejected = self._in_a_row.pop(task.purpose)
            self._patience[task.purpose] = max(_FEWEST_IN_A_ROW, 2 * self._patience.get(task.purpose, 1))
        request = task.request(_PLAIN_INPUT)
        if len(set(rejected)) == len(rejected):  # A loop may put each row in the instructions.
            request = replace(request, system=_PLAIN_INSTRUCTIONS)
        try:
            complete(request)
        except RequestRejected as rejection:
            if rejection.may_be_general:
                verdict = (
                    f"{rejection} It rejects a request with no row in it too, so no more were sent. "
                    f"{rejection.FIX} `planloom doctor --live` shows which requests work."
                )
                self._verdicts[task.digest] = verdict
                raise ModelError(verdict) from None
