import re
import shlex
import tomllib
from pathlib import Path

import pytest

from planloom.engine.settings import DECLARATIONS, Settings, resolve


def uncommented(path):
    return re.sub(r"(?m)^# ", "", Path(path).read_text())


def test_the_suggested_commands_work_in_the_new_workspace(planloom, replies):
    made = planloom("init", "my work", "--json").json
    assert (made["written"], made["kept"]) == (["my work/planloom.toml", "my work/tools.py"], [])
    doctor, ask = (shlex.split(line)[1:] for line in made["next"])
    assert sorted(planloom(*doctor, "--json").json["tools"]) == ["add_to_do", "list_to_dos"]
    plan = '<plan>add_to_do("call the bank")\nprint(list_to_dos("BANK"))</plan>'
    replies += ["{}", plan, "<answer>Done.</answer>"]
    assert planloom(*ask, "--actions", "allow", "--json").json["runs"][0]["output"] == "['call the bank']\n"


def test_uncommented_it_declares_everything_with_the_defaults_or_a_valid_example(planloom):
    planloom("init", "new")
    assert tomllib.loads(Path("new/planloom.toml").read_text()) == {"tools": ["tools.py"], "sources": {}}
    declared = tomllib.loads(uncommented("new/planloom.toml"))
    assert declared.keys() == {*Settings.model_fields, *DECLARATIONS}
    settings = resolve({}, declared)
    changed = [name for name, field in Settings.model_fields.items() if getattr(settings, name) != field.default]
    assert changed == [name for name, field in Settings.model_fields.items() if field.examples]


def test_an_uncommented_source_can_be_queried(planloom):
    planloom("init", "--workspace", "new")
    settings = Path("new/planloom.toml")
    settings.write_text(settings.read_text().replace("# orders =", "orders ="))
    Path("new/orders.csv").write_text("id\n7\n")
    assert planloom("sql", "SELECT id FROM orders", "--workspace", "new", "--json").json == [{"id": 7}]


def test_nothing_is_overwritten(planloom):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = planloom("init")
    assert result.status == 0 and "Kept planloom.toml" in result.out and "Kept tools.py" in result.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("missing", ["planloom.toml", "tools.py"])
def test_with_one_file_already_there_the_user_is_told_how_to_join_them(planloom, missing):
    Path(missing).unlink()
    said = planloom("init").out
    assert f"Wrote {missing}" in said and 'tools = ["tools.py"]' in said
    assert planloom("doctor", "--json").json["tools"] == []


def test_a_folder_that_cannot_be_made_is_bad_input(planloom):
    result = planloom("init", "sales.csv")
    assert result.status == 2 and "can't be made in sales.csv" in result.err
