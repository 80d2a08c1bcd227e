"""A new primitive takes one module, its prompt and one line in the registry. These tests add one to a copy."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import planloom
from planloom.engine.planning.templates import render
from planloom.primitives import planner_guide

pytestmark = pytest.mark.slow

MODULE = """
from planloom.errors import UsageError
from planloom.primitives.primitive import Primitive, Question
from planloom.primitives.task import Task, render


def translate(texts, language: str, *, on_error: str = "raise"):
    task = Task("translate", render("translate", language=language), None, str, reply_tokens=20)
    return Question(task, f"Into {language}", None, validate)


def validate(value):
    if not isinstance(value, str):
        raise UsageError("A translation is text.")
    return value


PRIMITIVE = Primitive("translate", translate, "primitives_translate(texts, language)", rows=("texts",))
"""
PROGRAM = """
import json, time
from planloom import Engine, FunctionModel
from planloom.errors import UsageError
from planloom.engine.planning.templates import render

in_flight, overlaps = set(), []

def answer(request):
    text = request.prompt.splitlines()[1]
    overlaps.append(text.startswith("row") and bool(in_flight))
    in_flight.add(text)
    time.sleep(0.1)  # Prefetch leaves quick calls alone.
    in_flight.remove(text)
    return f"{request.system} {text}"

with Engine("workspace", model=FunctionModel(answer, id="m")) as engine:
    plan = "print(primitives_translate(['cat', 'dog'], 'French'))"
    first = engine.run(plan)
    correction = engine.correct(first.calls[0].id, "chien", row=1)
    try:
        engine.correct(first.calls[0].id, 1, row=1)
    except UsageError as error:
        refusal = str(error)
    second = engine.run(plan)
    loop = engine.run("for n in range(60):\\n    print(primitives_translate([f'row {n}'], 'Czech')[0])")
    bad = engine.run("language = 1\\nprimitives_translate(['cat'], language)")
    print(json.dumps({
        "first": first.output,
        "bad": bad.error.message,
        "correction": [correction.primitive, correction.input, refusal],
        "second": [second.output, second.usage.model_calls],
        "loop": [loop.output.splitlines(), loop.usage.model_calls, any(overlaps)],
        "guide": render("functions.jinja", tools=[], imports="", can_write=False),
    }))
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    primitives = shutil.copytree(Path(planloom.__file__).parent, folder / "planloom") / "primitives"
    (primitives / "translate.py").write_text(MODULE)
    (primitives / "prompts/translate.jinja").write_text("In {{ language }}:")
    registry = primitives / "registry.py"
    registry.write_text(registry.read_text().replace('"summarize",\n', '"summarize",\n    "translate",\n'))
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder))


def test_plans_can_call_it_and_its_signature_is_enforced(seen):
    assert seen["first"] == "['In French: cat', 'In French: dog']\n"
    assert '"language" must be str, not int' in seen["bad"]


def test_its_answers_are_cached_and_can_be_corrected(seen):
    assert seen["correction"] == ["translate", "dog", "A translation is text."]
    assert seen["second"] == ["['In French: cat', 'chien']\n", 0]


def test_a_loop_of_its_calls_is_prefetched(seen):
    assert seen["loop"] == [[f"In Czech: row {n}" for n in range(60)], 60, True]


def test_it_has_an_entry_in_the_guide(seen):
    assert "\nprimitives_translate(texts, language)\nparam(" in seen["guide"]


def test_the_planner_is_shown_every_entry_of_the_guide():
    assert planner_guide() in render("functions.jinja", tools=[], imports="", can_write=False)
