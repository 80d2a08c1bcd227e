"""Does once, in the warm parent, the importing that every run would otherwise pay for.

It must leave the parent with one thread, since only the thread that forks lives on in a worker.
"""

import contextlib
import importlib
import mimetypes
import pkgutil
import sys
from collections.abc import Collection
from datetime import UTC, datetime
from decimal import Decimal

from planloom import values
from planloom.sandbox.allowed import DATA_MODULES, STANDARD_MODULES
from planloom.sandbox.worker import statistics

# What pandas and the standard library import on first use.
_LATE_MODULES = (
    *("_strptime", "dateutil.parser", "dateutil.relativedelta", "numpy.random", "numpy.rec", "numpy.strings"),
    *("pandas.core.methods.to_dict", "pandas.core.reshape.reshape", "pandas.io.formats.csvs"),
    *("pandas.io.formats.string", "pyarrow.compute", "pyarrow.pandas_compat"),
)


def preload(imports: Collection[str]) -> None:
    # time-machine would load the whole of pytest, if it is installed, to offer it a fixture.
    sys.modules["pytest"] = None  # type: ignore[assignment]
    importlib.import_module("time_machine")
    del sys.modules["pytest"]

    for name in (*STANDARD_MODULES, *_LATE_MODULES):
        # A Python built without lzma, say, can still run the plans that don't ask for it.
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    # A worker can't read Planloom's own files when they lie outside the installed packages.
    own = [module.name for module in pkgutil.iter_modules(values.__path__, "planloom.values.")]
    for name in (*DATA_MODULES, *own, *imports):
        importlib.import_module(name)
    statistics.adapt(imports)

    # Otherwise the machine's own tables of file types are read, which differ and which a worker can't open.
    vars(mimetypes)["knownfiles"] = []
    mimetypes.init()

    # Arrow would make a pipe and a thread to watch for Ctrl-C.
    sys.modules["pyarrow"].enable_signal_handlers(False)
    # Arrow registers its casts and kernels on first use.
    sample = values.Table.of([{"n": 1, "x": 0.5, "s": "a", "d": Decimal(1), "t": datetime.fromtimestamp(0, UTC)}])
    values.Table.from_ipc(sample.to_ipc(), "rows").open()
