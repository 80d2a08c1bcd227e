import re
import shlex
from pathlib import Path

ANSWER = '<answer>Lima leads.\n<artifact identifier="totals" />\nThat is [bold]all[/bold].</answer>'
TABLE = "Sales by city (totals, version 1)\ncity  total\n----  -----\nLima     20\nOslo     12\n"


def plan(file):
    return f"<plan>\n{Path(file).read_text()}</plan>"


def next_command(result):
    return shlex.split(re.search(r"^  planloom (.*)", result.err, re.MULTILINE)[1])


def test_an_answer_has_its_table_drawn_in_place_and_ends_with_tokens_and_cost(planloom, replies):
    replies += [plan("totals.py"), ANSWER]
    result = planloom("ask", "Where do we sell most?")
    assert (result.status, result.out) == (0, f"Lima leads.\n\n{TABLE}\nThat is [bold]all[/bold].\n")
    assert result.err.endswith("2 model calls, 40,000 tokens in, 100 out, $0.0810\n")


def test_artifacts_show_finds_the_last_answers_table_over_an_older_one_of_the_workspace(planloom, replies):
    planloom("run", "totals.py", "--param", "least=15")
    replies += [plan("totals.py"), ANSWER]
    thread = planloom("ask", "Where do we sell most?", "--json").json["thread"]
    shown = planloom("artifacts", "show", "totals")
    assert shown.out == TABLE and f"From thread {thread}" in shown.err
    assert [each["thread"] for each in planloom("artifacts", "list", "--json").json] == [thread, None]

    assert planloom("artifacts", "keep", "totals", "--json").json["version"] == 2
    assert planloom("threads", "delete", thread).status == 0
    kept = planloom("artifacts", "show", "totals", "--json").json
    assert kept["rows"] == [{"city": "Lima", "total": 20}, {"city": "Oslo", "total": 12}]
    assert len(planloom("artifacts", "show", "totals", "--version", "1", "--json").json["rows"]) == 1
    assert planloom("artifacts", "delete", "totals").status == 0
    assert planloom("artifacts", "list", "--json").json == []


def test_check_finds_a_threads_artifacts_as_run_does(planloom, replies):
    replies += [plan("totals.py"), ANSWER]
    planloom("ask", "Where do we sell most?")
    Path("again.py").write_text('print(get_table_artifact("totals"))')
    assert [len(planloom("check", "again.py", "--json", *flags).json) for flags in ([], ["--continue"])] == [1, 0]


def test_a_clarification_waits_and_the_reply_joins_its_thread(planloom, replies):
    replies += ["<clarify>Which year?</clarify>", "<answer>Noted.</answer>", "<answer>Still here.</answer>"]
    asked = planloom("ask", "How were sales?")
    assert (asked.status, asked.out) == (3, "Which year?\n")
    assert planloom(*next_command(asked)).out == "Noted.\n"
    planloom("ask", "And now?", "--continue")
    (thread,) = planloom("threads", "list", "--json").json
    assert "How were sales?" in planloom("threads", "list").out
    shown = planloom("threads", "show", thread["id"]).out
    assert re.findall("^> (.*)", shown, re.MULTILINE) == ["How were sales?", "YOUR REPLY", "And now?"]


def test_a_review_shows_the_plan_and_the_command_that_runs_it(planloom, replies):
    replies += [plan("totals.py"), ANSWER]
    waiting = planloom("ask", "Where do we sell most?", "--review")
    assert (waiting.status, waiting.out) == (3, Path("totals.py").read_text())
    assert planloom("runs", "list", "--json").json == []
    assert TABLE in planloom(*next_command(waiting)).out


def test_approving_a_questions_run_goes_on_to_its_answer(planloom, replies):
    replies += [plan("remind.py"), "<answer>Both are reminded.</answer>"]
    waiting = planloom("ask", "Remind everyone", "--tools", "tools.py")
    assert waiting.status == 3
    run = planloom(*next_command(waiting), "--json").json
    assert (run["status"], run["answer"]["text"]) == ("succeeded", "Both are reminded.")
    assert Path("sent.txt").read_text() == "ada\nbo\n"


def test_plan_writes_source_that_can_be_run(planloom, replies):
    replies += [plan("totals.py"), plan("totals.py")]
    assert planloom("plan", "Total the sales").out == Path("totals.py").read_text()
    assert planloom("plan", "Total the sales", "-o", "absent/new.py").status == 2
    written = planloom("plan", "Total the sales", "-o", "new.py")
    assert TABLE in planloom(*next_command(written)).out


def test_a_model_that_never_gives_a_usable_reply_is_status_1(planloom, replies):
    replies += ["Hmm."] * 20
    result = planloom("ask", "Why?")
    assert (result.status, result.out) == (1, "")
    assert "Error: " in result.err and "Traceback" not in result.err


def test_a_plan_that_needs_a_clarification_is_status_3(planloom, replies):
    replies += ["<clarify>Which year?</clarify>"]
    result = planloom("plan", "How were sales?", "--json")
    assert (result.status, result.json["error"]) == (3, {"type": "ClarificationNeeded", "message": "Which year?"})


def test_rejecting_a_questions_run_says_how_to_hear_the_answer(planloom, replies):
    replies += [plan("remind.py"), "<answer>Nobody was reminded.</answer>"]
    (run,) = planloom("ask", "Remind everyone", "--tools", "tools.py", "--json").json["runs"]
    assert planloom(*next_command(planloom("reject", run["id"]))).out == "Nobody was reminded.\n"


def test_an_answer_says_which_views_it_used_and_the_catalog_shows_them(planloom, replies):
    views = '[views]\nlarge = "FROM sales WHERE amount > 6"\nloop = "FROM views.loop"\n'
    Path("planloom.toml").write_text(Path("planloom.toml").read_text() + views)
    replies += ['<plan>\nprint(len(run_sql("FROM views.large")))\n</plan>', "<answer>There are 2.</answer>"]
    assert "Views used: large\n" in planloom("ask", "How many large sales?").err
    listed = planloom("catalog")
    assert "FROM sales WHERE amount > 6" in listed.out and "views.loop is circular" in listed.err
