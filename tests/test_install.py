"""The wheel, installed with no extra in an environment of its own, and used outside the checkout."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import program

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PINS = ROOT / "constraints.txt"
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

PLAN = """
add_to_do("check the totals")
rows = run_sql("SELECT city, sum(amount) AS total FROM sales GROUP BY city", frame=True)
store_chart_artifact("totals", "Totals", {"mark": "bar", "encoding": {"x": {"field": "city"}}}, rows)
print(list_to_dos(), rows["total"].sum())
"""
# For each extra, a command that needs it.
NEEDING = {
    "charts": "artifacts export totals totals.svg",
    "local": "run classify.py",
    "mcp": "mcp",
    "pdf": "run search.py --source papers=papers",
    "postgres": "sql 'SELECT 1 FROM db.t' --source db=postgresql://{address}/db",
    "ray": "run classify.py --workspace cluster",
    "salesforce": "sql 'SELECT 1 FROM crm.Account' --source crm=salesforce://{address}",
    "server": "serve",
    "stats": "run stats.py",
}
# In one process, because starting one is most of a command's time.
EACH_COMMAND = """
import contextlib, io, json, shlex, sys
from planloom.interfaces.cli import main

for line in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(said):
        main(shlex.split(line))
    print(json.dumps(said.getvalue()))
"""


def uv(*words):
    """From uv's cache, which building the tests' own environment filled, and from the index only if it must."""
    command = [shutil.which("uv", path=Path(sys.executable).parent) or program("uv"), *words]
    if (done := subprocess.run([*command, "--offline"], capture_output=True, text=True)).returncode:
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def built(tmp_path):
    """The sdist, and the wheel that is built from it."""
    uv("build", ROOT, "--out-dir", tmp_path / "dist", "--python", sys.executable, "--build-constraints", PINS)
    return next(tmp_path.glob("dist/*.tar.gz")), next(tmp_path.glob("dist/*.whl"))


@pytest.fixture
def address():
    """A port that is this test's own, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_the_distributions_hold_the_whole_package_and_nothing_else(built):
    paths = (path for path in (ROOT / "planloom").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    package = {str(path.relative_to(ROOT)) for path in paths}
    with tarfile.open(built[0]) as sdist, zipfile.ZipFile(built[1]) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == package
        beside = {name.partition("/")[2] for name in sdist.getnames()} - package
    assert beside == {".gitignore", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}


def test_the_base_install_runs_plans_and_says_how_to_add_each_extra(built, address, tmp_path):
    python, work = tmp_path / "env/bin/python", tmp_path / "work"
    uv("venv", tmp_path / "env", "--python", sys.executable)
    uv("pip", "install", built[1], "--python", python, "--constraints", PINS)
    installed = {
        canonicalize_name(each["name"]) for each in json.loads(uv("pip", "list", "-p", python, "--format=json"))
    }
    assert not installed & {canonicalize_name(Requirement(text).name) for each in EXTRAS.values() for text in each}

    (work / "papers").mkdir(parents=True)
    (work / "papers/paper.pdf").write_bytes(b"%PDF-1.4")
    (work / "cluster").mkdir()
    (work / "cluster/planloom.toml").write_text('runner = "ray"')
    (work / "sales.csv").write_text("city,amount\nOslo,5\nOslo,7\n")
    (work / "plan.py").write_text(PLAN)
    (work / "classify.py").write_text('primitives_classify("Which?", ["a cat"], ["animal", "plant"])')
    (work / "stats.py").write_text("import scipy")
    (work / "search.py").write_text('search("cat", source="papers", mode="keyword")')
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def call(*command):
        done = subprocess.run(command, cwd=work, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    call(python.with_name("planloom"), "init")
    ran = call(
        python.with_name("planloom"), *shlex.split("run plan.py --source sales=sales.csv --actions allow --json")
    )
    assert json.loads(ran)["output"] == "['check the totals'] 12\n"

    assert NEEDING.keys() == EXTRAS.keys()
    errors = call(python, "-c", EACH_COMMAND, *(line.format(address=address) for line in NEEDING.values()))
    for extra, said in zip(NEEDING, map(json.loads, errors.splitlines()), strict=True):
        cure = re.search(rf'needs the "{extra}" extra.* Add it with `uv pip install (.*?)`', said)
        assert cure and shlex.split(cure[1]) == EXTRAS[extra], f"{extra}: {said}"
        assert str(tmp_path / "dist") not in said
