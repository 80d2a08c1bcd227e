"""A plan can hand a library a value that nothing foresaw. What that raises is the run's failure, not its caller's."""

import logging
import traceback

from planloom import interrupts
from planloom.cancellation import Stop
from planloom.errors import PlanloomError, redact
from planloom.text import shorten

log = logging.getLogger("planloom")


def is_unexpected(error: BaseException) -> bool:
    """Not ours, and not what the program's own signal handler raised."""
    is_foreign = isinstance(error, Exception) and not isinstance(error, PlanloomError | Stop)
    return is_foreign and not interrupts.came_from_a_handler(error)


def explained(error: BaseException) -> str:
    # Logged without its message, which may quote data.
    log.debug("Unexpected %s at:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__, -8)))
    if isinstance(error, RecursionError):
        return "a value or a query is nested too deeply."
    if "integer string conversion" in str(error):
        return "a whole number has too many digits."
    text = redact(str(error)).encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {shorten(text, 500).rstrip('.')}."
