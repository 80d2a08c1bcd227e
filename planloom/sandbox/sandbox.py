"""`Sandbox` chooses the isolation, and gives each run a worker that is gone when the run is."""

import functools
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from planloom import cancellation
from planloom.errors import SandboxError, UsageError
from planloom.sandbox import layout, pool
from planloom.sandbox.confinement import kernel_obstacle
from planloom.sandbox.conversation import Conversation, NotStartedError
from planloom.sandbox.policy import RefusedError, check_size, imports_any
from planloom.sandbox.records import Fault, Host, Isolation, Program
from planloom.sandbox.stats import stats_modules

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
        self._named = sorted(set(imports))
        self._imports = tuple(name for name in self._named if name not in stats_modules())
        # These take seconds to load and slow every fork, so the plans that import them have a warm parent of their own.
        self._with_stats = (*self._imports, *stats_modules())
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
        imports = self._with_stats if imports_any(program.source, stats_modules()) else self._imports
        for _ in range(_ATTEMPTS):
            worker = pool.take(self.isolation, imports, self._exposed)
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

    @functools.cached_property
    def import_problem(self) -> str | None:
        """Why a plan can't import what the setting `imports` names, if it can't. It is found by running one."""
        if not self._named:
            return None
        try:
            fault = self.run(Program("\n".join(f"import {name}" for name in self._named)), _NoHost())
        except SandboxError as error:
            return str(error)
        return fault.message if fault else None

    def close(self) -> None:
        """Ends this sandbox's runs. The warm parent is shared, and lasts as long as this process."""
        self._closed.set()
        for worker in self._running.copy():
            worker.kill()

    @functools.cached_property
    def _exposed(self) -> tuple[str, ...]:
        return layout.exposed(self._private, self._with_stats)

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise SandboxError("The sandbox is closed, so it runs no more plans.")


class _NoHost:
    """For a program that makes no calls."""

    def _ignore(self, *_: object) -> None:
        pass

    call = step = output = _ignore

    def poll(self) -> None:
        cancellation.check()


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
