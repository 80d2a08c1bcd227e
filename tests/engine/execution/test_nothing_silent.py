import asyncio
import json
import subprocess
import sys

import pytest

from planloom import Engine, UsageError, action, tool
from tests.support.files import sqlite_file


def test_a_caught_failure_to_send_arguments_is_a_warning_and_replays(mail, mailbox):
    run = mail.run("try:\n    send(1j)\nexcept ToolError:\n    pass", actions="allow")
    assert (run.status, mailbox.sent, run.calls[0].status) == ("succeeded", [], "failed")
    assert "type complex" in run.warnings[0]
    assert mail.replay(run.id) == run


def test_labels_are_kept_when_a_series_or_its_counts_cross(make_engine):
    @tool
    def echo(value):
        return value

    run = make_engine(tools=[echo]).run("""import pandas as pd
frame = pd.DataFrame({"country": ["a", "b", "a"], "year": [2023, 2030, 2023]})
print(echo(frame.groupby("country").year.count()), echo(frame.country[frame.year < 2030]))
store_table_artifact("t", "T", pd.Series([2023, 2023, 2030, 1999]).value_counts().to_frame())
""")
    assert run.output == "{'a': 2, 'b': 1} ['a', 'a']\n"
    assert run.artifacts["t"].rows()[0] == {"index": 2023, "count": 2}


def test_nan_is_a_gap_in_a_frame_and_the_run_says_so(engine):
    engine.artifacts.put("t", [{"a": float("nan")}, {"a": 1.0}])
    run = engine.run("frame = get_table_artifact('t', frame=True)\nprint(frame.a.sum(), len(frame.dropna()))")
    assert (run.output, run.warnings) == (
        "1.0 1\n",
        ['The column "a" holds NaN, which in a frame is a gap, like None.'],
    )


def test_sqlite_gets_a_zoned_time_in_utc_and_a_bare_comparison_is_warned_of(make_engine, tmp_path):
    sqlite_file(tmp_path / "log.sqlite", "CREATE TABLE log AS SELECT '2024-01-01 09:00:00' AS at")
    engine = make_engine(sources={"log": tmp_path / "log.sqlite"})
    plan = "from datetime import *\nat = datetime.fromisoformat('2024-01-01T10:00+01:00')\n"
    plan += "print(len(run_sql('SELECT * FROM log WHERE %s', {'at': at}, source='log')))"
    bare, wrapped = engine.run(plan % "at = :at"), engine.run(plan % "datetime(at) = datetime(:at)")
    assert (bare.output, wrapped.output, wrapped.warnings) == ("1\n", "1\n", [])
    assert "datetime()" in bare.warnings[0]


def test_a_first_row_of_numbers_is_warned_of(make_engine, tmp_path):
    (tmp_path / "n.csv").write_text("1,2\n3,4\n")
    assert "no header" in make_engine(sources={"n": tmp_path / "n.csv"}).run("run_sql('FROM n')").warnings[0]


def test_a_tool_that_exits_fails_and_an_action_that_does_is_in_doubt(make_engine):
    @tool
    async def read():
        raise asyncio.CancelledError

    @action
    def act():
        sys.exit(0)

    engine = make_engine(tools=[read, act], actions="allow")
    assert (engine.run("read()").error.type, engine.run("act()").status) == ("ToolError", "in_doubt")


@pytest.mark.slow
def test_json_output_is_clean_of_a_tools_subprocess_and_holds_any_integer(tmp_path):
    noisy = "import planloom, subprocess\n@planloom.tool\ndef noisy(n): subprocess.run(['echo', 'hi'])"
    (tmp_path / "tools.py").write_text(noisy)
    (tmp_path / "plan.py").write_text("noisy(10**5000)")
    command = [sys.executable, "-m", "planloom", "run", "plan.py", "--tools", "tools.py", "--json"]
    printed = subprocess.check_output(command, cwd=tmp_path)
    assert json.loads(printed, parse_int=len)["calls"][0]["arguments"] == {"n": 5001}


def test_an_argument_of_the_wrong_type_is_a_usage_error(engine):
    run = engine.run("store_text_artifact('a', 'A', '')")
    for call in [
        lambda: engine.replay(run),
        lambda: Engine(None),
        lambda: engine.run_many("pass", None),
        lambda: engine.approve(run.id, calls=5),
        lambda: engine.runs.export(run.id, None),
        lambda: engine.runs.list(limit=10**20),
        lambda: run.artifacts["a"].export(None),
    ]:
        with pytest.raises(UsageError):
            call()


def test_an_existing_state_folder_is_made_private(make_engine, tmp_path):
    (tmp_path / ".planloom").mkdir(mode=0o755)
    make_engine(tmp_path)
    assert (tmp_path / ".planloom").stat().st_mode & 0o777 == 0o700
