import contextlib
import enum
import io
import json
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.errors import UsageError
from planloom.values import Table, decode, encode, frames, plain, tables, to_json
from tests.support import strategies
from tests.support.strategies import exact


@given(strategies.values)
def test_every_value_comes_back_from_its_bytes(value):
    assert exact(decode(encode(value))) == exact(value)


@given(strategies.tables())
def test_rows_and_their_digest_survive_ipc_and_parquet(rows):
    table = Table.of(rows)
    file = io.BytesIO()
    pq.write_table(table.arrow, file)
    for copy in (decode(encode(table)), Table.of(pq.read_table(file))):
        assert exact(copy.shaped("rows").open()) == exact(rows)
        assert copy.digest == table.digest


@given(strategies.tables(), st.integers(0, 4))
def test_a_digest_ignores_how_the_table_is_chunked(rows, cut):
    whole = Table.of(rows).arrow
    assert Table(pa.concat_tables([whole.slice(0, cut), whole.slice(cut)])).digest == Table(whole).digest


@given(strategies.tables())
def test_any_table_has_a_portable_form_and_a_frame(rows):
    table = Table.of(rows).arrow
    assert not any(map(tables.is_boxed, tables.portable(table).schema))
    assert Table.of(frames.to_frame(table)).arrow.shape == table.shape
    assert len(json.loads(to_json(rows))) == len(rows)


@given(strategies.values, st.data())
def test_damaged_bytes_are_a_value_or_a_usage_error(value, data):
    damaged = bytearray(encode([value, Table.of([{"a": 1, "b": "x"}])]))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(UsageError):
        assert decode(bytes(damaged)) is not ...


def test_different_tables_have_different_digests():
    different = [
        [{"a": 1}], [{"b": 1}], [{"a": 1.0}], [{"a": "1"}], [{"a": b"1"}], [{"a": True}], [{"a": None}], [],
        [{"a": "ab"}, {"a": "c"}], [{"a": "a"}, {"a": "bc"}], [{"a": None}, {"a": 1}], [{"a": 1}, {"a": None}],
        [{"a": [1], "b": 2}], [{"b": 2, "a": [1]}], [{"a": [[1], []]}], [{"a": [[], [1]]}],
    ]  # fmt: skip
    assert len({Table.of(rows).digest for rows in different}) == len(different)


def test_rows_a_frame_and_arrow_with_the_same_values_have_one_digest():
    rows = [{"n": 1, "s": "é", "d": date(2024, 2, 29), "x": 0.5}, {"n": None, "s": None, "d": None, "x": None}]
    table = Table.of(rows)
    narrow = table.arrow.set_column(0, "n", pa.array([1, None], pa.int8()))
    assert Table.of(frames.to_frame(table.arrow)).digest == Table.of(narrow).digest == table.digest


def test_near_relations_become_plain_values():
    @dataclass
    class Point:
        x: int

    class Model(pydantic.BaseModel):
        price: Decimal

    colour = enum.Enum("Colour", {"RED": "red"}).RED
    given = [Point(1), Model(price=Decimal("1.5")), colour, (1, 2), Counter("aa"), np.int8(3), np.float32(0.5), pd.NA]
    given += [pd.Timestamp("2024-01-02", tz="UTC"), pd.NaT, pd.Series([1, 2]), {(1, 2): 3}, np.uint64(2**64 - 1)]
    expected = [{"x": 1}, {"price": Decimal("1.5")}, "red", [1, 2], {"a": 2}, 3, 0.5, None]
    expected += [datetime(2024, 1, 2, tzinfo=UTC), None, [1, 2], {(1, 2): 3}, 2**64 - 1]
    assert exact(plain(given)) == exact(expected)


def test_nanoseconds_are_kept():
    moment = pd.Timestamp("2024-01-02 03:04:05.000000006", tz="Europe/Berlin")
    assert plain(moment) == moment
    assert Table.of(pd.DataFrame({"at": [moment]})).shaped("rows").open() == [{"at": moment}]


def test_what_cannot_cross_is_refused_by_type():
    with pytest.raises(UsageError, match="type function"):
        encode({"a": [lambda: 1]})
    loop = []
    loop.append(loop)
    with pytest.raises(UsageError, match="contains itself"):
        encode(loop)


def test_a_missing_key_is_none_and_integers_widen_only_where_exact():
    assert exact(Table.of([{"a": 1}, {"a": 2.5, "b": "x"}]).open()) == exact(
        [{"a": 1.0, "b": None}, {"a": 2.5, "b": "x"}]
    )
    assert tables.mixed_columns(Table.of([{"a": 2**53 + 1}, {"a": 2.5}]).arrow) == ["a"]


def test_a_mixed_column_keeps_its_cells_in_rows_and_is_text_in_a_frame():
    table = Table.of([{"a": 1}, {"a": "x"}])
    assert table.open() == [{"a": 1}, {"a": "x"}]
    assert table.shaped("frame").open()["a"].tolist() == ["1", "x"]


def test_a_frame_keeps_its_group_keys_and_drops_its_row_numbers():
    frame = pd.DataFrame({"k": ["a", "b", "a"], "v": [1, 2, 3]})
    assert Table.of(frame.groupby("k").sum()).shaped("rows").open() == [{"k": "a", "v": 4}, {"k": "b", "v": 2}]
    assert Table.of(frame[frame.v > 2]).shaped("rows").open() == [{"k": "a", "v": 3}]


def test_frames_are_nullable_and_writable():
    first = {"n": 1, "x": 1.5, "ok": True, "s": "a", "at": datetime(2024, 1, 1), "d": date(2024, 1, 1)}
    for rows in ([first], [first, {}]):
        frame = decode(encode(Table.of(rows).shaped("frame"))).open()
        assert [str(dtype) for dtype in frame.dtypes][:4] == ["Int64", "Float64", "boolean", "string"]
        for name, value in first.items():
            frame.loc[0, name] = value


def test_json_writes_nan_as_null_and_exact_types_as_text():
    value = [float("nan"), Decimal("1.10"), date(2024, 1, 2), timedelta(days=1, seconds=1.5), "\ud800"]
    assert to_json(value) == '[null, "1.10", "2024-01-02", "P1DT1.5S", "\\ud800"]'
