import re
import shlex
from pathlib import Path

from tests.support.terminal import on_a_terminal

PLAN = '''"""Total the sales."""
cities = param("cities", "all", choices=["all", "only Oslo"], description="Which cities count.")
print(sum(row["amount"] for row in run_sql("FROM sales") if cities == "all" or row["city"] == "Oslo"))
'''
COUNTING = 'from planloom import action\n\n@action\ndef create(n: int) -> bool:\n    """Create."""\n    return True\n'


def test_an_assumption_is_switched_by_the_command_beside_it(planloom, replies):
    replies += [f"<plan>{PLAN}</plan>", "<answer>32.</answer>", "<answer>12.</answer>"]
    asked = planloom("ask", "What did we sell?")
    assert 'It assumes cities = "all" (Which cities count)' in asked.err
    command = shlex.split(re.search(r"planloom amend .*", asked.err)[0])
    amended = planloom(*command[1:], "--note")
    assert (amended.status, amended.out.strip()) == (0, "12.")
    assert 'The output now says "12", in place of "32".' in amended.err
    assert "only Oslo" in planloom("notes", "list").out


def test_a_waiting_run_is_amended_with_a_file(planloom):
    waiting = planloom("run", "remind.py", "--tools", "tools.py", "--json").json
    amended = planloom("amend", waiting["id"], "--plan", "totals.py", "--json").json
    assert (amended["status"], amended["amends"]) == ("succeeded", waiting["id"])
    assert planloom("approve", waiting["id"], "--tools", "tools.py").status != 0
    assert "Give what is to change" in planloom("amend", amended["id"]).err


def test_further_calls_are_allowed_by_a_flag_or_at_the_prompt(planloom):
    Path("counting.py").write_text(COUNTING)
    Path("chain.py").write_text("n = 0\nwhile n < 6 and create(n):\n    n += 1\nprint('made', n)\n")
    waiting = planloom("run", "chain.py", "--tools", "counting.py", "--json").json
    approved = planloom("approve", waiting["id"], "--further", "2", "--tools", "counting.py")
    assert (approved.status, "Already done, 3 actions" in approved.err) == (3, True)
    status, shown = on_a_terminal(["run", "chain.py", "--tools", "counting.py"], "a\nf\n10\n")
    assert (status, "made 6" in shown) == (0, True)
