from pathlib import Path

PLAN = 'store_table_artifact("sales", "Sales", [{"n": param("n", 1)}])\nassert param("n", 1) < 3'


def test_a_runs_own_version_is_exported_and_a_failed_runs_is_refused(planloom):
    Path("plan.py").write_text(PLAN)
    first, _, failed = (planloom("run", "plan.py", "--param", f"n={n}", "--json").json["id"] for n in (1, 2, 3))

    def export(identifier, *flags):
        return planloom("artifacts", "export", identifier, "sales.csv", "--json", "--run", *flags).json

    assert export("sales", first)["version"] == 1
    assert 'Did you mean "sales"?' in export("sale", first)["error"]["message"]
    assert export("sales", failed)["error"]["type"] == "RunError"
    assert export("sales", first, "--version", "2")["error"]["type"] == "UsageError"
    assert "error" in export("sales", "")
    assert Path("sales.csv").read_text().split() == ["n", "1"]
