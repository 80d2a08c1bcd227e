"""Makes docs/console.png: `python -m tests.interfaces.console.screenshot`.

The data is the demo's, which is synthetic, and the model's replies are scripted. The plan really runs. The picture
uses the machine's fonts: the one in the docs has Inter.
"""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from planloom import Engine
from planloom.evals.tickets import QUESTION, WORDINGS
from planloom.interfaces.demo import PLAN_FILE, write_workspace
from tests.interfaces.console.browsing import Planner, chromium, sign_in
from tests.support.server import serving

PICTURE = Path(__file__).parents[3] / "docs" / "console.png"
EARLIER = [
    "Which projects changed tier this year?",
    "Monthly revenue by plan tier",
    "Who has waited longest for a reply?",
]
ANSWER = """All five are **production issues**, ranked by the project's plan tier and then by severity.

<artifact identifier="urgent_tickets" />

<artifact identifier="categories" />"""
PLAIN_CHART = 'spec = {"mark": "bar", "encoding": encoding}'
WIDE_CHART = """encoding["y"]["title"] = None
axes = {"axis": {"domain": False, "ticks": False, "labelPadding": 8, "labelFontSize": 12, "tickMinStep": 1}}
bars = {"type": "bar", "cornerRadiusEnd": 3, "height": 15}
spec = {"mark": bars, "encoding": encoding, "title": None, "width": 560, "height": 138}
spec["config"] = {**axes, "font": "Inter, sans-serif", "view": {"stroke": None}}"""


def category(prompt):
    return next(name for name, wordings in WORDINGS.items() if any(body in prompt for _, body in wordings))


def take(picture):
    with tempfile.TemporaryDirectory() as folder:
        write_workspace(Path(folder))
        planner = Planner(category)
        with (
            Engine(folder, model=planner.model, router=False) as engine,
            serving(engine) as client,
            chromium() as browser,
        ):
            for question in EARLIER:
                planner.will(clarify="For which months?")
                engine.ask(question)
            planner.will(plan=Path(folder, PLAN_FILE).read_text().replace(PLAIN_CHART, WIDE_CHART), answer=ANSWER)
            page = browser.new_page(viewport={"width": 1400, "height": 790}, device_scale_factor=1.1)
            sign_in(page, client)
            page.get_by_label("Ask a question about your data").fill(QUESTION)
            page.keyboard.press("Enter")
            expect(page.get_by_role("img", name="Chart:")).to_be_visible()
            expect(page.get_by_role("row")).to_have_count(6)
            page.get_by_role("heading", name=QUESTION, level=2).click()
            page.screenshot(path=picture)


if __name__ == "__main__":
    take(sys.argv[1] if sys.argv[1:] else PICTURE)
