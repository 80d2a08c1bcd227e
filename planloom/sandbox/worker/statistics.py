"""Fits the statistics libraries to a worker, which has one thread, can't inspect the machine, and has exact frames.

A frame holds Decimals as objects, which a formula would take for categories, with a parameter for each amount. So
they become floats as they enter statsmodels or scipy.stats, and the plan's own frame stays exact.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Collection
from decimal import Decimal
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd

# A package's top imports little. These are what most plans then ask for.
_COMMON = {
    "scipy": ("stats", "optimize"),
    "sklearn": ("cluster", "ensemble", "linear_model", "metrics", "model_selection", "preprocessing"),
    "statsmodels": ("api", "formula.api"),
}


def adapt(imports: Collection[str]) -> None:
    """In the warm parent, for whichever of them `imports` has loaded, directly or not."""
    for package, modules in _COMMON.items():
        for module in modules if package in imports else ():
            importlib.import_module(f"{package}.{module}")
    if joblib := sys.modules.get("joblib"):
        # Threads would add up their results in the order that they finish.
        for name in ("loky", "multiprocessing", "threading"):
            joblib.register_parallel_backend(name, joblib.parallel.SequentialBackend)
        # It reads /sys, and would make a result depend on the machine.
        _replace(joblib.cpu_count, lambda *_, **__: 1)
    if threadpoolctl := sys.modules.get("threadpoolctl"):
        # It reads /proc to find thread pools, which the environment has already limited to one thread.
        threadpoolctl.ThreadpoolController._load_libraries = lambda _: None
    if patsy := sys.modules.get("patsy"):
        evaluate = patsy.EvalFactor._eval
        patsy.EvalFactor._eval = lambda self, code, state, data: _plain(evaluate(self, code, state, _Columns(data)))
    if "formulaic" in sys.modules:
        materializer = importlib.import_module("formulaic.materializers").PandasMaterializer
        materializer.__init__ = _given_plain(materializer.__init__)
    if data := sys.modules.get("statsmodels.base.data"):
        for function in (data.handle_data, importlib.import_module("statsmodels.tools").add_constant):
            _replace(function, _given_plain(function))
    if tests := sys.modules.get("scipy.stats"):
        for name in tests.__all__:
            if isinstance(function := getattr(tests, name), FunctionType):
                setattr(tests, name, _given_plain(function))
    if _COMMON.keys() & sys.modules.keys():
        _replace(pd.get_dummies, _sparing_decimals(pd.get_dummies))


class _Columns:
    """A formula's data, converted a column at a time."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, name: str) -> Any:
        return _plain(self._data[name])


def _plain(value: Any) -> Any:
    """The same in numpy's types, which are all that these libraries know. A gap in numbers is NaN."""
    if isinstance(value, pd.DataFrame):
        frame = value.copy(deep=False)
        for position in range(frame.shape[1]):
            if (plain := _plain(column := frame.iloc[:, position])) is not column:
                frame.isetitem(position, plain)
        return frame
    if isinstance(value, list) and Decimal in map(type, value):
        return [float(cell) if isinstance(cell, Decimal) else cell for cell in value]
    if not isinstance(value, pd.Series | np.ndarray):
        return value
    if _holds_decimals(value):
        floats = _filled(value, np.nan).astype(float)
        return pd.Series(floats, value.index, name=value.name) if isinstance(value, pd.Series) else floats
    if isinstance(value, pd.Series) and (value.dtype == object or getattr(value.dtype, "na_value", None) is pd.NA):
        if value.dtype.kind in "biuf" and not value.hasnans:
            return value.astype(value.dtype.numpy_dtype)  # type: ignore[union-attr]
        kind, gap = (float, np.nan) if value.dtype.kind in "iuf" else (object, None)
        return pd.Series(_filled(value, gap).astype(kind), value.index, kind, value.name)
    return value


def _filled(cells: Any, gap: Any) -> Any:
    return np.where(pd.isna(cells), gap, np.asarray(cells, object))


def _holds_decimals(cells: Any) -> bool:
    """Whether these are numbers held as objects, a Decimal among them."""
    if cells.dtype != object:
        return False
    kinds = set(map(type, np.asarray(cells).flat)) - {type(None), type(pd.NA)}
    return Decimal in kinds and all(issubclass(kind, Decimal | int | float | np.number) for kind in kinds)


def _given_plain(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_plain, args), **{name: _plain(value) for name, value in kwargs.items()})

    return call


def _sparing_decimals(get_dummies: Callable[..., Any]) -> Callable[..., Any]:
    """Unless it is told which columns to encode, `get_dummies` takes every one that holds objects."""

    @functools.wraps(get_dummies)
    def call(data: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(data, pd.DataFrame) and len(args) < 4 and kwargs.get("columns") is None:
            encoded = data.select_dtypes(["object", "string", "category"])
            names = [name for name, cells in encoded.items() if not _holds_decimals(cells)]
            if len(names) < encoded.shape[1]:
                kwargs["columns"] = names
        return get_dummies(data, *args, **kwargs)

    return call


def _replace(function: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    """In each module that has imported it by name."""
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get(function.__name__) is function:
            setattr(module, function.__name__, replacement)
