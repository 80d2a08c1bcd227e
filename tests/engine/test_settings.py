import stat
import subprocess
import sys
import warnings

import pytest

import planloom
from planloom import Engine, PlanloomError, SettingsError


def test_a_keyword_beats_the_environment_which_beats_the_file(make_engine, tmp_path, monkeypatch):
    (tmp_path / "planloom.toml").write_text("concurrency = 1\ncpu_seconds = 1\nmemory_mb = 1", encoding="utf-8-sig")
    monkeypatch.setenv("PLANLOOM_CONCURRENCY", "2")
    monkeypatch.setenv("PLANLOOM_CPU_SECONDS", "2")
    monkeypatch.setenv("PLANLOOM_IMPORTS", "scipy, sklearn")
    monkeypatch.setenv("PLANLOOM_SERVICE_HOST", "not a setting, nor near one")
    settings = make_engine(tmp_path, concurrency=3).settings
    assert (settings.concurrency, settings.cpu_seconds, settings.memory_mb) == (3, 2, 1)
    assert settings.imports == ("scipy", "sklearn")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("concurency = 4", 'in planloom.toml\\). Did you mean "concurrency"'),
        ("concurrency = 0", "concurrency can't be 0"),
        ("actions = 'always'", "'ask', 'allow' or 'deny'"),
        ("timezone = 'Europe/Pariss'", "Europe/Paris"),
        ("model = ", "line 1|end of document"),
        ("tools = 'tools.py'", "a list of strings"),
        ("[sources]\nshop = {url = 'a.csv', writeable = true}", 'Did you mean "writable"'),
        ("[sources]\nshop = 'absent.csv'", "absent.csv"),
    ],
)
def test_a_fault_in_the_file_gives_its_cure_and_creates_nothing(tmp_path, file, message):
    (tmp_path / "planloom.toml").write_text(file)
    with pytest.raises(PlanloomError, match=message):
        Engine(tmp_path)
    assert not (tmp_path / ".planloom").exists()


def test_a_typo_in_a_keyword_or_a_variable_is_named(tmp_path, monkeypatch):
    with pytest.raises(SettingsError, match='Did you mean "max_cost"'):
        Engine(tmp_path, max_costs=1)
    monkeypatch.setenv("PLANLOOM_MODLE", "local")
    with pytest.raises(SettingsError, match="Did you mean PLANLOOM_MODEL"):
        Engine(tmp_path)


def test_the_file_declares_sources_and_tools_relative_to_itself(make_engine, tmp_path):
    (tmp_path / "planloom.toml").write_text("tools = ['mine.py']\n[sources]\nprices = 'prices.csv'")
    (tmp_path / "prices.csv").write_text("price\n4\n")
    (tmp_path / "mine.py").write_text("from planloom import tool\n@tool\ndef twice(n: int): return 2 * n")
    assert make_engine(tmp_path).run("print(twice(run_sql('FROM prices')[0]['price']))").output == "8\n"
    assert stat.S_IMODE((tmp_path / ".planloom").stat().st_mode) == 0o700


@pytest.mark.own_storage
def test_every_public_name_exists_and_an_engine_loads_nothing_heavy(tmp_path):
    assert all(getattr(planloom, name).__name__ == name for name in planloom.__all__)
    heavy = {"anthropic", "pandas", "duckdb", "pyarrow", "alembic"}
    script = (
        f"import planloom, sys; planloom.Engine().run('pass').raise_for_status(); print({heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_checking_and_running_a_plan_leaves_the_hosts_warning_filters_alone(engine, recwarn):
    engine.check("print(1)")
    before = warnings.filters[:]
    assert (engine.check('print("\\d")'), engine.run('print("\\d", 1 is 1)').output) == ([], "\\d True\n")
    assert (warnings.filters, recwarn.list) == (before, [])
