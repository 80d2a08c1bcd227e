import subprocess
import sys

import pytest

from planloom import FunctionModel
from planloom.errors import NotFoundError, UsageError


def test_notes_are_listed_newest_first_and_never_twice(engine):
    first = engine.notes.add("Revenue leaves out refunds.")
    second = engine.notes.add("Odd text \0 \ud800 survives")

    assert engine.notes.add(" Revenue  leaves out\nrefunds. ") == first
    assert engine.notes.list() == [second, first]
    engine.notes.delete(first.id)
    assert engine.notes.list() == [second]
    with pytest.raises(NotFoundError, match=first.id):
        engine.notes.delete(first.id)


@pytest.mark.parametrize("text", ["", " \n", None, 3])
def test_a_note_must_be_text(engine, text):
    with pytest.raises(UsageError, match="A note is text"):
        engine.notes.add(text)


def test_each_owner_has_their_own_notes(engine):
    ann, bob = engine.as_user("ann"), engine.as_user("bob")
    note = ann.notes.add("A year starts in April.")

    assert bob.notes.list() == engine.notes.list() == []
    with pytest.raises(NotFoundError):
        bob.notes.delete(note.id)
    assert bob.notes.add(note.text).id != note.id


def test_a_rule_taught_in_another_process_reaches_the_planner(make_engine, tmp_path):
    requests = []
    model = FunctionModel(lambda request: requests.append(request) or "<plan>print(1)</plan>")
    engine = make_engine(tmp_path, notes="Amounts are in euros.", model=model, router=False)
    teach = "import sys, planloom; planloom.Engine(sys.argv[1]).notes.add(sys.argv[2])"
    subprocess.run([sys.executable, "-c", teach, tmp_path, "A year starts\nin April."], check=True)
    engine.plan("Total this year")

    assert "\nAmounts are in euros.\nA year starts\n  in April.\n" in requests[0].prompt
