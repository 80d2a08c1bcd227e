"""`Sandbox` chooses the isolation, and gives each run a worker that is gone when the run is."""

import functools
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from planloom.errors import SandboxError, UsageError
from planloom.sandbox import layout, pool
from planloom.sandbox.confinement import kernel_obstacle
from planloom.sandbox.conversation import Conversation, NotStartedError
from planloom.sandbox.policy import RefusedError, check_size
from planloom.sandbox.records import Fault, Host, Isolation, Program

# The spare may have died while it waited, and then its parent may turn out to be dying too.
_ATTEMPTS = 3


class Sandbox:
    """Runs plans. It is cheap to make, and safe to share between threads."""

    def __init__(
        self,
        isolation: Literal["auto", "kernel", "process"] = "auto",
        imports: Iterable[str] = (),
        private: Iterable[Path] = (),
    ) -> None:
        """`private` stays unreadable even where it lies among Python's own files."""
        self._private = tuple(private)
        self.isolation, self.reason = _choose(isolation)
        self._imports = tuple(sorted(set(imports)))
        self._running: set[pool.Worker] = set()
        self._closed = threading.Event()

    def warm(self) -> None:
        """Starts loading Python and pandas in the background, so that the first run doesn't wait for them."""
        self._require_open()
        pool.warm(self.isolation, self._imports, self._exposed)

    def run(self, program: Program, host: Host) -> Fault | None:
        """Runs the plan in a fresh process. None means that it succeeded."""
        _validate_clock(program)
        try:
            check_size(program.source, program.limits)
        except RefusedError as refusal:
            return Fault("LimitError", refusal.problems[0].message)
        for _ in range(_ATTEMPTS):
            worker = pool.take(self.isolation, self._imports, self._exposed)
            try:
                self._running.add(worker)
                self._require_open()
                return Conversation(worker, program, host).run()
            except NotStartedError:
                cause = worker.parent.last_error() or "its process died"
            except BaseException:
                worker.wait()
                raise
            finally:
                self._running.discard(worker)
                worker.close()
        raise SandboxError(f"The sandbox could not start: {cause}")

    def close(self) -> None:
        """Ends this sandbox's runs. The warm parent is shared, and lasts as long as this process."""
        self._closed.set()
        for worker in self._running.copy():
            worker.kill()

    @functools.cached_property
    def _exposed(self) -> tuple[str, ...]:
        return layout.exposed(self._private, self._imports)

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise SandboxError("The sandbox is closed, so it runs no more plans.")


def _choose(wanted: str) -> tuple[Isolation, str]:
    if wanted not in ("auto", "kernel", "process"):
        raise UsageError(f'The setting isolation is "auto", "kernel" or "process", not "{wanted}".')
    if wanted == "process":
        return "process", "The setting isolation asks for it; it stops mistakes, not hostile code."
    obstacle = kernel_obstacle()
    if obstacle is None:
        return "kernel", "This kernel has Landlock and seccomp, so a plan reaches nothing but its calls."
    if wanted == "kernel":
        raise SandboxError(
            f'Kernel isolation is unavailable because {obstacle}. Set isolation to "process" to run trusted plans here.'
        )
    return (
        "process",
        f"Kernel isolation is unavailable because {obstacle}; this level stops mistakes, not hostile code.",
    )


def _validate_clock(program: Program) -> None:
    if program.now.utcoffset() is None:
        raise UsageError("The run's `now` has no time zone. Give it one, as in datetime.now(UTC).")
    try:
        ZoneInfo(program.timezone)
    except (LookupError, ValueError, OSError):
        raise UsageError(f'No time zone "{program.timezone}". Use an IANA name, such as "Europe/Paris".') from None
