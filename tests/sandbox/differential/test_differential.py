"""A plan prints, raises and calls exactly what CPython does."""

import pytest

from planloom.sandbox import Sandbox
from tests.sandbox.differential.compare import corpus, differences, in_cpython
from tests.sandbox.differential.generate import generate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reference():
    programs = corpus()
    return programs, in_cpython(programs)


def test_the_corpus_runs_as_in_cpython(level, reference):
    found = differences(Sandbox(level), *reference)
    # docs/plans.md gives the reason for each program that is marked as differing.
    marks = ("# differs",) if level == "kernel" else ("# differs", "# needs kernel")
    known = tuple(program for program in reference[0] if any(mark in program for mark in marks))
    assert [difference for difference in found if not difference.startswith(known)] == []
    assert len(found) == len(known)


def test_no_program_of_the_corpus_fails_by_accident(reference):
    outcomes = zip(*reference, strict=True)
    assert [program for program, outcome in outcomes if bool(outcome["error"]) != ("# fails" in program)] == []


def test_generated_programs_run_as_in_cpython():
    programs = [generate(seed) for seed in range(60)]
    assert differences(Sandbox(), programs, in_cpython(programs)) == []
