import pytest

from planloom import UsageError


@pytest.mark.parametrize("name", ["report.py", "plans/weekly-report.py", "/srv/plans/report.py"])
def test_a_file_name_given_as_text_is_refused_with_the_cure_and_starts_no_run(engine, name):
    with pytest.raises(UsageError, match=r"names a file.*or a Path"):
        engine.run(name)
    assert engine.runs.list() == []


def test_source_that_ends_in_a_file_name_still_runs_and_so_does_a_path(engine, tmp_path):
    source, file = "print(42)  # report.py", tmp_path / "report.py"
    file.write_text(source)
    assert engine.run(source).output == engine.run(file).output == "42\n"
