from pathlib import Path

PLAN = '"""Describe them."""\nprint(primitives_summarize("Describe", inputs=run_sql("FROM sales")))\n'


def test_a_dry_run_gives_the_price_and_leaves_no_run(planloom, replies):
    Path("describe.py").write_text(PLAN)
    assert planloom("run", "describe.py", "--dry-run").out.startswith("It would take about 3 model calls, ")
    assert planloom("run", "describe.py", "--dry-run", "--json").json["lower_bound"] is False
    assert planloom("runs", "list", "--json").json == []


def test_a_dry_run_says_when_the_run_would_pass_its_limit(planloom, replies, monkeypatch):
    Path("describe.py").write_text(PLAN)
    assert "would fail" not in planloom("run", "describe.py", "--dry-run").out
    monkeypatch.setenv("PLANLOOM_MAX_MODEL_CALLS", "2")
    assert "passes the setting max_model_calls, which is 2" in planloom("run", "describe.py", "--dry-run").out


def test_a_review_shows_the_price(planloom, replies):
    replies.append(f"<plan>{PLAN}</plan>")
    assert "It would take about 3 model calls" in planloom("ask", "Describe them", "--review").err
