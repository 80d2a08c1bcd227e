"""Runs over their whole life: traces, doubt, owners, keys, saved plans and bundles."""

from pathlib import Path

import pytest

from planloom import Engine, FunctionModel
from tests.support.terminal import on_a_terminal, printed_command

PAY = '''
import time
from pathlib import Path
from planloom import action, tool

RELEASED = Path("released").absolute()

@action(timeout=0.3)
def pay(amount: int) -> str:
    """Hangs the first time."""
    if not Path("tried").exists():
        Path("tried").touch()
        while not RELEASED.exists():
            time.sleep(0.01)
        return "late"
    Path("paid").touch()
    return "paid now"

@tool
def half(n: int) -> int:
    """Refuses odd numbers."""
    if n % 2:
        raise ValueError(f"{n} is odd")
    return n // 2
'''
ALLOW = ("--tools", "payments.py", "--actions", "allow")


@pytest.fixture(autouse=True)
def payments(folder):
    Path("payments.py").write_text(PAY)
    Path("pay.py").write_text("print(pay(5))")


@pytest.fixture
def doubtful(planloom):
    result = planloom("run", "pay.py", *ALLOW, "--json")
    Path("released").touch()
    assert (result.status, result.json["status"]) == (3, "in_doubt")
    return result.json["id"]


def test_an_action_that_happened_gives_its_result_and_is_not_made_again(planloom, doubtful):
    result = planloom("resolve", doubtful, *ALLOW, "--happened", "--result", '"receipt"', "--by", "ops")
    assert (result.status, result.out, Path("paid").exists()) == (0, "receipt\n", False)
    assert "ops found that pay had happened" in planloom("runs", "show", doubtful).out
    assert planloom("resolve", doubtful, *ALLOW, "--not-happened").status == 2


def test_doubt_stays_until_a_clear_finding_is_given(planloom, doubtful):
    for flags in (["--happened", "--not-happened"], ["--not-happened", "--result=1"], ["--happened", "--result=x"]):
        assert planloom("resolve", doubtful, *ALLOW, *flags).status == 2
    for command in ("resolve", "resume"):
        result = planloom(command, doubtful, *ALLOW)
        assert result.status == 3 and "pay(amount=5)" in result.err
        assert f"planloom resolve {doubtful} --not-happened --tools payments.py" in result.err
    assert planloom("resolve", doubtful, *ALLOW, "--not-happened").out == "paid now\n"


@pytest.mark.slow
def test_a_terminal_asks_whether_it_happened(planloom, doubtful):
    status, _ = on_a_terminal(["resolve", doubtful, *ALLOW], "y\n42\n")
    assert status == 0 and planloom("runs", "show", doubtful, "--json").json["output"] == "42\n"


def test_resolving_a_questions_run_goes_on_to_its_answer(planloom, replies):
    replies += ["<plan>print(pay(5))</plan>", "<answer>It is paid.</answer>"]
    asked = planloom("ask", "Pay 5.", *ALLOW)
    run = planloom("runs", "list", "--json").json[0]["id"]
    assert asked.status == 3 and f"planloom resolve {run} --happened" in asked.err
    assert "planloom approve" not in asked.err
    resolved = planloom("resolve", run, "--happened", *ALLOW)
    assert (resolved.status, resolved.out) == (0, "It is paid.\n")


def test_a_trace_folds_a_loop_and_places_each_error(planloom):
    loop = "for n in range(200):\n    try:\n        half(n)\n    except ToolError:\n        pass\n"
    Path("loop.py").write_text(f"# %% Halve\n{loop}# %% Divide\n1 / 0\n")
    run = planloom("run", "loop.py", *ALLOW, "--json").json
    lines = planloom("runs", "show", run["id"]).out.partition("\nTrace\n")[2].splitlines()
    assert lines[0].startswith("1. Halve: 200 calls, ")
    assert lines[1].startswith("  line 4  half(n=0) and 199 more: 100 failed, ") and "1 is odd" in lines[2]
    assert lines[3:5] == ["2. Divide: no calls", "  Ended by ZeroDivisionError at line 8."]
    assert lines[5].startswith("In all: 200 calls, ")


def test_a_trace_gives_each_step_its_own_model_calls_and_cache_hits(planloom):
    call = 'primitives_summarize("Shorten.", inputs=["a", "b"])'
    with Engine(fast_model=FunctionModel(lambda request: "short", id="fixed")) as engine:
        engine.run(call).raise_for_status()
        run = engine.run(f"# %% Old\n{call}\n# %% New\n{call.replace('Shorten', 'Cut')}")
    old, _, _, new, _, _, total = planloom("runs", "show", run.id).out.partition("\nTrace\n")[2].splitlines()
    assert "0 model calls, 2 cache hits" in old and "2 model calls" in new and "cache" not in new
    assert "2 model calls, 2 cache hits" in total


def test_an_operator_decides_for_an_owner_under_their_own_name(planloom):
    waiting = planloom("run", "remind.py", "--tools", "tools.py", "--owner", "user 7")
    reject = printed_command(waiting, "reject")
    assert planloom("runs", "list", "--json").json == [] and planloom(*reject[:2]).status == 2
    assert planloom(*reject, "--by", "ops", "--reason", "too soon").status == 0
    shown = planloom("runs", "show", reject[1], "--owner", "user 7").out
    assert "ops rejected remind (2 calls): too soon" in shown


def test_an_approval_shows_long_arguments_whole(planloom):
    Path("long.py").write_text("for n in range(300):\n    remind('x' * 500 + str(n))")
    said = planloom("run", "long.py", "--tools", "tools.py").err
    assert all(f"remind(name='{'x' * 500}{n}')" in said for n in range(300))


def test_a_repeated_key_acts_once(planloom):
    words = ("run", "remind.py", "--tools", "tools.py", "--actions", "allow", "--key", "monday")
    first, second = planloom(*words), planloom(*words)
    assert (second.status, second.out) == (0, first.out) and Path("sent.txt").read_text() == "ada\nbo\n"


def test_a_saved_plan_runs_by_name_and_version_unless_a_file_has_its_name(planloom):
    with Engine() as engine:
        engine.plans.save("weekly", "print(1)")
        engine.plans.save("weekly", "print(2)")
    assert [planloom("run", name).out for name in ("weekly", "weekly@1")] == ["2\n", "1\n"]
    assert "weekly@1" in planloom("runs", "show", planloom("runs", "list", "--json").json[0]["id"]).out
    assert planloom("check", "weekly@2").status == 0
    for name in ("weekli", "weekly@3", "weekly@x", ""):
        result = planloom("run", name)
        assert result.status == 2 and "neither a file nor a saved plan" in result.err
    Path("weekly").write_text("print(3)")
    assert planloom("run", "weekly").out == "3\n"


def test_a_bundle_replays_in_an_empty_folder(planloom, folder, tmp_path_factory, monkeypatch):
    run = planloom("run", "totals.py", "--json").json
    assert planloom("runs", "export", run["id"], "run.zip", "--json").json["path"] == "run.zip"
    monkeypatch.chdir(tmp_path_factory.mktemp("empty"))
    replayed = planloom("replay", str(folder / "run.zip"))
    assert replayed.status == 0 and replayed.out.startswith("2 cities\nReplay verified")
    assert planloom("replay", str(folder / "sales.csv")).status == 2


def test_a_deleted_saved_plan_is_gone_and_its_runs_stay(planloom):
    planloom("plans", "save", "totals", "totals.py")
    run = planloom("run", "totals", "--json").json
    assert planloom("plans", "delete", "totals", "--json").json == {"deleted": "totals"}
    assert (planloom("plans", "list", "--json").json, planloom("plans", "delete", "totals").status) == ([], 2)
    assert planloom("replay", run["id"]).status == 0
