import json
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from xml.etree import ElementTree

import pytest

from planloom.artifacts import Draft, drawing
from planloom.artifacts.preview import preview
from planloom.errors import LimitError, SettingsError, UsageError

ROWS = [{"city": "Oslo", "total": 12}, {"city": "Lima", "total": 20}]
PLAN = 'store_chart_artifact("sales", "Sales", param("spec", {}), param("rows", []))'


def bar(field="total", **more):
    return {"mark": "bar", "encoding": {"x": {"field": field, "type": "quantitative"}}, **more}


@pytest.fixture
def store_chart(engine):
    def run(spec, rows=ROWS):
        return engine.run(PLAN, params={"spec": spec, "rows": rows}).raise_for_status().artifacts["sales"]

    return run


def test_a_chart_is_kept_replayed_previewed_and_diffed_with_its_spec(engine, store_chart):
    first, second = store_chart(bar()), store_chart(bar(mark="point"))
    kept = engine.artifacts.put("kept", first)
    assert (kept.kind, kept.spec, kept.rows(), kept.digest) == ("chart", bar(), ROWS, first.digest)
    assert len({first.digest, second.digest, store_chart(bar(), ROWS[:1]).digest}) == 3
    assert engine.replay(first.run_id).artifacts["sales"].spec == bar()
    assert preview(first, 500).startswith("sales (chart, 2 rows)") and '["Lima", 20]' in preview(first, 500)
    assert '+  "mark": "point"' in str(engine.runs.diff(first.run_id, second.run_id))


def test_a_bundle_replays_a_run_that_reads_one_chart_and_stores_another(engine, store_chart, tmp_path):
    store_chart(bar())
    run = engine.run(f'store_chart_artifact("again", "Again", {bar()}, get_table_artifact("sales"))')
    engine.runs.export(run.raise_for_status().id, tmp_path / "run.zip")
    again = engine.replay(tmp_path / "run.zip").artifacts["again"]
    assert (again.spec, again.rows()) == (bar(), ROWS)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("bar", "must be a dict"),
        ({}, "has no mark"),
        (bar(mark="barr"), 'Did you mean "bar"'),
        (bar(mark={"type": "image"}), "is an image"),
        (bar("totl"), 'Did you mean "total"'),
        (bar(data={"values": []}), "Remove spec.data"),
        (bar(datasets={}), "Remove spec.datasets"),
        (bar(mark={"type": "bar", "href": "a.html"}), "Remove spec.mark.href"),
        (bar(mark={"type": "bar", "fill": "url(a.svg)"}), "Remove url"),
        ({"layer": [bar(transform=[{"lookup": "city", "from": {"data": {"url": "a.csv"}}}])]}, "from.data"),
        ({"hconcat": [bar("n", transform=[{"calculate": "1", "as": "n"}]), bar("n")]}, r"hconcat\[1\]"),
        (bar(transform=[{"aggregate": [{"op": "count", "as": "n"}], "groupby": ["city"]}]), 'are "city", "n"'),
        (bar("Olso", transform=[{"pivot": "city", "value": "total"}]), 'Did you mean "Oslo"'),
        ({"repeat": ["totl"], "spec": bar({"repeat": "repeat"})}, 'Did you mean "total"'),
        ({"mark": "bar", "encoding": {"x": "total:Q"}}, "must be a dict"),
        ({"mark": "bar", "encoding": {"colour": {"field": "city"}}}, 'Did you mean "color"'),
        (bar(layer=json.loads("[" * 40 + "]" * 40)), "nested"),
        (bar(title=["a"] * 6000), "5,000 values"),
    ],
)
def test_a_bad_spec_is_refused_with_the_place_and_the_cure(spec, message):
    with pytest.raises(UsageError, match=message):
        Draft.chart("sales", "Sales", spec, ROWS)


@pytest.mark.parametrize(
    "spec",
    [
        bar("value", transform=[{"fold": ["total"]}]),
        bar("b_end", transform=[{"bin": True, "field": "total", "as": "b"}]),
        bar("place", transform=[{"window": [{"op": "rank", "as": "place"}]}]),
        bar("Oslo", transform=[{"pivot": "city", "value": "total"}]),
        {"encoding": bar("n")["encoding"], "layer": [{"mark": "bar", "transform": [{"calculate": "1", "as": "n"}]}]},
        {"facet": {"row": {"field": "city"}}, "spec": bar()},
    ],
)
def test_a_field_may_be_made_by_a_transform(spec):
    assert Draft.chart("sales", "Sales", spec, ROWS).kind == "chart"


def test_the_rows_are_capped():
    assert Draft.chart("sales", "Sales", bar(), ROWS * 2500).details["row_count"] == 5000
    with pytest.raises(UsageError, match="5,002 rows, and a chart holds 5,000"):
        Draft.chart("sales", "Sales", bar(), ROWS * 2501)


@pytest.mark.slow
def test_dates_decimals_odd_names_and_markup_are_drawn_as_they_are(store_chart, tmp_path):
    row = {"sold.on": date(2024, 3, 1), "usd [net]": Decimal("2.25"), "it's": "<script>a</script>\x01"}
    encoding = {
        "x": {"field": "sold.on", "type": "temporal"},
        "y": {"field": "usd [net]", "aggregate": "sum"},
        "color": {"field": "it's"},
    }
    chart = store_chart({"mark": "point", "encoding": encoding}, [row, row])
    svg = ElementTree.parse(chart.export(tmp_path / "a.svg"))
    assert {"sold.on", "Sum of usd [net]", "it's", "<script>a</script>\ufffd"} <= set(svg.getroot().itertext())
    labels = [element.get("aria-label", "") for element in svg.iter()]
    assert any("Mar 01, 2024" in label and "4.5" in label for label in labels)
    assert not any(element.tag.endswith("script") for element in svg.iter())
    assert chart.export(tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_without_the_renderer_a_chart_is_stored_and_exported_as_json(store_chart, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    chart = store_chart(bar())
    assert json.loads(chart.export(tmp_path / "a.json").read_text())["data"] == {"values": ROWS}
    assert chart.export(tmp_path / "a.csv").read_text().startswith("city,total")
    with pytest.raises(SettingsError, match=r"\[charts\]"):
        chart.export(tmp_path / "a.svg")
    with pytest.raises(UsageError, match=r"\.svg, \.png or \.json"):
        chart.export(tmp_path / "a.gif")


@pytest.mark.slow
def test_a_runaway_spec_is_stopped_and_leaves_no_file(store_chart, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "_SECONDS", 2)
    chart = store_chart(bar("density", transform=[{"density": "total", "steps": 10**9}]))
    with pytest.raises(LimitError, match="fewer marks"):
        chart.export(tmp_path / "a.svg")
    assert not (tmp_path / "a.svg").exists()


def test_a_broken_expression_is_reported_when_drawn(store_chart, tmp_path):
    with pytest.raises(UsageError, match="can't be drawn"):
        store_chart(bar(transform=[{"filter": "datum.total >"}])).export(tmp_path / "a.svg")


@pytest.mark.parametrize(("bars", "own", "width"), [(3, {}, 300), (40, {}, None), (3, {"width": 90}, 90)])
def test_a_chart_of_a_few_bars_is_not_a_sliver(engine, tmp_path, bars, own, width):
    axes = {"x": {"field": "name", "type": "nominal"}, "y": {"field": "n", "type": "quantitative"}}
    spec, rows = {"mark": "bar", "encoding": axes, **own}, [{"name": str(n), "n": n} for n in range(bars)]
    engine.run(f"store_chart_artifact('c', 'C', {spec}, {rows})").artifacts["c"].export(tmp_path / "c.json")
    assert json.loads((tmp_path / "c.json").read_text()).get("width") == width


@pytest.mark.parametrize(
    ("x", "more"),
    [
        ({"field": "name"}, {"config": {"font": "serif"}}),
        ({"field": "name"}, {"mark": None, "layer": [{"mark": "bar"}, {"mark": "point"}]}),
        ({"field": "day", "type": "ordinal", "timeUnit": "yearmonth"}, {}),
    ],
)
def test_six_bars_are_no_sliver_however_the_spec_is_written(store_chart, tmp_path, x, more):
    rows = [{"name": str(n % 6), "day": date(2025, n % 6 + 1, n // 6 + 1), "n": n} for n in range(60)]
    spec = {"mark": "bar", "encoding": {"x": x, "y": {"field": "n", "aggregate": "sum"}}, **more}
    chart = store_chart({key: part for key, part in spec.items() if part}, rows)
    assert json.loads(chart.export(tmp_path / "c.json").read_text())["width"] == 300


@pytest.mark.slow
@pytest.mark.parametrize(
    ("zone", "value", "unit", "label"),
    [
        ("Europe/Berlin", "date_trunc('month', TIMESTAMPTZ '2025-01-15 10:00:00+00')", "yearmonth", "Jan 2025"),
        ("Asia/Tokyo", "'2025-01-31T23:00:00Z'", "yearmonth", "Feb 2025"),
        ("Asia/Tokyo", "TIMESTAMPTZ '2025-01-31 23:00:00+00'", "utcyearmonth", "Jan 2025"),
        ("America/Lima", "TIMESTAMPTZ '2025-02-01 02:00:00+00'", "yearmonth", "Jan 2025"),
        ("America/Lima", "DATE '2025-02-01'", "yearmonth", "Feb 2025"),
        ("America/Lima", "'2025-02'", "yearmonth", "Feb 2025"),
    ],
)
def test_a_chart_is_drawn_in_its_runs_zone_even_as_a_copy(engine, tmp_path, zone, value, unit, label):
    spec = {"mark": "bar", "encoding": {"x": {"field": "t", "type": "ordinal", "timeUnit": unit}}}
    run = engine.run(f'store_chart_artifact("c", "C", {spec}, run_sql("SELECT {value} AS t"))', timezone=zone)
    picture = engine.artifacts.put("copy", run.artifacts["c"]).export(tmp_path / "c.svg")
    assert label in ElementTree.parse(picture).getroot().itertext()


def test_times_in_the_spec_move_with_those_in_the_data(engine, tmp_path):
    moment = datetime(2025, 1, 31, 23, tzinfo=UTC)
    spec = {"mark": "point", "encoding": {"x": {"field": "t", "type": "temporal", "scale": {"domainMax": moment}}}}
    run = engine.run(PLAN, params={"spec": spec, "rows": [{"t": moment}]}, timezone="Asia/Tokyo")
    chart = json.loads(run.artifacts["sales"].export(tmp_path / "c.json").read_text())
    assert chart["encoding"]["x"]["scale"]["domainMax"] == chart["data"]["values"][0]["t"] == "2025-02-01T08:00:00"
