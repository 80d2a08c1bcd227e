"""A worker's life: confine itself, wait for one job, run it, say how it ended, and exit."""

import gc
import io
import linecache
import socket
import sys
import traceback
import warnings
from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

from planloom.sandbox import policy, wire
from planloom.sandbox.records import Job, Limits
from planloom.sandbox.wire import Buffer, Kind
from planloom.sandbox.worker import determinism, faults, instrument, namespace
from planloom.sandbox.worker.limits import Limiter
from planloom.sandbox.worker.link import Link, plan_line


def prepare(allowed: list[str]) -> None:
    """In the parent: builds the interpreter's lazily made state, such as the classes of syntax trees, for all."""
    _compile(Job("pass"), allowed)
    sys.argv[:] = [policy.FILENAME]


def work(channel: socket.socket, confine: Callable[[], None], allowed: list[str]) -> NoReturn:
    link = Link(channel)
    limiter = Limiter(link)
    try:
        confine()
    except OSError as error:
        link.finish(wire.frame(Kind.UNCONFINED, str(error).encode()))
    provided = namespace.plan_builtins(link, allowed) | {
        instrument.STEP: link.step,
        instrument.MOMENT: determinism.spell_moment,
        instrument.MEMORY_ERROR: MemoryError,
        instrument.OUT_OF_MEMORY: limiter.out_of_memory,
    }
    _redirect(link)
    # The collector leaves the parent's objects, and so their shared pages, alone; and starts each run level.
    gc.freeze()
    gc.enable()

    _, fields = link.receive()
    job = Job(**fields | {"limits": Limits(**fields["limits"])})
    link.send(wire.frame(Kind.STARTED))
    try:
        limiter.start(job.limits)
        link.finish(_run(job, link, provided, allowed))
    except MemoryError:
        limiter.out_of_memory()


def _run(job: Job, link: Link, provided: dict[str, Any], allowed: list[str]) -> list[Buffer]:
    """The frame that says how the plan ended."""
    lines = io.StringIO(job.source, newline=None).readlines()
    linecache.cache[policy.FILENAME] = (len(job.source), None, lines, policy.FILENAME)
    try:
        code = _compile(job, allowed)
    except policy.RefusedError as refusal:
        return faults.report_refusal(refusal, lines)

    # Dataclasses, enums and type hints look their module up by name.
    module = sys.modules["__main__"] = namespace.plan_module(job, link, provided)
    determinism.freeze_clock(job.now, job.timezone)
    determinism.seed_randomness(job.seed)
    # The plan gets as many frames as a script would.
    recursion_limit = sys.getrecursionlimit() + sum(1 for _ in traceback.walk_stack(sys._getframe()))
    sys.setrecursionlimit(recursion_limit + 1)
    try:
        exec(code, vars(module))
    except MemoryError:
        raise
    except BaseException as error:
        sys.setrecursionlimit(recursion_limit)
        if not (isinstance(error, SystemExit) and isinstance(error.code, int | None) and not error.code):
            return faults.report_exception(error, lines)
    return wire.frame(Kind.DONE)


def _compile(job: Job, allowed: list[str]) -> CodeType:
    tree = policy.parse(job.source, allowed)
    if "datetime64" in job.source:
        instrument.freeze_numpy_clock(tree)
    if "try" in job.source or "with" in job.source:
        instrument.guard_memory(tree)
    instrument.mark_steps(tree, job.step_lines)
    return policy.compile_tree(tree)


def _redirect(link: Link) -> None:
    def show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        # The usual form holds a library's path, which differs between machines.
        print(f"{category.__name__} at line {plan_line(sys._getframe())}: {message}", file=sys.stderr)

    vars(sys).update(dict.fromkeys(("stdout", "stderr", "__stdout__", "__stderr__"), link.output), stdin=io.StringIO())
    vars(warnings)["showwarning"] = show_warning
