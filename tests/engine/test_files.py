"""Files and folders, through plans: cells, families that grow, and workspaces from before `tidy`."""

import time
import zipfile
from pathlib import Path

import pytest

from planloom import action, tool
from planloom.errors import UsageError
from tests.support.files import files_in, workbook

JAN, FEB, DEC = (f"item,amount\n{item},{amount}\n" for item, amount in (("a", 10), ("b", 20), ("c", 40)))
UNTIDY = "item,amount\na,10\nb,20\nc,5\nTotal,35\n"
BY_NAME = 'print(sum(run_sql(f"FROM t.{month}")[0]["amount"] for month in ("jan", "feb")))'
TOTAL = 'print(run_sql("SELECT sum(amount) AS n FROM t")[0]["n"])'
OLD_WORKSPACE = Path(__file__).parents[1] / "compatibility/releases/0.1.0/workspace.zip"


@pytest.fixture
def months(tmp_path):
    return files_in(tmp_path / "months", {"jan.csv": JAN, "feb.csv": FEB})


def test_cells_are_as_they_stand_and_replay_without_the_file(make_engine, tmp_path):
    path = files_in(tmp_path, {"a.csv": "Sales,\n\n" + UNTIDY}) / "a.csv"
    book = workbook(tmp_path / "b.xlsx", **{"Q 1.": [[None, "n"], [None, 1.5]], "Other": [["x"]]})
    engine = make_engine(sources={"t": path, "book": book})
    run = engine.run('c = read_cells("T"); print(c[0], c[-1], read_cells(\'book."Q 1."\'), read_cells("book.Other"))')
    assert run.output == "['Sales', None] ['Total', '35'] [[None, 'n'], [None, 1.5]] [['x']]\n"
    path.unlink()
    replayed = engine.replay(run.id)
    assert (replayed.status, replayed.output) == ("succeeded", run.output)


def test_a_run_that_reads_cells_is_approved_and_replays(make_engine, months):
    sent = []

    @action
    def send(text: str) -> None:
        """Sends it."""
        sent.append(text)

    engine = make_engine(sources={"t": months}, tools=[send])
    run = engine.run('send(read_cells("t.jan")[1][1] + read_cells("t.feb.csv")[1][1])')
    assert (engine.approve(run.id).status, sent) == ("succeeded", ["1020"])
    assert engine.replay(run.id).status == "succeeded"


def test_cells_are_limited_to_the_callers_files_and_checked_before_a_run(make_engine, months, tmp_path):
    import pandas as pd

    engine = make_engine(sources={"t": months, "own": months / "jan.csv", "frame": pd.DataFrame({"a": [1]})})
    narrow = engine.as_user("ada", sources=["own"])
    for view, table, said in [
        (narrow, "t.feb", "No table"),
        (narrow, "t.feb.csv", "No table"),
        (engine, "t.fbe", "t.feb"),
        (engine, "frame", "no cells"),
    ]:
        plan = f"read_cells({table!r})"
        assert said in view.check(plan)[0].message and said in view.run(plan).error.message
    assert 'read_cells("t.feb.csv")' in engine.run('read_cells("t")').error.message


def test_a_saved_plan_drifts_when_the_file_of_its_cells_is_gone(make_engine, months):
    engine = make_engine(sources={"t": months})
    plan = engine.plans.save("cells", 'print(read_cells("t.jan"))')
    (months / "jan.csv").unlink()
    assert engine.run(plan).error.type == "Drift"


def test_a_tool_that_is_named_read_cells_keeps_its_name(make_engine, months):
    @tool
    def read_cells(sheet: int) -> int:
        """A user's own."""
        return sheet + 1

    engine = make_engine(sources={"t": months}, tools=[read_cells])
    assert (engine.check("read_cells(1)"), engine.run("print(read_cells(sheet=1))").output) == ([], "2\n")


def test_a_saved_plan_is_warned_of_a_new_file_until_it_is_saved_again(make_engine, months):
    files_in(months, {"old.csv": DEC})
    engine = make_engine(sources={"t": months})
    partial, whole = engine.plans.save("partial", BY_NAME), engine.plans.save("whole", TOTAL)
    files_in(months, {"old.csv": DEC, "people.csv": "name\nAda\n"})
    assert engine.run(partial).warnings == []
    (months / "people.csv").rename(months / "dec.csv")
    files_in(months, {"dec.csv": DEC})
    run = make_engine(sources={"t": months}).run(partial)
    (warning,) = run.warnings
    assert (run.output, "has grown" in warning, "It does not read dec.csv. Query t" in warning) == ("30\n", True, True)
    assert (engine.run(whole).output, engine.run(whole).warnings) == ("110\n", [])
    assert engine.run(engine.plans.save("partial", BY_NAME)).warnings == []


def test_any_plan_is_warned_of_what_came_after_its_owners_first_run_of_it(make_engine, tmp_path):
    root = files_in(tmp_path / "years", {"2024/jan.csv": JAN, "2024/feb.csv": FEB, "2023/dec.csv": DEC})
    engine, plan = make_engine(sources={"t": root}), "run_sql('FROM t.\"2024\"')"
    time.sleep(0.02)
    assert engine.run(plan).warnings == []
    files_in(root, {"2025/jan.csv": DEC})
    assert "It does not read 2025/jan.csv." in engine.run(plan).warnings[0]
    assert engine.as_user("ada").run(plan).warnings == []


@pytest.mark.own_storage
def test_a_workspace_of_the_first_release_stays_untidy_and_warns_until_its_owner_chooses(make_engine, tmp_path, caplog):
    old = tmp_path / "old"
    with zipfile.ZipFile(OLD_WORKSPACE) as archive:
        archive.extractall(old)
    path = files_in(tmp_path, {"a.csv": UNTIDY, "b.csv": JAN}) / "a.csv"
    engine = make_engine(old, sources={"t": path, "clean": tmp_path / "b.csv", "chosen": f"{path}?tidy=true"})
    run = engine.run(TOTAL)
    assert (engine.settings.tidy, run.output, "tidy" in " ".join(run.warnings).lower()) == (False, "70\n", True)
    assert engine.run(TOTAL.replace("FROM t", "FROM clean")).warnings == []
    assert engine.run(TOTAL.replace("FROM t", "FROM chosen")).output == "35\n"
    family = make_engine(old, sources={"t": tmp_path / "*.csv"}).run(TOTAL)
    assert (family.output, "In a.csv: It is read without tidying" in family.warnings[0]) == ("80\n", True)
    caplog.clear()
    assert (engine.artifacts.put("a", path).row_count, "tidy" in caplog.text.lower()) == (4, True)

    run = make_engine(old, sources={"t": path}, tidy=False).run(TOTAL)
    assert (run.output, run.warnings) == ("70\n", [])
    (old / "planloom.toml").write_text("tidy = true")
    engine = make_engine(old, sources={"t": path})
    assert (engine.run(TOTAL).output, engine.artifacts.put("a", path).row_count) == ("35\n", 3)
    assert engine.catalog().sources[0].tables[0].row_count == 3


def test_a_new_workspace_tidies_and_its_catalog_has_what_the_reader_found(make_engine, tmp_path):
    text = "Sales in 2024,,\n,,\nitem,amount,n\na,$10.50,1\nb,$20.00,2\nc,$1.00,3\nd,$2.00,oops\nTotal,$33.50,\n"
    engine = make_engine(sources={"t": files_in(tmp_path, {"a.csv": text}) / "a.csv"})
    (table,) = engine.catalog().sources[0].tables
    assert (engine.settings.tidy, table.row_count, "Sales in 2024" in table.notes[0]) == (True, 4, True)
    assert [(column.unit, column.text_because) for column in table.columns] == [
        (None, None),
        ("$", None),
        (None, "oops"),
    ]
    assert any("Total" in doubt for doubt in table.doubts)


def test_a_packed_file_is_imported_and_one_of_several_is_chosen(engine, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("jan.csv", JAN), archive.writestr("feb.csv", FEB)
    with pytest.raises(UsageError, match=r"several tables.*a\.zip#feb"):
        engine.artifacts.put("a", path)
    assert engine.artifacts.put("a", Path(f"{path}#jan")).rows() == [{"item": "a", "amount": 10}]
