"""The `stats` extra, through an Engine."""

import json
import subprocess
import sys

import pytest

from planloom import action
from planloom.sandbox import pool

pytestmark = pytest.mark.slow

LEARN = """
import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

x = np.random.rand(300, 3)
y = x.sum(axis=1)
print(KMeans(4).fit(x).inertia_, HistGradientBoostingRegressor(max_iter=3).fit(x, y).score(x, y))
for jobs in (-1, 4):
    print(RandomForestRegressor(12, n_jobs=jobs).fit(x, y).predict(x).sum())
    print(GridSearchCV(KNeighborsRegressor(n_jobs=jobs), {"n_neighbors": [1, 5]}, n_jobs=jobs).fit(x, y).best_score_)
"""
# y = 1 + 2a + 3n. One row has a gap in each column.
SALES = """
import numpy as np, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
from decimal import Decimal

QUERY = '''SELECT (1 + 2 * a + 3 * n)::DECIMAL(12, 2) AS y, a, n, g, b FROM (
    SELECT (i / 4 + 1)::DECIMAL(9, 2) AS a, i * i % 7 AS n, 'g' || i % 2 AS g, i % 3 = 0 AS b FROM range(125) t(i)
    UNION ALL SELECT NULL, NULL, NULL, NULL)'''
df = run_sql(QUERY, frame=True)
full = df.dropna()
"""


@pytest.mark.parametrize("isolation", ["auto", "process"])
def test_clusters_and_parallel_jobs_follow_the_seed_and_replay(make_engine, isolation):
    engine = make_engine(isolation=isolation)
    first, again, other = (engine.run(LEARN, seed=seed).raise_for_status() for seed in (1, 1, 2))
    assert first.output == again.output != other.output
    assert "Warning" not in first.output
    assert engine.replay(first.id).output == first.output


@pytest.mark.parametrize("path", ["/proc/self/maps", "/proc/cpuinfo", "/sys/devices/system/cpu/online"])
def test_importing_them_lets_a_plan_read_no_more(engine, path):
    run = engine.run(f"import sklearn.cluster, pathlib\nprint(pathlib.Path({path!r}).read_text())")
    assert run.error.type == "PermissionError"


@pytest.mark.parametrize(
    "model",
    [
        "smf.ols('y ~ a + n', df)",
        "smf.ols('y ~ a + n', pd.DataFrame(run_sql(QUERY)))",
        "smf.ols('y ~ Q(\"a\") + I(n * 1.0)', df)",
        "smf.wls('y ~ a + n', full, weights=full.a)",
        "sm.OLS(df.y, sm.add_constant(df[['a', 'n']]), missing='drop')",
        "sm.OLS(full.y.values, sm.add_constant(full[['a', 'n']].values))",
        "sm.OLS(full.y, sm.add_constant(pd.get_dummies(full[['a', 'n']])))",
    ],
)
def test_a_decimal_is_one_parameter(engine, model):
    run = engine.run(f"{SALES}print(np.round({model}.fit().params, 6).tolist())").raise_for_status()
    assert json.loads(run.output) == [1, 2, 3]


@pytest.mark.parametrize("formulas", ["patsy", "formulaic"])
def test_a_formula_takes_every_kind_of_column_and_leaves_the_frame_exact(engine, formulas):
    plan = f"""{SALES}
import statsmodels.formula
statsmodels.formula.options.formula_engine = {formulas!r}
fit = smf.ols("y ~ a + np.log(a) + n + g + b", df).fit()
print(len(fit.params), fit.nobs, round(fit.predict(df)[0], 6), len(smf.ols("y ~ C(a)", full).fit().params))
print(repr(df.a[1]), repr(df.a.sum()), df.n.dtype, list(pd.get_dummies(full[["a", "g"]])))
"""
    assert engine.run(plan).raise_for_status().output.splitlines() == [
        "6 125.0 3.0 125",
        "Decimal('1.25') Decimal('2062.50') Int64 ['a', 'g_g0', 'g_g1']",
    ]


def test_scipy_takes_decimals_from_frames_and_rows(engine):
    plan = f"""{SALES}
from scipy import stats
amounts = [row["a"] for row in run_sql(QUERY) if row["a"]]
wanted = stats.ttest_ind(full.a.astype(float), full.y.astype(float)).pvalue
print(stats.ttest_ind(amounts, full.y).pvalue == stats.ttest_ind(df.a, df.y, nan_policy="omit").pvalue == wanted)
"""
    assert engine.run(plan).raise_for_status().output == "True\n"


def test_a_numeric_from_postgresql_is_one_parameter(make_engine, postgres):
    script = "CREATE TABLE t AS SELECT i * 1.01 AS x, i % 5 AS n, i * 2.02 + i % 5 AS y FROM generate_series(1, 125) i"
    engine = make_engine(sources={"db": postgres.url(postgres.create(script))})
    plan = """import statsmodels.formula.api as smf
print(smf.ols("y ~ x + n", run_sql("SELECT * FROM t", source="db", frame=True)).fit().params.round(6).abs().tolist())"""
    assert json.loads(engine.run(plan).raise_for_status().output) == [0, 2, 1]


def test_a_fitted_result_is_the_one_that_was_approved(make_engine):
    sent = []

    @action
    def send(p: float) -> None:
        """Sends a figure."""
        sent.append(p)

    engine = make_engine(tools=[send])
    run = engine.run("from scipy import stats\nsend(stats.shapiro(stats.norm.rvs(size=30)).pvalue)")
    assert engine.approve(run.id).status == "succeeded"
    assert sent == [run.pending[0].arguments["p"]]
    assert engine.replay(run.id).status == "succeeded"


def test_a_plan_that_only_mentions_them_does_not_load_them(make_engine, monkeypatch):
    taken, take = [], pool.take
    monkeypatch.setattr(pool, "take", lambda *key: taken.append(key[1]) or take(*key))
    engine = make_engine(imports=["scipy"])
    engine.run("# import scipy\nprint('from sklearn import x')").raise_for_status()
    engine.run("def f():\n    import json, scipy.stats").raise_for_status()
    assert taken == [(), ("scipy", "sklearn", "statsmodels")]


def test_a_frame_prints_as_markdown(engine):
    plan = "print(run_sql(\"FROM (VALUES (1, 'é', 1.5), (NULL, NULL, NULL)) t(n, s, d)\", frame=True).to_markdown())"
    cells = [cell.strip() for cell in engine.run(plan).raise_for_status().output.splitlines()[2].split("|")]
    assert cells == ["", "0", "1", "é", "1.5", ""]


def planloom(folder, *arguments, before=""):
    program = f"import sys\n{before}\nfrom planloom.interfaces.cli import main\nsys.exit(main())"
    return subprocess.run([sys.executable, "-c", program, *arguments], cwd=folder, capture_output=True, text=True)


def test_without_the_extra_a_plan_and_the_doctor_name_it(tmp_path):
    hide = "sys.modules.update(scipy=None, sklearn=None, statsmodels=None)"
    (tmp_path / "plan.py").write_text("from scipy import stats")
    refused, doctor = planloom(tmp_path, "check", "plan.py", before=hide), planloom(tmp_path, "doctor", before=hide)
    assert refused.returncode != 0 == doctor.returncode
    assert "planloom[stats]" in refused.stderr + refused.stdout
    assert "planloom[stats]" in doctor.stdout


@pytest.mark.parametrize(
    ("name", "problem"),
    [("fine", None), ("absent", "is not installed"), ("broken", "no licence"), ("fine.x", "fine.x")],
)
def test_the_doctor_tries_each_import(tmp_path, name, problem):
    (tmp_path / "planloom.toml").write_text(f'imports = ["{name}"]')
    (tmp_path / "fine.py").write_text("")
    (tmp_path / "broken.py").write_text("raise RuntimeError('no licence')")
    done = planloom(tmp_path, "doctor", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["imports"], found["stats"]) == (int(bool(problem)), [name], True)
    assert problem in found["import_problem"] if problem else found["import_problem"] is None
