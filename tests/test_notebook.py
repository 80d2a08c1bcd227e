"""Records as a notebook shows them: through IPython's own formatter."""

import base64
import sys
from html.parser import HTMLParser

import pytest
from IPython.core.formatters import DisplayFormatter

from planloom import Plan, action

MARKUP = '<img src="x" onerror="alert(1)"><script>alert(1)</script>'
SALES = '''"""Total the sales."""
# %% Add them up
rows = [{"city": "Oslo", "total": 0.1 + 0.2}, {"city": "Lima", "total": None}]
store_table_artifact("totals", "Sales by city", rows)
store_text_artifact("memo", "A memo", "Not pointed at")
print("added")
'''
CHART = """
spec = {"mark": "bar", "encoding": {"x": {"field": "city"}, "y": {"field": "total", "type": "quantitative"}}}
store_chart_artifact("bars", "Bars", spec, rows)
"""


@action
def send(text: str) -> None:
    """Send a message."""


class Shown(HTMLParser):
    def __init__(self, record):
        super().__init__()
        self.html = DisplayFormatter().format(record)[0]["text/html"]
        self.tags, self.attributes, self._text = [], [], ""
        self.feed(self.html.partition("</style>")[2])
        self.text = " ".join(self._text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self._text += " " * (tag != "span")

    def handle_data(self, data):
        self._text += data


@pytest.fixture
def ask(make_engine, script):
    def ask(plan, answer, question="What sold?", **options):
        script(f"<plan>{plan}</plan>", f"<answer>{answer}</answer>")
        engine = make_engine(model=script.model, router=False, tools=[send])
        return engine.ask(question, **options)

    return ask


def test_an_answer_shows_the_artifacts_that_it_points_at_in_their_place(ask):
    shown = Shown(ask(SALES, 'Oslo **leads**.\n<artifact identifier="totals" />\nLima has none.'))
    assert "leads. Sales by city totals, version 1 city total Oslo 0.3 Lima None 2 rows. Lima has none." in shown.text
    assert "strong" in shown.tags and "other artifacts: memo" in shown.text
    assert (shown.tags.count("figure"), shown.tags.count("style")) == (1, 0)


def test_a_plan_shows_its_goal_steps_and_code_and_is_open_when_under_review(ask):
    assert Shown(Plan(SALES)).text.startswith('Total the sales. Add them up """Total the sales.""" # %% Add them up')
    assert "details" not in Shown(ask(SALES, "", review=True)).tags
    assert Shown(Plan("def broken(")).text == "def broken("


def test_a_run_shows_its_output_its_error_and_what_waits_for_approval(make_engine):
    engine = make_engine(tools=[send])
    failed = Shown(engine.run(f"{SALES}1 / 0")).text
    for part in ("Run failed", "ZeroDivisionError at line 7", "added", "totals, not published", "Not pointed at"):
        assert part in failed
    assert "send {'text': 'hello'}" in Shown(engine.run('send("hello")')).text


def test_a_chart_is_an_embedded_picture_or_else_its_data_with_the_cure(engine, monkeypatch):
    chart = engine.run(SALES + CHART).artifacts["bars"]
    kind, _, picture = dict(Shown(chart).attributes)["src"].partition(",")
    assert kind == "data:image/svg+xml;base64" and b">Oslo</text>" in base64.b64decode(picture)
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    shown = Shown(chart)
    assert 'needs the "charts" extra' in shown.text and "Oslo 0.3" in shown.text


def test_text_from_data_or_a_model_is_never_markup_and_loads_nothing(ask, make_engine):
    plan = f"""'''{MARKUP}'''
# %% {MARKUP}
text = {MARKUP!r}
store_table_artifact("table", text, [{{text: text, "odd": "\\u202e"}}])
store_text_artifact("text", text, text)
print(text)
"""
    links = "![picture](x.png) [link](x.html) <x:y> [named]\n\n[named]: x.html"
    answer = ask(plan, f'{MARKUP} {links} <artifact identifier="table" />', MARKUP)
    engine = make_engine(tools=[send], sources={"data": answer.artifacts["table"].to_pandas()})
    failed, waiting = engine.run(f"{plan}raise ValueError(text)"), engine.run(f"{plan}send(text)")
    others = [engine.catalog(), engine.runs.diff(failed.id, waiting.id)]
    for shown in map(Shown, [answer, answer.plan, *answer.artifacts.values(), failed, waiting, *others]):
        assert MARKUP in shown.text and "\u202e" not in shown.html
        assert {name for name, _ in shown.attributes} <= {"class", "title"}
        assert not {"img", "script", "a"} & set(shown.tags)


def test_large_records_are_cut_and_say_so(engine):
    plan = """
store_table_artifact("wide", "Wide", [{f"c{n}": row for n in range(100)} for row in range(1000)])
store_table_artifact("long", "Long", [{"text": "x" * 100_000, "number": 10**5000}])
for n in range(20):
    store_text_artifact(f"text{n}", "Text", "y" * 100_000)
print("z" * 1_000_000)
"""
    run = engine.run(plan + "pass\n" * 10_000)
    shown = Shown(run)
    assert len(shown.html) < 250_000
    for said in ("14 more artifacts", "990,001 more characters", "The first 20,000 of"):
        assert said in shown.text
    assert "The first 20 of 1,000 rows, and the first 30 of 100 columns." in Shown(run.artifacts["wide"]).text
    assert f"{'x' * 199}… 1{'0' * 198}…" in Shown(run.artifacts["long"]).text
