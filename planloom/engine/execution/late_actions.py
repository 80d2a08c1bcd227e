"""Actions whose answer did not come in time, and which may take effect all the same."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from planloom import background
from planloom.engine import holding
from planloom.errors import ConflictError, PlanloomError
from planloom.storage import Repositories

NO_ANSWER = " No answer came, so it may have happened."
# Each client library has exceptions of its own, which share only such names.
_UNANSWERED = re.compile(
    r"Time(d)?[Oo]ut|Deadline|Disconnect|Connection(Error|Lost|Closed)|IncompleteRead|ChunkedEncoding|EOFError"
    r"|^(Remote)?ProtocolError|^(Read|Network)Error"
)
_NEVER_SENT = re.compile(r"ConnectionRefused|Connect(Error|Timeout)|NewConnectionError|gaierror")
_PATIENCE_SECONDS = 5
# For an action that has only just returned.
_GRACE_SECONDS = 1


def had_no_answer(error: BaseException) -> bool:
    """Whether it is, or was caused by, a time-out or a dropped connection."""
    names = [kind.__name__ for cause in _causes(error, set()) for kind in type(cause).__mro__]
    return any(map(_UNANSWERED.search, names)) and not any(map(_NEVER_SENT.search, names))


def watch(repos: Repositories, run_id: str, action: str, succeeds: Callable[[], bool]) -> None:
    """Holds a lock for as long as an abandoned action runs, which every process can see, and then says how it ended."""
    is_held = threading.Event()

    def hold() -> None:
        with suppress(PlanloomError):
            with repos.store.locks.hold(_lock(run_id)):
                is_held.set()
                has_succeeded = succeeds()
            if has_succeeded and holding.wait_until_free(repos.store, run_id, _PATIENCE_SECONDS):
                with repos.transaction():
                    if (row := repos.runs.get(run_id)).status == "in_doubt":
                        warning = f"{action} has since returned with no error, so it seems to have happened."
                        repos.runs.update(run_id, warnings=[*row.warnings, warning])
        is_held.set()

    background.start_service(hold, "late-action")
    is_held.wait(_PATIENCE_SECONDS)


def require_ended(repos: Repositories, run_id: str) -> None:
    if not holding.wait_until_free(repos.store, _lock(run_id), _GRACE_SECONDS):
        raise ConflictError(
            f"The action of {run_id} is still running, so it may yet happen. Wait for it to end, or end its process, "
            "and then find out whether it happened."
        )


def _lock(run_id: str) -> str:
    return f"{run_id}-action"


def _causes(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        for cause in (
            *(error.exceptions if isinstance(error, BaseExceptionGroup) else ()),
            error.__cause__ or error.__context__,
        ):
            yield from _causes(cause, seen)
