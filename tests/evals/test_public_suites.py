import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from planloom import FunctionModel
from planloom.evals import evaluate
from planloom.evals.suite import load_suite
from tests.support.files import sqlite_file

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "build_suites.py"


def build(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True, check=False)


@pytest.fixture
def data(tmp_path):
    """Made-up rows in each set's layout."""
    question = {"id": 0, "db_id": "zoo", "question": "How many owls?", "ordered": False, "gold_rows": [[2]]}
    requests = [
        {"intent": "Feed", "text": "feed the owl", "slots": {"animal": ["owl"]}},
        {"intent": "Feed", "text": "feed it mice", "slots": {"food": ["mice"]}},
    ]
    files = {
        "spider/questions.jsonl": json.dumps(question),
        "banking77/test.csv": 'text,category\n"Gone, my card",lost\nWhy this charge?,fee\n',
        "banking77/examples.csv": "text,category\nI lost it,lost\nIt costs too much,fee\n",
        "snips/validate.jsonl": "\n".join(map(json.dumps, requests)),
    }
    folder = tmp_path / "data"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    sqlite_file(folder / "spider" / "zoo.sqlite", "CREATE TABLE owls (id); INSERT INTO owls VALUES (1), (2);")
    return folder


@pytest.mark.parametrize(
    ("name", "strategy", "reply", "passed"),
    [
        ("spider", "react", '<answer>Two.<rows>[{"owls": 2}]</rows></answer>', [True]),
        ("banking77", "plan", "lost", [True, False]),
        ("snips", "plan", '{"animal": [], "food": ["mice"]}', [False, True]),
    ],
)
def test_a_suite_runs_without_the_data_folder_and_tells_right_from_wrong(
    data, tmp_path, make_engine, name, strategy, reply, passed
):
    assert build(data, tmp_path / "suites").returncode == 0
    shutil.rmtree(data)
    engine = make_engine(model=FunctionModel(lambda request: reply))

    experiment = evaluate(tmp_path / "suites" / name / "suite.jsonl", engine=engine, strategy=strategy)

    assert [(case["passed"], case["error"]) for case in experiment.to_dict()["cases"]] == [(p, None) for p in passed]
    assert "CC" in (tmp_path / "suites" / name / "CREDIT").read_text()


def test_a_missing_set_is_skipped_and_a_sample_keeps_so_many_cases(data, tmp_path):
    shutil.rmtree(data / "spider")

    assert "spider: skipped" in build(data, tmp_path / "suites", "--sample", "1").stdout
    assert len(load_suite(tmp_path / "suites" / "snips" / "suite.jsonl")) == 1


def test_a_wrong_layout_is_explained(data, tmp_path):
    (data / "banking77" / "test.csv").write_text("message,category\nHello,fee\n")

    assert "a row has no field 'text'" in build(data, tmp_path / "suites").stderr
    assert "has none of the folders" in build(tmp_path / "nowhere", tmp_path / "suites").stderr
    assert "a folder of its own" in build(data, data).stderr


def test_every_public_row_becomes_a_well_formed_case(public_data, tmp_path):
    build(public_data, tmp_path)

    sizes = [len(load_suite(tmp_path / name / "suite.jsonl")) for name in ("spider", "banking77", "snips")]
    assert sizes == [383, 3080, 700]
