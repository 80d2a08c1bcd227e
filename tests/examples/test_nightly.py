"""examples/nightly, served, with a mail server on loopback. The figures are added up here from the database's rows."""

import io
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from planloom import Engine
from planloom.interfaces.cli import main
from tests.support.destinations import files_of, mail_server, wall_clock
from tests.support.server import serving
from tests.support.waiting import until

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "nightly"


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Follows the README on 10 March. It gives a function that waits for the next mail, on the morning of the 11th."""
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "my reports", ignore=shutil.ignore_patterns(".planloom")))
    with wall_clock("2025-03-10T12:00Z") as clock, mail_server() as mail:
        runpy.run_path("make_data.py")
        assert main(["plans", "save", "sales", "plans/sales.py"]) == 0
        assert main(["schedules", "add", "sales", "--cron", "30 2 * * *", "--to", "sales-team"]) == 0
        monkeypatch.setenv("SALES_TEAM_URL", mail.url)

        def next_mail():
            clock("2025-03-11T08:00Z")
            with Engine() as engine, serving(engine):
                return until(lambda: mail.received).pop()

        yield next_mail


def execute(sql):
    with closing(sqlite3.connect("shop.sqlite")) as shop, shop:
        return shop.execute(sql).fetchall()


def expected():
    paid = {}
    for _, placed, region, cents, status in execute("SELECT * FROM orders"):
        if status == "paid" and "2025-03-01" <= placed[:10] <= "2025-03-10":
            paid.setdefault(region, []).append(cents)
    return [[region, len(cents), sum(cents) / 100] for region, cents in sorted(paid.items())]


def test_a_night_mails_the_month_to_yesterday_with_an_alert_for_a_silent_region(night):
    execute("DELETE FROM orders WHERE region = 'West' AND placed >= '2025-03-09'")
    mail = night()
    assert mail["subject"].startswith("Alert from sales, 2025-03-11 02:30 CET: ")
    assert "West has sold nothing since 2025-03-08." in mail.get_body().get_content()
    files = files_of(mail)
    rows = CalamineWorkbook.from_filelike(io.BytesIO(files["report.xlsx"])).get_sheet_by_name("sales").to_python()
    assert [row[:3] for row in rows] == [["region", "orders", "revenue"], *expected()]
    assert files["revenue.png"].startswith(b"\x89PNG") and b"West has sold nothing" in files["report.html"]


def test_a_renamed_column_is_told_by_name_and_the_report_follows_a_resume(night):
    execute("ALTER TABLE orders RENAME cents TO amount")
    mail = night()
    assert 'No column "cents"' in mail.get_body().get_content() and not files_of(mail)
    execute("ALTER TABLE orders RENAME amount TO cents")
    with Engine() as engine:
        engine.resume(engine.runs.list()[0].id).raise_for_status()
    assert "report.xlsx" in files_of(night())


def test_a_day_with_no_orders_is_a_failure(night):
    execute("DELETE FROM orders WHERE placed >= '2025-03-10'")
    assert "The shop has no orders for 2025-03-10." in night().get_body().get_content()
