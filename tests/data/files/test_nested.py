import json

import pytest


@pytest.fixture
def load(declare, tmp_path):
    def load(cells, options=""):
        (tmp_path / "a.json").write_text(json.dumps([{"v": cell} for cell in cells]))
        return declare(t=f"{tmp_path / 'a.json'}{options}").column("SELECT v FROM t")

    return load


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            [{"a": 1, "b": "x"}, {"a": 2}, None, {}],
            [{"a": 1, "b": "x"}, {"a": 2, "b": None}, None, {"a": None, "b": None}],
        ),
        ([{"a": 1, "b": 2}, {"b": 3.5, "a": 4}], [{"a": 1, "b": 2.0}, {"a": 4, "b": 3.5}]),
        (
            [[{"a": {"x": 1}}, {}], [], [{"a": {"y": 2}}]],
            [[{"a": {"x": 1, "y": None}}, {"a": None}], [], [{"a": {"x": None, "y": 2}}]],
        ),
    ],
)
def test_objects_that_differ_by_optional_keys_are_one_struct(load, cells, expected):
    assert load(cells) == expected
    assert [cell and json.loads(cell) for cell in load(cells, "?tidy=false")] == cells


@pytest.mark.parametrize(
    "cells", [[{"a": 1}, {"a": "x", "b": 2}], [{"a": 1}, {"A": 2}], [{f"id{n}": n} for n in range(100)]]
)
def test_objects_that_no_one_struct_fits_stay_whole_as_text(load, cells):
    assert list(map(json.loads, load(cells))) == cells
