import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

from planloom import FunctionModel, NotFoundError, UsageError, tool


@pytest.fixture
def threads(make_engine):
    engine = make_engine(model=FunctionModel(lambda request: "<answer>Hello.</answer>"), router=False)
    return [engine.ask("Hello?").thread for _ in range(2)]


@pytest.mark.slow
def test_versions_are_immutable_and_load_in_another_process(engine, tmp_path):
    for n in (1, 2):
        engine.run(f"store_table_artifact('t', 'T', [{{'n': {n}}}])\nstore_text_artifact('s', 'S', 'é{n}')")
    plan = "print(get_table_artifact('t'), get_table_artifact('t', version=1), get_text_artifact('s', version=1))"
    script = f"import planloom; print(planloom.Engine({str(tmp_path / 'workspace')!r}).run({plan!r}).output, end='')"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[{'n': 2}] [{'n': 1}] é1\n"


@pytest.mark.parametrize(
    "arguments",
    ["rows", "'table', rows", "data=rows", "'table', data=rows", "pd.DataFrame(rows)", "pa.table({'n': [1]})"],
)
def test_a_table_is_stored_in_any_spelling(engine, arguments):
    plan = f"import pandas as pd, pyarrow as pa\nrows = [{{'n': 1}}]\nstore_table_artifact('t', 'T', {arguments})"
    assert engine.run(plan).raise_for_status().artifacts["t"].digest == engine.artifacts.put("u", [{"n": 1}]).digest


def test_a_failed_runs_artifacts_are_only_in_the_run(engine):
    engine.artifacts.put("t", [{"n": 1}])
    run = engine.run("store_table_artifact('t', 'T', [{'n': 2}])\nstore_text_artifact('s', 'S', 'x')\n1 / 0")
    assert (run.artifacts["t"].rows(), run.artifacts["t"].version, run.artifacts["s"].text) == ([{"n": 2}], None, "x")
    assert [(each.identifier, each.rows()) for each in engine.artifacts.list()] == [("t", [{"n": 1}])]


def test_a_run_reads_its_own_at_once_and_publishes_only_the_last(engine):
    plan = "for n in (1, 2):\n    store_table_artifact('t', 'T', [{'n': n}])\n    print(run_sql('FROM artifacts.t'))"
    run = engine.run(plan)
    assert (run.output, run.artifacts["t"].version) == ("[{'n': 1}]\n[{'n': 2}]\n", 1)


def test_the_first_read_pins_the_version_even_across_a_resume(make_engine):
    @tool
    def meanwhile():
        if engine.artifacts.put("t", [{"n": 2}]).version == 2:
            raise ConnectionError

    engine = make_engine(tools=[meanwhile])
    engine.artifacts.put("t", [{"n": 1}])
    run = engine.run("get_table_artifact('t')\nmeanwhile()\nprint(run_sql('FROM artifacts.t'))")
    assert engine.resume(run.id).output == "[{'n': 1}]\n"


def test_a_name_resolves_to_the_thread_then_the_workspace_and_never_another_thread(engine, threads):
    ours, theirs = threads
    engine.artifacts.put("shared", "workspace")
    engine.run("store_text_artifact('shared', 'S', 'ours')\nstore_text_artifact('mine', 'M', 'x')", thread=ours)
    read = "print(get_text_artifact('shared'))"
    assert [engine.run(read, thread=each).output for each in (ours, theirs, None)] == ["ours\n", *["workspace\n"] * 2]
    assert (
        f"artifacts keep mine --thread {ours}" in engine.run("get_text_artifact('mine')", thread=theirs).error.message
    )
    engine.artifacts.put("mine", engine.artifacts.get("mine", thread=ours))
    assert engine.run("print(get_text_artifact('mine'))", thread=theirs).output == "x\n"


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("get_table_artifact('emials')", 'No artifact "emials". Did you mean "emails"?'),
        ("store_text_artifact('draft', 'D', '')\nget_text_artifact('drafts')", 'Did you mean "draft"?'),
        ("get_table_artifact('emails', version=7)", "The latest is 1"),
        ("get_text_artifact('emails')", "get_table_artifact"),
        ("store_table_artifact('t', 'T', [{'code': 1}, {'code': 'a'}])", 'column "code"'),
        ("store_table_artifact('t', 'T', [1])", "rows are dicts"),
        ("store_table_artifact('../t', 'T', [])", "can't identify an artifact"),
    ],
)
def test_a_mistake_is_a_tool_error_that_says_what_to_do(engine, plan, message):
    engine.artifacts.put("emails", [{"id": 1}])
    error = engine.run(plan).error
    assert error.type == "ToolError"
    assert message in error.message


def test_an_artifact_opens_in_each_shape(engine):
    table = engine.artifacts.put("t", pd.DataFrame({"n": range(50), "s": "x"}), title="Numbers")
    assert (table.title, table.row_count, table.columns, table.text) == ("Numbers", 50, {"n": "int", "s": "str"}, None)
    assert table.head(2) == table.rows()[:2] == [{"n": 0, "s": "x"}, {"n": 1, "s": "x"}]
    assert (str(table.to_pandas()["n"].dtype), table.to_arrow()["n"].type) == ("Int64", pa.int64())
    assert engine.artifacts.put("empty", []).head() == []
    with pytest.raises(UsageError, match="is text"):
        engine.artifacts.put("s", "words").rows()


def test_a_deleted_version_number_is_never_used_again(engine):
    engine.artifacts.put("t", "one")
    engine.artifacts.delete("t")
    with pytest.raises(NotFoundError):
        engine.artifacts.get("t")
    assert engine.artifacts.put("t", "two").version == 2
