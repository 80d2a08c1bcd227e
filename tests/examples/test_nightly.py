"""examples/nightly, started as cron starts it. The figures are added up here from the database's rows."""

import os
import runpy
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from planloom import Engine

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "nightly"


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "my reports", ignore=shutil.ignore_patterns(".planloom", "reports"))
    runpy.run_path(str(folder / "make_data.py"))
    with Engine(folder) as engine:
        engine.plans.save("sales", (folder / "plans" / "sales.py").read_text())
    return folder


def start(folder, *day):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return subprocess.Popen(
        [folder / "nightly.sh", *day], cwd="/", env={"PATH": path}, stderr=subprocess.PIPE, text=True
    )


def ended(process):
    _, errors = process.communicate()
    return process.returncode, errors


def execute(folder, sql):
    with closing(sqlite3.connect(folder / "shop.sqlite")) as shop:
        return shop.execute(sql).fetchall()


def expected(folder, day):
    paid = {}
    for _, placed, region, cents, status in execute(folder, "SELECT * FROM orders"):
        if status == "paid" and placed[:10] <= day:
            paid.setdefault(region, []).append(cents)
    return [[region, len(cents), sum(cents) / 100] for region, cents in sorted(paid.items())]


def test_a_night_has_one_run_and_a_report_of_what_changed_though_cron_fires_twice(folder):
    last_night, tonight = folder / "reports" / "2025-03-10", folder / "reports" / "2025-03-11"
    last_night.mkdir(parents=True)
    with Engine(folder) as engine:
        (last_night / "run").write_text(engine.run(engine.plans.get("sales"), params={"day": last_night.name}).id)
        for status, errors in [ended(each) for each in [start(folder, tonight.name), start(folder, tonight.name)]]:
            assert status == 0, errors
        assert len(engine.runs.list()) == 2

    before, after = expected(folder, last_night.name), expected(folder, tonight.name)
    with CalamineWorkbook.from_path(tonight / "sales.xlsx") as book:
        assert book.get_sheet_by_index(0).to_python() == [["region", "orders", "revenue"], *after]
    assert (tonight / "revenue.png").read_bytes().startswith(b"\x89PNG")
    assert (tonight / "run").read_text().startswith("run_")
    for old, new in zip(before, after, strict=True):
        assert f"revenue {old[2]} -> {new[2]}" in (tonight / "changes.txt").read_text()


def test_a_renamed_column_fails_the_night_by_name_and_leaves_no_report(folder):
    execute(folder, "ALTER TABLE orders RENAME cents TO amount")
    status, errors = ended(start(folder, "2025-03-10"))
    assert status == 1 and "Drift" in errors and 'No column "cents"' in errors
    assert not (folder / "reports").exists()


def test_by_default_it_reports_on_yesterday_and_fails_if_that_has_no_orders(folder):
    status, errors = ended(start(folder))
    assert status == 1 and "The shop has no orders for" in errors
