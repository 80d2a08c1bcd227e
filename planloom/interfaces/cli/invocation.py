"""What a command is given: its shared flags, its terminal and, on first use, its Engine.

To add a command, write a function under `@command(...)` whose first parameter is the `Invocation`, and name it in
`app.py`. It returns its exit status, or None when done.
"""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from copy import copy
from dataclasses import fields
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from planloom import errors
from planloom.interfaces.cli.flags import GLOBAL_FLAGS, Flags
from planloom.interfaces.cli.terminal import Terminal

if TYPE_CHECKING:
    from planloom import Engine


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3
    INTERRUPTED = 130


_FAILURES = (errors.RunError, errors.ReplayError, errors.LimitError, errors.SandboxError, errors.StorageError)


class Invocation:
    def __init__(self, flags: Flags, cleanup: ExitStack) -> None:
        self.flags = flags
        self.terminal = Terminal(as_json=flags.json)
        self._cleanup = cleanup

    @cached_property
    def engine(self) -> "Engine":
        from planloom import Engine

        if self.flags.role is not None and self.flags.owner is None:
            raise errors.UsageError("--role is a user's role. Name the user too, with --owner NAME.")
        workspace = self.flags.workspace or Path()
        is_new = not os.path.exists(workspace)  # noqa: PTH110 (Path.exists can raise)
        engine = self._cleanup.enter_context(Engine(workspace, **self.flags.engine_arguments()))
        if is_new:  # It may be a typo, which would otherwise look like lost runs.
            self.terminal.note(f"There was no folder {workspace}, so this is a new workspace.")
        return engine if self.flags.owner is None else engine.as_user(self.flags.owner, role=self.flags.role)

    def warn_without_role(self, what: str) -> None:
        """For something that outlives the command, where a forgotten --role would show a user every row."""
        if self.flags.role is None and self.engine.settings.roles:
            self.terminal.warn(f"This {what} has no role, so no role's limits apply to it. Give --role to limit it.")

    @cached_property
    def thread(self) -> str | None:
        """The thread that --thread or --continue names."""
        if not self.flags.latest:
            return self.flags.thread
        if self.flags.thread:
            raise errors.UsageError("--thread and --continue both name a thread. Give only one.")
        if threads := self.engine.threads.list(limit=1):
            return threads[0].id
        raise errors.NotFoundError("This workspace has no thread to continue. Start one with `planloom ask`.")


def command(*listed: str) -> Callable[[Callable[..., Status | None]], Callable[..., Status]]:
    """Give a function the shared flags. Its help shows the `listed` ones, with --workspace, --owner and --json."""
    shown = {*listed, "workspace", "owner", "json"}

    def decorate(function: Callable[..., Status | None]) -> Callable[..., Status]:
        shared = [_parameter(field, shown) for field in fields(Flags) if field.name in {*shown, *GLOBAL_FLAGS}]
        own = list(inspect.signature(function).parameters.values())[1:]

        def invoke(**arguments: Any) -> Status:
            flags = Flags(**{parameter.name: arguments.pop(parameter.name) for parameter in shared})
            return _execute(flags, lambda invocation: function(invocation, **arguments))

        # Typer reads a command's flags from its signature.
        invoke.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
        invoke.__doc__ = function.__doc__
        return invoke

    return decorate


def fail(terminal: Terminal, kind: str, message: str) -> None:
    terminal.error(message)
    terminal.emit({"error": {"type": kind, "message": message}})


def _parameter(field: Any, shown: set[str]) -> inspect.Parameter:
    kind, option = get_args(field.type)
    option = copy(option)
    option.hidden = field.name not in shown
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=Annotated[kind, option]
    )


def _execute(flags: Flags, work: Callable[[Invocation], Status | None]) -> Status:
    with ExitStack() as cleanup:
        invocation = Invocation(flags, cleanup)
        terminal = invocation.terminal
        # What a user's tool prints is not the command's result.
        cleanup.enter_context(redirect_stdout(sys.stderr))
        log, handler = logging.getLogger("planloom"), _WarningHandler(terminal)
        log.addHandler(handler)
        cleanup.callback(log.removeHandler, handler)
        try:
            return work(invocation) or Status.DONE
        except KeyboardInterrupt:
            terminal.emit({"error": {"type": "KeyboardInterrupt", "message": "The command was interrupted."}})
            return Status.INTERRUPTED
        except errors.PlanloomError as error:
            fail(terminal, type(error).__name__, errors.redact(str(error)))
            if isinstance(error, errors.ClarificationNeeded):
                terminal.note(
                    "The planner needs to know this. Give the command again, with the answer in the question."
                )
                return Status.WAITING
            return Status.FAILED if isinstance(error, _FAILURES) else Status.BAD_INPUT


class _WarningHandler(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.WARNING)
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        self._terminal.warn(errors.redact(record.getMessage() + cause))
