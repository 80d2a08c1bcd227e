"""Where a worker's Python comes from, and so all that it may read.

The warm parent starts without `site`, the working directory, PYTHONPATH or .pth files. It sees the standard
library, the folders of installed packages, and single packages that live elsewhere (an editable install, say),
without the folders around them.
"""

import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterable
from pathlib import Path

from planloom.errors import SandboxError
from planloom.sandbox.allowed import DATA_MODULES

_NEEDED = (*DATA_MODULES, "RestrictedPython", "msgpack", "time_machine", "_time_machine", "tzdata", "tabulate")

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    # Otherwise numpy and Arrow start threads on import, and Arrow reserves a gigabyte of the memory limit.
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "MALLOC_ARENA_MAX": "1",
    # macOS otherwise aborts a forked child that touches a system framework.
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
}
# Some installations of Python can't start without these. The parent drops them once it has.
START_UP_VARIABLES = ("PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


def environment() -> dict[str, str]:
    return _ENVIRONMENT | {name: os.environ[name] for name in START_UP_VARIABLES if name in os.environ}


def package_folders() -> list[str]:
    """The folders of installed packages, in the host's order."""
    standard = {*site.getsitepackages(), site.getusersitepackages()}
    return [
        str(Path(entry).absolute())
        for entry in sys.path
        if entry in standard or Path(entry).name in ("site-packages", "dist-packages")
    ]


def external_packages(imports: Iterable[str]) -> dict[str, str]:
    """The folder or file of each package that a worker needs and that lies outside `package_folders`."""
    folders = set(package_folders())
    admitted = {name.partition(".")[0] for name in imports} - sys.stdlib_module_names
    for name in admitted:
        if not name.isidentifier() or _location(name) is None:
            raise SandboxError(f'The setting "imports" names "{name}", which is not installed. Install or remove it.')
    # A user's own pandas.py in the working directory must not stand in for the installed one.
    missing = [name for name in _NEEDED if importlib.machinery.PathFinder.find_spec(name, [*folders]) is None]
    locations = {name: _location(name) for name in (*missing, *admitted)}
    return {name: str(path) for name, path in locations.items() if path and str(path.parent) not in folders}


def system_paths() -> list[str]:
    """Time zones, and the shared libraries that extension modules link against when they are imported late."""
    return [*zoneinfo.TZPATH, "/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64", f"{sys.base_prefix}/lib"]


def exposed(private: Iterable[Path], imports: Iterable[str]) -> tuple[str, ...]:
    """Those of these paths that lie where a worker reads. Usually none do, and so engines share a warm parent."""
    places = (sysconfig.get_path("stdlib"), *package_folders(), *external_packages(imports).values(), *system_paths())
    roots = [os.path.realpath(place) + os.sep for place in places]
    return tuple(sorted({path for path in map(os.path.realpath, private) if path.startswith(tuple(roots))}))


def _location(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
    return Path(places[0]).absolute() if places and places[0] else None
