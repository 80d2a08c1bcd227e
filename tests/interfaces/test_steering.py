import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.terminal import on_a_terminal

PLAN = '''"""Count the cities.

Assumes that every row is a sale.
"""
# %% Count them
print("cities:", 1 + 1)
'''
REVISED = PLAN.replace("1 + 1", "1 + 2")
ANSWER = "<answer>Counted.</answer>"


def reply(source):
    return f"<plan>\n{source}</plan>"


def review(typed):
    status, shown = on_a_terminal(["ask", "How many cities?", "--review"], typed)
    return status, re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", shown)


def sources_run(planloom):
    runs = planloom("runs", "list", "--json").json
    return [planloom("runs", "show", run["id"], "--json").json["plan"]["source"] for run in runs]


@pytest.fixture(autouse=True)
def drafts(folder, monkeypatch):
    Path("count.py").write_text(PLAN)
    (folder / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder / "tmp"))
    return lambda: sorted(folder.glob("tmp/planloom-review-*/*.py"))


@pytest.fixture
def editor_writes(monkeypatch):
    def install(source):
        script = "import pathlib, sys; pathlib.Path(sys.argv[2]).write_text(sys.argv[1])"
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", script, source]))

    return install


@pytest.mark.slow
def test_edited_code_runs_exactly_as_edited(planloom, replies, editor_writes, drafts):
    replies += [reply(PLAN), ANSWER]
    editor_writes(REVISED)
    status, shown = review("e\nr\n")
    outline = shown.partition("Run this plan?")[0]
    assert "Assumes that every row" in outline and "1. Count them" in outline and "print(" not in outline
    assert '+print("cities:", 1 + 2)' in shown and "only the prose" not in shown
    assert (status, sources_run(planloom), drafts()) == (0, [REVISED], [])


@pytest.mark.slow
def test_edited_prose_and_then_feedback_revise_the_code_and_the_feedback_is_kept(planloom, replies, editor_writes):
    retitled = REVISED.replace("Count them", "Count them all")
    last = retitled.replace("1 + 2", "1 + 3")
    replies += [reply(PLAN), reply(retitled), reply(last), ANSWER]
    editor_writes(PLAN.replace("Count them", "Count them all"))
    status, shown = review("e\ny\nf\nTowns count too\ny\nr\n")
    assert "only the prose" in shown and '-print("cities:", 1 + 2)' in shown
    assert (status, [source.strip() for source in sources_run(planloom)]) == (0, [last.strip()])
    assert [note["text"] for note in planloom("notes", "list", "--json").json] == ["Towns count too"]


@pytest.mark.slow
def test_an_edit_shows_its_problems_and_outlives_a_failed_revision(replies, editor_writes, drafts):
    replies += [reply(PLAN), *["Hmm."] * 20]
    editor_writes(PLAN + "prnt(1)\n")
    status, shown = review("e\nf\nMend it\n\n")
    (draft,) = drafts()
    assert (status, draft.read_text()) == (3, PLAN + "prnt(1)\n")
    assert "Warning: Line 7" in shown and "Error: " in shown and f"--plan {draft}" in shown


@pytest.mark.slow
def test_a_missing_editor_returns_to_the_menu_and_cancelling_runs_nothing(planloom, replies, monkeypatch, drafts):
    replies += [reply(PLAN)]
    monkeypatch.setenv("VISUAL", "./no-such-editor")
    status, shown = review("e\ns\nc\n")
    assert "can't be started" in shown and 'print("cities:"' in shown and "cancelled" in shown
    assert (status, sources_run(planloom), drafts()) == (1, [], [])


def test_with_no_terminal_a_review_goes_on_with_an_edited_file(planloom, replies):
    replies += [reply(PLAN), ANSWER]
    waiting = planloom("ask", "How many cities?", "--review")
    Path("FILE").write_text(waiting.out.replace("1 + 1", "1 + 2"))
    command = re.search(r"planloom (resume \S+ --plan FILE)", waiting.err)[1].split()
    assert planloom(*command[:-1], "absent.py").status == 2
    assert (planloom(*command).out, sources_run(planloom)) == ("Counted.\n", [REVISED])


def test_revise_rewrites_a_file_through_its_link_and_keeps_its_permissions(planloom, replies):
    replies += [reply(REVISED)]
    Path("count.py").chmod(0o640)
    Path("link.py").symlink_to("count.py")
    result = planloom("revise", "link.py", "Towns count too", "--note")
    assert result.out.endswith('-print("cities:", 1 + 1)\n+print("cities:", 1 + 2)\n')
    assert (Path("count.py").read_text(), Path("count.py").stat().st_mode & 0o777) == (REVISED, 0o640)
    assert Path("link.py").is_symlink() and "Towns count too" in planloom("notes", "list").out


def test_revise_can_write_elsewhere_and_says_when_nothing_changed(planloom, replies):
    replies += [reply(REVISED), *[reply(PLAN)] * 5]
    assert planloom("revise", "count.py", "Towns count too", "-o", "new.py", "--json").json["changed"]
    same = planloom("revise", "count.py")
    assert (same.status, same.out) == (0, "") and "changed nothing" in same.err
    assert (Path("count.py").read_text(), Path("new.py").read_text()) == (PLAN, REVISED)


@pytest.mark.parametrize(
    "words",
    [
        ["revise", "absent.py", "More"],
        ["revise", "count.py", "--note"],
        ["revise", "count.py", "More", "-o", "absent/new.py"],
        ["revise", "count.py", "More", "-o", "tmp"],
        ["ask", "How many?", "--save", "count.py"],
        ["resume", "run_1", "--plan", "count.py"],
        ["notes", "add", " "],
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(planloom, replies, words):
    replies += [reply(REVISED)]
    assert (planloom(*words).status, len(replies)) == (2, 1)


def test_a_note_is_added_listed_and_deleted(planloom):
    note = planloom("notes", "add", "A town is a [bold]city[/bold].", "--json").json
    assert planloom("notes", "list", "--json").json == [note]
    assert "  A town is a [bold]city[/bold].\n" in planloom("notes", "list").out
    assert [planloom("notes", "delete", note["id"]).status for _ in range(2)] == [0, 2]
    assert "No notes" in planloom("notes", "list").err


def test_an_answer_is_saved_as_a_plan_that_runs_by_name(planloom, replies):
    replies += [reply(PLAN), ANSWER, reply(PLAN)]
    result = planloom("ask", "How many cities?", "--save", "cities")
    assert result.status == 0 and result.err.endswith("Saved cities, version 1. To run it:\n  planloom run cities\n")
    assert planloom("run", "cities").out == "cities: 2\n"


@pytest.mark.parametrize(("said", "status"), [("<clarify>Where?</clarify>", 3), ("<answer>Hello.</answer>", 1)])
def test_with_no_plan_to_save_the_reply_is_still_given(planloom, replies, said, status):
    replies += [said]
    result = planloom("ask", "Hello", "--save", "cities", "--json")
    assert (result.status, result.json["saved"]) == (status, None)
    assert result.json["text"] in said and "Nothing was saved" in result.err


def test_a_rerun_says_what_it_reused_and_what_it_paid_for(planloom, replies, monkeypatch):
    monkeypatch.setenv("PLANLOOM_FAST_MODEL", "openai:scripted")
    source = 'for text in {}:\n    print(primitives_summarize("Be brief", text))\n'
    replies += ["Short."] * 3
    Path("brief.py").write_text(source.format(["a", "b"]))
    first = planloom("run", "brief.py")
    assert first.status == 0 and "reused" not in first.err
    Path("brief.py").write_text(source.format(["a", "b", "c"]))
    assert "The plan reused 2 earlier results and paid for 1 new model call." in planloom("run", "brief.py").err
    replies += [reply(Path("brief.py").read_text()), ANSWER]
    assert "The plan reused 3 earlier results and paid for no model call." in planloom("ask", "Summarize").err
