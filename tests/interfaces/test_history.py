from pathlib import Path


def test_a_changed_source_is_shown_in_rows_and_traced(planloom):
    a = planloom("run", "totals.py", "--json").json["id"]
    Path("sales.csv").write_text("city,amount\nOslo,5\nLima,20\n")
    b = planloom("run", "totals.py", "--json").json["id"]
    assert "~ {'city': 'Oslo'}: total 12 -> 5" in planloom("runs", "diff", a, b).out
    assert planloom("runs", "diff", a, b, "--json").json["causes"]["data"]["line"] == 4
    assert "identical" in planloom("runs", "diff", a, a).out
    assert "    └── table sales" in planloom("artifacts", "lineage", "totals").out
