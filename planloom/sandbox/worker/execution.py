"""A worker's main function: it confines itself, waits for one program, runs it, reports how it ended, and exits."""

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
from planloom.sandbox.records import Limits, Program
from planloom.sandbox.wire import Buffer, Kind
from planloom.sandbox.worker import determinism, faults, instrument, namespace
from planloom.sandbox.worker.limits import Limiter
from planloom.sandbox.worker.link import Link, plan_line


def prepare(allowed: list[str]) -> None:
    """In the parent: builds the interpreter's lazily made state, such as the classes of syntax trees, for all."""
    _compile(Program("pass"), allowed)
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
        instrument.RESOLVE_NOW: determinism.resolve_now,
        instrument.MEMORY_ERROR: MemoryError,
        instrument.OUT_OF_MEMORY: limiter.out_of_memory,
    }
    _redirect(link)
    # The collector leaves the parent's objects, and so their shared pages, alone. Each run starts with it reset.
    gc.freeze()
    gc.enable()

    _, fields = link.receive()
    program = Program(**fields | {"limits": Limits(**fields["limits"])})
    link.send(wire.frame(Kind.STARTED))
    try:
        limiter.start(program.limits)
        link.finish(_run(program, link, provided, allowed))
    except MemoryError:
        limiter.out_of_memory()


def _run(program: Program, link: Link, provided: dict[str, Any], allowed: list[str]) -> list[Buffer]:
    """The frame that says how the plan ended."""
    lines = io.StringIO(program.source, newline=None).readlines()
    linecache.cache[policy.FILENAME] = (len(program.source), None, lines, policy.FILENAME)
    try:
        code = _compile(program, allowed)
    except policy.RefusedError as refusal:
        return faults.report_refusal(refusal, lines)

    # Dataclasses, enums and type hints look their module up by name.
    module = sys.modules["__main__"] = namespace.plan_module(program, link, provided)
    determinism.freeze_clock(program.now, program.timezone)
    determinism.seed_randomness(program.seed)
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


def _compile(program: Program, allowed: list[str]) -> CodeType:
    tree = policy.parse(program.source, allowed)
    if "datetime64" in program.source:
        instrument.freeze_numpy_clock(tree)
    if "try" in program.source or "with" in program.source:
        instrument.guard_memory(tree)
    instrument.mark_steps(tree, program.step_lines)
    return policy.compile_tree(tree)


def _redirect(link: Link) -> None:
    def show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        # The usual form holds a library's path, which differs between machines.
        print(f"{category.__name__} at line {plan_line(sys._getframe())}: {message}", file=sys.stderr)

    vars(sys).update(dict.fromkeys(("stdout", "stderr", "__stdout__", "__stderr__"), link.output), stdin=io.StringIO())
    vars(warnings)["showwarning"] = show_warning
