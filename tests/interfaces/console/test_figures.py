"""Tables and charts."""

from decimal import Decimal
from pathlib import Path

import pytest
from playwright.sync_api import expect

CHART = """rows = [{{"team": f"Team {{n}}", "sales": 1000 * n + 0.5}} for n in range(1, 7)]
x, y = {{"field": "team", "type": "nominal"}}, {{"field": "sales", "type": "quantitative"}}
store_chart_artifact("c", "Sales", {{"mark": "{mark}", "encoding": {encoding}}}, rows)
"""


def test_a_tables_order_and_page_outlast_a_reload_and_its_order_goes_into_its_download(console, page):
    engine = console.start()
    names = ["zoe", "Émile", "Zack", "adam", None, "Øystein", "Bo", *(f"zz{n:02}" for n in range(30))]
    engine.artifacts.put("people", [{"name": name} for name in names])
    console.visit("/artifacts/people")
    console.press("name")
    in_order = ["adam", "Bo", "Émile", "Øystein", "Zack", "zoe"]
    expect(page.get_by_role("cell").first).to_have_text("adam")
    assert page.get_by_role("cell").all_inner_texts()[:6] == in_order
    console.press("Next page")
    expect(page.get_by_role("cell").first).to_have_text("zz19")
    page.reload()
    expect(page.get_by_role("cell").first).to_have_text("zz19")
    expect(page.get_by_role("columnheader")).to_have_attribute("aria-sort", "ascending")

    for choice, mark in (("CSV", ""), ("CSV for Excel", "\ufeff")):
        page.get_by_text("Download", exact=True).click()
        with page.expect_download() as download:
            console.press(choice)
        lines = Path(download.value.path()).read_text().replace('"', "").splitlines()
        assert lines[:7] == [f"{mark}name", *in_order]


def test_a_columns_numbers_have_even_decimals_and_give_their_exact_value_on_hover(console, page):
    columns = {
        "money": ([195.1, 523.06, -1234567.0], ["195.10", "523.06", "-1,234,567.00"]),
        "noise": ([0.1 + 0.2, 523.0600000000012, None], ["0.30", "523.06", "null"]),
        "third": ([1 / 3, 12.5, float("inf")], ["0.333", "12.500", "Infinity"]),
        "tiny": ([2.1e-15, 0.04, 0.0], ["2.10e-15", "0.040000", "0.000000"]),
        "year": ([2024, 2025, 2**63 - 1], ["2024", "2025", str(2**63 - 1)]),
        "exact": (
            [Decimal("12345678901234567890.12"), Decimal(2), None],
            ["12,345,678,901,234,567,890.12", "2.00", "null"],
        ),
    }
    rows = [{name: values[row] for name, (values, _) in columns.items()} for row in range(3)]
    console.start().artifacts.put("numbers", rows)
    console.visit("/artifacts/numbers")
    expect(page.get_by_role("cell")).to_have_text([shown[row] for row in range(3) for _, shown in columns.values()])
    expect(page.get_by_text("0.333")).to_have_attribute("title", str(1 / 3))


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        ("bar", '{"x": x, "y": y}'),
        ("bar", '{"x": y, "y": x}'),
        ("line", '{"x": x, "y": y}'),
        ("arc", '{"theta": y, "color": x}'),
    ],
    ids=["columns", "bars", "line", "pie"],
)
def test_a_chart_fills_its_card_and_gives_a_value_on_hover(console, page, mark, encoding, request):
    engine = console.start()
    console.visit(f"/runs/{engine.run(CHART.format(mark=mark, encoding=encoding)).id}")
    picture = page.get_by_role("img", name="Chart: Sales")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        # It is drawn to the width, and not only stretched.
        page.wait_for_function("() => [...document.images].some(i => i.alt && Math.abs(i.naturalWidth - i.width) < 30)")
        assert picture.bounding_box()["width"] > page.locator("figure").bounding_box()["width"] - 32
        picture.scroll_into_view_if_needed()
        shapes = page.locator(".picture path")
        expect(shapes).to_have_count(6)
        box = shapes.last.bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + box["height"] / 2)
        expect(page.get_by_role("tooltip")).to_contain_text("sales: 6000.5")
        expect(page.get_by_role("tooltip")).to_contain_text("Team 6")
    console.look(f"chart-{request.node.callspec.id}")
