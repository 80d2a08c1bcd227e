import re
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from planloom import FunctionModel
from tests.support.learning import Teacher, messages, plan, use_word_encoder
from tests.support.server import serving


def test_a_person_finds_a_row_corrects_it_and_takes_it_back(planloom, replies):
    Path("rate.py").write_text('print(primitives_classify("Stars?", ["superb"], ["1", "5"]))')
    replies.append("1")
    first = planloom("run", "rate.py", "--json").json
    call = re.search(r"call_\w+", planloom("runs", "show", first["id"]).out)[0]
    assert re.search(r"0 +superb +1", planloom("correct", call).out)
    assert planloom("correct", call, "--row", "3").status == 2
    assert "not one of the call's labels" in planloom("correct", call, "7").err

    assert "corrections delete" in planloom("correct", call, "--row", "0", "5", "--by", "reviewer").out
    second = planloom("run", "rate.py", "--json").json
    assert second["output"] == "['5']\n"
    assert "corrected: row 0" in planloom("runs", "show", second["id"]).out
    assert re.search(r"superb +5 +classify: Stars\? +reviewer", planloom("corrections", "list").out)

    (correction,) = planloom("corrections", "list", "--json").json
    assert planloom("corrections", "delete", correction["id"]).status == 0
    assert "No corrections" in planloom("corrections", "list").err


def test_an_extraction_is_corrected_with_json(planloom, replies):
    Path("count.py").write_text('primitives_extract({"type": "array"}, "Which numbers?", "one, two")')
    replies.append('{"extracted": []}')
    call = planloom("run", "count.py", "--json").json["calls"][0]["id"]
    assert planloom("correct", call, "[1, 2]", "--json").json["value"] == [1, 2]


def test_a_match_is_shown_and_corrected_with_its_candidates(planloom, replies):
    Path("join.py").write_text('print(primitives_match("Same?", ["acme"], ["Globex", "Acme Ltd", "Acme Inc"]))')
    replies.append("1")
    call = planloom("run", "join.py", "--json").json["calls"][0]["id"]
    assert re.search(r"0 +acme +2 .*Acme Inc", planloom("correct", call).out)
    assert re.search(r"1 +Acme Ltd\s+0 +Globex", planloom("correct", call, "--row", "0").out)
    assert "from 0 to 2" in planloom("correct", call, "Acme Ltd").err
    assert planloom("correct", call, "1").status == 0
    assert re.search(r"acme +Acme Ltd +match: Same", planloom("corrections", "list").out)
    assert planloom("correct", call, "null").status == 0
    assert planloom("run", "join.py", "--json").json["output"] == "[None]\n"


def test_learned_labels_are_reported_and_listed_for_review(planloom, make_engine, folder, monkeypatch):
    use_word_encoder(monkeypatch)
    engine = make_engine(folder, model=Teacher().model)
    run = engine.run(plan(messages(600)))
    [call] = run.calls
    first = engine.corrections.rows(call.id)[0]
    assert str(call.learning) in " ".join(planloom("runs", "show", run.id).out.split())
    assert re.match(
        rf" *{first.row} +{first.input} +{first.answer} +yes", planloom("correct", call.id).out.split("\n")[2]
    )
    with serving(engine) as client:
        learning = client.get(f"/v1/runs/{run.id}/calls").json()["items"][0]["learning"]
        assert learning == {**asdict(call.learning), "summary": str(call.learning)}
        [row] = client.get(f"/v1/calls/{call.id}/rows?limit=1").json()["items"]
        assert (row["row"], row["learned"]) == (first.row, True)


@pytest.mark.parametrize(("on_error", "other"), [("none", None), ("raise", "the call did not finish")])
def test_a_row_that_failed_is_told_from_one_with_no_match(planloom, make_engine, folder, on_error, other):
    model = FunctionModel(lambda request: "?" if "Item: odd" in request.prompt else '{"match": null}')
    engine = make_engine(folder, model=model, encoder="no-encoder")
    call = engine.run(f'primitives_match("Same?", ["fine", "odd"], ["Acme"], on_error="{on_error}")').calls[0].id
    with serving(engine) as client:
        errors = [row["error"] for row in client.get(f"/v1/calls/{call}/rows").json()["items"]]
    assert errors[0] == other and "asked twice" in errors[1]
    assert re.search(r"1 +odd .*asked twice", planloom("correct", call).out)


def test_a_prefetched_calls_failed_row_has_its_reason(make_engine):
    engine = make_engine(model=FunctionModel(lambda request: time.sleep(0.02) or "?"))
    run = engine.run("for n in range(20):\n    primitives_classify('Which?', [n], ['a', 'b'], on_error='none')")
    with serving(engine) as client:
        rows = [row for call in run.calls for row in client.get(f"/v1/calls/{call.id}/rows").json()["items"]]
    assert ["asked twice" in row["error"] for row in rows] == [True] * 20
