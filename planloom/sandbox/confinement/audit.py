"""`process` isolation: Python itself refuses files, sockets and processes.

It needs nothing from the kernel, and stops mistakes. Code that sets out to escape can.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_READING_EVENTS = frozenset({"open", "os.listdir", "os.scandir"})
_REFUSED_FAMILIES = ("os.", "socket.", "subprocess.", "_posixsubprocess.", "shutil.", "pty.", "sqlite3.", "syslog.")
# Loading a library or looking up a function, through which C could be called. numpy uses the rest of ctypes.
_REFUSED_EVENTS = frozenset({"ctypes.dlsym", "ctypes.dlsym/handle", "ctypes.call_function", "resource.prlimit"})
# These change only the worker, or go on to list folders, which is checked.
_HARMLESS_EVENTS = frozenset({"os.putenv", "os.unsetenv", "os.walk", "os.fwalk"})

_ARROW_FILE_OPENERS = ("OSFile", "MemoryMappedFile", "memory_map", "create_memory_map")
_ARROW_FILE_MODULES = ("fs", "_fs", "_dataset", "_flight", "_s3fs", "_gcsfs", "_azurefs", "_hdfs", "_substrait")


def guard(listable: list[Path], readable: list[Path]) -> Callable[[str, tuple[Any, ...]], None]:
    """An audit hook that lets a worker list and read only these places."""

    def is_within(path: Any, places: list[Path]) -> bool:
        if isinstance(path, int):
            return True
        resolved = Path(os.fsdecode(path or ".")).resolve()
        return any(resolved.is_relative_to(place) for place in places)

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READING_EVENTS:
            places = readable if event == "open" else listable
            if (event == "open" and arguments[2] & _WRITING) or not is_within(arguments[0], places):
                _refuse_file(arguments[0])
        elif event in _REFUSED_EVENTS or (event.startswith(_REFUSED_FAMILIES) and event not in _HARMLESS_EVENTS):
            raise PermissionError(f"A plan can't use files, the network or other processes ({event}). Use a tool.")

    return hook


def strip_arrow() -> None:
    """Arrow opens files in C++, where no audit event is raised."""
    import pyarrow as pa

    def refuse_paths(source: object) -> NoReturn:
        # Arrow's readers and writers ask this whether they were given a path, and take TypeError for "no".
        if isinstance(source, str | os.PathLike):
            _refuse_file(source)
        raise TypeError("not a path-like object")

    class RefusedFile:
        def __init__(self, path: object, *_: object, **__: object) -> None:
            _refuse_file(path)

    pa.lib._stringify_path = refuse_paths
    for name in _ARROW_FILE_OPENERS:
        setattr(pa, name, RefusedFile)
        setattr(pa.lib, name, RefusedFile)
    for name in _ARROW_FILE_MODULES:
        sys.modules[f"pyarrow.{name}"] = None  # type: ignore[assignment]
        vars(pa).pop(name, None)


def _refuse_file(path: object) -> NoReturn:
    raise PermissionError(f"A plan can't open {path!r}. Read data with run_sql or a tool; keep results as artifacts.")
