"""Each `isolated_*.py` beside this is a suite on one cluster, which a pytest of its own runs in a network namespace.

To choose among them: python -m tests.engine.cluster.test_ray tests/engine/cluster/isolated_local.py -k budget
"""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from planloom import FunctionModel, SettingsError
from tests.support.cluster import ROOT, isolated, obstacle
from tests.support.programs import program, unavailable
from tests.support.waiting import until


def isolated_pytest(*arguments):
    return isolated(sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments)


def run_suite(name, folder):
    if importlib.util.find_spec("ray") is None:
        unavailable("ray is not installed")
    if reason := obstacle():
        unavailable(reason)
    command = isolated_pytest("-q", str(Path(__file__).with_name(name)), f"--basetemp={folder / 'inner'}")
    ended = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if ended.returncode:
        pytest.fail(ended.stdout, pytrace=False)
    if "SKIPPED" in ended.stdout:
        unavailable(ended.stdout[ended.stdout.index("SKIPPED") :])


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_runs_behave_on_a_local_cluster_as_they_do_here(tmp_path):
    run_suite("isolated_local.py", tmp_path)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_two_nodes_share_the_runs_and_survive_the_loss_of_one(tmp_path):
    program("weed")
    run_suite("isolated_two_nodes.py", tmp_path)


def test_without_ray_the_first_run_names_the_extra(make_engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    engine = make_engine(runner="ray")
    assert engine.runs.list() == []
    with pytest.raises(SettingsError, match='needs the "ray" extra'):
        engine.run("print(1)")


def test_spending_is_stored_during_a_call_so_that_a_moved_run_cannot_repeat_it(make_engine):
    def reply(request):
        if "the last row" in request.prompt:
            until(lambda: engine.runs.list()[0].usage.model_calls == 2, 60)
        return json.dumps({next(iter(request.schema["properties"])): "a"})

    engine = make_engine(model=FunctionModel(reply))
    engine.run('primitives_classify("Which?", ["one", "two", "the last row"], ["a", "b"])').raise_for_status()


if __name__ == "__main__":
    sys.exit(subprocess.run(isolated_pytest(*sys.argv[1:]), cwd=ROOT).returncode)
