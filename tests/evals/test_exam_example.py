"""The model here is scripted: these test the example's schema and suite, and say nothing of marking accuracy."""

import csv
import json
from pathlib import Path

from planloom import FunctionModel
from planloom.evals import evaluate

EXAM = Path(__file__).parents[2] / "examples" / "exam"
SOURCES = {"scheme": EXAM / "scheme.csv", "answers": EXAM / "answers.csv"}


def examiner(changes):
    """Gives the suite's own marks, but for `changes`, which are by paper, question and part."""
    marks = {
        (case["params"]["paper"], row["question"], row["part"]): row["marks"]
        for case in map(json.loads, (EXAM / "suite.jsonl").read_text().splitlines())
        for row in case["expect"]["rows"]
    } | changes
    answers = list(csv.DictReader(SOURCES["answers"].read_text(encoding="utf-8").splitlines()))

    def reply(request):
        [row] = [row for row in answers if row["answer"] and row["answer"] in request.prompt]
        paper, question = int(row["paper"]), int(row["question"])
        parts = request.schema["properties"]
        return json.dumps({part: {"explanation": "Seen.", "marks": marks[paper, question, part]} for part in parts})

    return FunctionModel(reply)


def test_the_suite_shows_the_one_part_that_was_marked_differently(make_engine):
    experiment = evaluate(EXAM / "suite.jsonl", engine=make_engine(model=examiner({(2, 1, "b"): 0})))

    cases = experiment.to_dict()["cases"]
    assert [case["passed"] for case in cases] == [True, False, True]
    [difference] = cases[1]["diff"]
    assert (difference["field"], difference["expected"], difference["actual"]) == ("marks", 2, 0)


def test_a_blank_answer_earns_nothing_and_costs_no_call(make_engine):
    run = make_engine(model=examiner({}), sources=SOURCES).run(EXAM / "plans" / "mark.py", params={"paper": 3})

    assert run.output == "Paper 3: 3 of 14 marks.\n"
    assert run.usage.model_calls == 2


def test_more_marks_than_a_part_is_worth_are_refused(make_engine):
    run = make_engine(model=examiner({(1, 3, "a"): 2}), sources=SOURCES).run(EXAM / "plans" / "mark.py")

    assert run.error.type == "PrimitiveError"
    assert "maximum" in run.error.message
