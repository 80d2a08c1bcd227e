"""DataFrames to and from canonical Arrow tables. Frames use nullable dtypes, so a gap never retypes a column."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from planloom.errors import UsageError
from planloom.values import tables
from planloom.values.codec import has_labels

_DTYPES = {
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype("pyarrow"),
    pa.large_string(): pd.StringDtype("pyarrow"),
    pa.date32(): pd.ArrowDtype(pa.date32()),
}


def to_frame(table: pa.Table) -> pd.DataFrame:
    columns = {field.name: _series(field, data) for field, data in zip(table.schema, table.columns, strict=True)}
    return pd.DataFrame(columns, copy=False)


def _series(field: pa.Field, data: pa.ChunkedArray) -> "pd.Series[Any]":
    if tables.is_mixed(field):
        cells = [None if cell is None else tables.as_text(cell) for cell in tables.cells_of(field, data)]
        return pd.Series(cells, dtype=_DTYPES[pa.string()])
    if data.type == pa.float64():
        # NaN becomes a gap, as pandas has it: otherwise `dropna` would leave it, and every sum would be missing.
        numbers = np.require(data.to_numpy(), requirements="W")
        return pd.Series(pd.arrays.FloatingArray(numbers, np.isnan(numbers)), copy=False)
    if data.type in _DTYPES:
        return pd.Series(_DTYPES[data.type].__from_arrow__(data), copy=False)  # type: ignore[attr-defined]
    if pa.types.is_timestamp(data.type) or pa.types.is_duration(data.type):
        # Arrow's memory is read-only, and plans assign to their frames.
        return pd.Series(data.to_pandas(), copy=True)
    return pd.Series(tables.cells_of(field, data), dtype=object)


def from_frame(frame: pd.DataFrame) -> pa.Table:
    """An index that carries data, such as a group's keys, becomes columns. Row numbers are dropped."""
    index = frame.index
    levels = [
        (name or ("index" if index.nlevels == 1 else f"level_{level}"), pd.Series(index.get_level_values(level)))
        for level, name in enumerate(index.names)
        if has_labels(frame)
    ]
    kept = [(name, cells) for name, cells in levels if not _repeats(frame, name, cells)]
    if len(frame) and not kept and frame.columns.empty:
        raise UsageError("The frame has rows but no columns, and a table needs at least one.")
    return tables.assemble([_column(_name(name), cells) for name, cells in [*kept, *frame.items()]])


def _repeats(frame: pd.DataFrame, name: Any, cells: "pd.Series[Any]") -> bool:
    return name in frame.columns and cells.equals(frame[name].reset_index(drop=True))


def _name(label: Any) -> str:
    return "_".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def _column(name: str, series: "pd.Series[Any]") -> tables.Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype | pd.SparseDtype) or (
        isinstance(dtype, np.dtype) and dtype.kind in "Oc"
    ):
        # In such a column NaN is pandas' mark for a gap.
        cells = [None if isinstance(cell, float) and cell != cell else cell for cell in series.tolist()]
        return tables.column(name, cells)
    data = pa.array(series)
    return tables.canonical_column(pa.field(name, data.type), data)
