import pytest

from tests.support.server import serving


@pytest.fixture
def served(make_engine):
    engine = make_engine(notes="The year starts in April.")
    with serving(engine) as client:
        yield engine, client


def test_notes_are_added_listed_changed_and_deleted(served):
    engine, client = served
    first, second = (client.post("/v1/notes", json={"text": text}).json() for text in ("Skip samples", "<b>Net</b>"))
    assert client.post("/v1/notes", json={"text": " Skip  samples "}).json() == first
    changed = client.put(f"/v1/notes/{first['id']}", json={"text": "Skip tests"}).json()
    assert changed == {**first, "text": "Skip tests"}
    page = client.get("/v1/notes").json()
    assert (page["items"], page["total"], page["shared"]) == ([second, changed], 2, "The year starts in April.")
    assert client.delete(f"/v1/notes/{second['id']}").status_code == 204
    assert [note.text for note in engine.notes.list()] == ["Skip tests"]
    assert client.post("/v1/notes", json={"text": "Skip samples"}).json()["id"] != first["id"]


def test_a_refused_change_loses_no_note(served):
    engine, client = served
    first, second = engine.notes.add("Skip samples"), engine.notes.add("Skip tests")
    tries = [(first.id, "Skip tests"), (first.id, "  "), (first.id, "x" * 100_001), ("note_0", "Skip all")]
    statuses = [client.put(f"/v1/notes/{name}", json={"text": text}).status_code for name, text in tries]
    assert (statuses, engine.notes.list()) == ([409, 422, 422, 404], [second, first])
