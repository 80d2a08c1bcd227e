"""The one way to be ready for `os.fork`, after which a child has its parent's memory and none of its threads.

A fork waits for work that can't be copied half done, and then closes what can't be copied at all. In the child, each
part forgets its threads and connections, and makes its own when it needs them. A child never uses or closes one of
its parent's.
"""

import atexit
import ctypes
import functools
import itertools
import os
import sys
import threading
import time
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from planloom.errors import StorageError

T = TypeVar("T")

_PATIENCE_SECONDS = 5.0
# New work stands back for a waiting fork, but not for long: the work that the fork waits for may be waiting for it.
_STAND_BACK_SECONDS = 0.2

# An object, a method's function, and the file that must not be in use. `WeakMethod` prints errors when Python exits.
_Hook = tuple[weakref.ref[Any], Callable[[Any], object], str | None]

_order = itertools.count()
_before: dict[int, _Hook] = {}
_after: dict[int, _Hook] = {}
_locks: dict[int, weakref.ref[Any]] = {}
_variables: list[ContextVar[tuple[Any, ...]]] = []

_changed = threading.Condition()
# For each thread, the files of the `postponed` blocks that it is in.
_busy: dict[int, Counter[str | None]] = {}
_forking: set[int] = set()
_unusable: set[str] = set()
_had_threads = False


def lock() -> threading.Lock:
    """A lock that is free in a child, whichever thread held it."""
    made, number = threading.Lock(), next(_order)
    _locks[number] = weakref.ref(made, functools.partial(_locks.pop, number))
    return made


def scopes(name: str) -> ContextVar[tuple[T, ...]]:
    """A context variable for what the running code is inside of. A child is inside none of its parent's work."""
    _variables.append(variable := ContextVar[tuple[T, ...]](name, default=()))
    return variable


def before(method: Callable[[], object], file: str | None = None) -> None:
    """Calls the method before each fork, for as long as its object lives, unless `file` is still in use."""
    _register(_before, method, file)


def in_child(method: Callable[[], object]) -> None:
    """Calls the method in each child, for as long as its object lives. It must be quick, and must not wait."""
    _register(_after, method, None)


def abandon(*inherited: object) -> None:
    """Keeps a parent's objects from being finalised in this child, even at exit, which would close their peers."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def abandon_library(shut_down: Callable[..., object]) -> None:
    """In a child, for a native library that would wait at exit for threads that only the parent has.

    `shut_down` is its `atexit` function. With glibc, the child also exits before its native destructors run.
    """
    atexit.unregister(shut_down)
    if hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


@contextmanager
def postponed(file: str | None = None) -> Iterator[None]:
    """A fork by another thread waits a few seconds for this block to end.

    `file` is the SQLite database that it uses. SQLite keeps a process's locks in memory, so a child that inherits an
    open one believes that it holds them, and loses what it writes. Such a child is refused the file.
    """
    if file in _unusable:
        raise StorageError(
            f"{file} can't be used in this process, which was forked during a long query on it. "
            'Fork when the query has ended, or use multiprocessing\'s "spawn" method.'
        )
    thread = threading.get_ident()
    with _changed:
        if thread not in _busy:
            if _forking and thread not in _forking:
                _changed.wait_for(lambda: not _forking, _STAND_BACK_SECONDS)
            _busy[thread] = Counter()
        files = _busy[thread]
        files[file] += 1
    try:
        yield
    finally:
        with _changed:
            files[file] -= 1
            if not files.total():
                _busy.pop(thread, None)
                if _forking:
                    _changed.notify_all()


@contextmanager
def contained() -> Iterator[None]:
    """Around a user's code. A child that it forks exits where the code ends, and so never joins its parent's run."""
    pid, status = os.getpid(), 0
    try:
        yield
    except BaseException as error:
        if os.getpid() != pid:
            code = (error.code or 0) if isinstance(error, SystemExit) else error
            status = code if isinstance(code, int) else 1
            if not isinstance(code, int):
                traceback.print_exc()
        raise
    finally:
        if os.getpid() != pid:
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            os._exit(status)


def _register(hooks: dict[int, _Hook], method: Any, file: str | None) -> None:
    number = next(_order)
    hooks[number] = weakref.ref(method.__self__, functools.partial(hooks.pop, number)), method.__func__, file


def _call(hooks: dict[int, _Hook], in_use: set[str]) -> None:
    for reference, function, file in hooks.copy().values():
        if file not in in_use and (owner := reference()) is not None:
            try:
                function(owner)
            except Exception:  # The other parts must still be made ready.
                traceback.print_exc()


def _files_in_use() -> set[str]:
    return {file for files in _busy.values() for file in +files if file}


def _is_importing() -> bool:
    """Whether another thread is importing a library for us. A child would wait for that import for ever."""
    for thread, innermost in sys._current_frames().items():
        if thread != threading.get_ident():
            modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(innermost))
            callers = itertools.dropwhile(lambda name: name != "importlib._bootstrap", modules)
            if any(name.startswith("planloom.") for name in callers):
                return True
    return False


def _prepare() -> None:
    global _had_threads
    _changed.acquire()
    _forking.add(threading.get_ident())
    deadline = time.monotonic() + _PATIENCE_SECONDS
    # An import always ends, and can take long on a cold disk.
    while time.monotonic() < deadline + (5 * _PATIENCE_SECONDS if (is_importing := _is_importing()) else 0):
        if not is_importing and _busy.keys() <= _forking:
            break
        _changed.wait(0.02)
    _had_threads = threading.active_count() > 1
    _call(_before, _files_in_use())


def _resume_parent() -> None:
    _forking.discard(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _begin_child() -> None:
    global _changed
    _changed = threading.Condition()
    _unusable.update(_files_in_use())
    _busy.clear()
    _forking.clear()
    for variable in _variables:
        variable.set(())
    for held in (*(reference() for reference in _locks.copy().values()), *(_property_locks() if _had_threads else ())):
        if held is not None:
            held._at_fork_reinit()
    _call(_after, set())


def _property_locks() -> Iterator[Any]:
    """Before Python 3.12, a `cached_property` has one lock for all instances."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("planloom.")]
    for cls in {each for module in modules for each in vars(module).values() if issubclass(type(each), type)}:
        for member in vars(cls).values():
            if type(member) is functools.cached_property:
                yield getattr(member, "lock", None)


os.register_at_fork(before=_prepare, after_in_parent=_resume_parent, after_in_child=_begin_child)
