"""The answers that 0.1.0 paid for, and the corrections made in it, still serve.

`workspace-0.1.0.zip` holds the database that `fill` wrote under that release.
"""

import hashlib
import json
import zipfile
from pathlib import Path

from planloom import Engine, FunctionModel

PLAN = """
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}, "more": {"type": "object"}}, "required": ["n"]}
ROWS = ["crash", "é </input>", {"id": 1, "tags": ["x"]}, [1, 2], "asked twice"]
print(primitives_classify("Which?", ROWS, ["bug", "billing"]))
print(primitives_classify("Which?", ROWS, {"bug": "Broken", "billing": None}, True, examples={"bug": ["oops"]}))
print(primitives_extract(SCHEMA, "How many?", inputs=ROWS))
print(primitives_extract({"type": "integer"}, "How many?", "one"))
print(primitives_summarize("In short", inputs=ROWS))
print(primitives_summarize("In short", " ".join(f"Fact {n}." for n in range(900))))
print(executor.classify("Whose?", inputs=ROWS, categories=["bug", "billing"]))
print(executor.extract(SCHEMA, "How much?", ROWS))
print(executor.summarize("In a word", ROWS))
"""
CORRECTIONS = ["billing", ["billing"], {"n": 7}, 7, "Mine", "All mine", "billing", {"n": 8}, "Mine too"]
REQUESTS_DIGEST = "75e29e03a4c254ee4064ac15d167f98bbeb287033a33ceec7f7e24dccb18f171"


def open_engine(folder, requests):
    def answer(request):
        requests.append([request.purpose, request.system, request.prompt, request.schema])
        if "asked twice" in request.prompt and "earlier reply" not in request.prompt:
            return {"classify": "neither", "extract": '{"n": "many"}', "summarize": ""}[request.purpose]
        if request.purpose == "extract":
            return '{"n": 1}' if "n" in request.schema["properties"] else "1"
        return "bug"

    model = FunctionModel(answer, id="m")
    model.context_window = 1000
    return Engine(folder, model=model)


def fill(engine):
    run = engine.run(PLAN).raise_for_status()
    for call, value in zip(run.calls, CORRECTIONS, strict=True):
        engine.correct(call.id, value, row=0)


def test_a_workspace_of_0_1_0_needs_no_new_model_call_and_keeps_its_corrections(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("workspace-0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    with open_engine(tmp_path, requests := []) as engine:
        run = engine.run(PLAN).raise_for_status()
        assert [engine.corrections.rows(call.id)[0].answer for call in run.calls] == CORRECTIONS
        for correction in engine.corrections.list():
            engine.corrections.delete(correction.id)
        engine.run(PLAN).raise_for_status()
    assert requests == []


def test_a_model_is_sent_the_prompts_and_schemas_that_0_1_0_sent(tmp_path):
    with open_engine(tmp_path, requests := []) as engine:
        fill(engine)
    assert hashlib.sha256("".join(sorted(map(json.dumps, requests))).encode()).hexdigest() == REQUESTS_DIGEST
