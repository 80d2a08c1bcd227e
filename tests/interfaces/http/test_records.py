"""Runs, threads, saved plans and the catalog, as a client of the server reads them."""

import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from planloom import Engine, ModelError, tool
from tests.support.scripted import Script
from tests.support.server import serving

CLASSIFY = 'print(primitives_classify("Is it kind?", ["hi", "go away", "thanks"], {"kind": "warm", "rude": "cold"}))'
PLAN = (
    "<plan>\nstore_table_artifact('cities', 'Cities', run_sql('SELECT DISTINCT city FROM sales ORDER BY 1'))\n</plan>"
)
ANSWER = '<answer>These: <artifact identifier="cities" /></answer>'


@tool
def swallow(value: object) -> None:
    """Take anything."""


@pytest.fixture
def script():
    return Script(id="scripted", classify='{"label": "kind"}', match="1")


@pytest.fixture
def engine(make_engine, script):
    return make_engine(tools=["tools.py", swallow], model=script.model)


def got(client, path, **params):
    response = client.get(f"/v1/{path}", params=params)
    assert response.status_code == 200, response.text
    return response.json()


def test_the_status_says_what_is_in_force(client):
    status = got(client, "status")
    assert (status["model"], status["actions"], status["sources"]) == ("scripted", "ask", ["sales"])
    assert {"customers", "remind"} <= set(status["tools"])
    assert str(Path.cwd()) not in json.dumps(status)


def test_the_catalog_describes_sources_without_telling_how_to_connect():
    pytest.importorskip("psycopg")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        url = f"postgresql://reader:hunter2hunter2@127.0.0.1:{port}/ledger"
        with Engine(sources={"sales": "sales.csv", "books": url}) as engine, serving(engine) as client:
            catalog, status = got(client, "catalog", refresh=True), got(client, "status")
    sources = {source["name"]: source for source in catalog["sources"]}
    assert [column["name"] for column in sources["sales"]["tables"][0]["columns"]] == ["city", "amount"]
    assert "could not be read" in sources["books"]["problem"]
    assert status["model"] is None
    assert not re.search(rf"hunter2|reader|127\.0|{port}|://", json.dumps([catalog, status]))


def test_check_gives_problems_and_the_line_of_each_step(client):
    checked = client.post("/v1/check", json={"source": Path("totals.py").read_text() + "nonsense()\n"}).json()
    assert [problem["line"] for problem in checked["problems"]] == [8]
    assert checked["plan"]["steps"] == ["Add them up", "Keep the large ones"]
    assert checked["plan"]["step_lines"] == [3, 5]
    assert checked["plan"]["params"]["least"]["type"] == "int"


def test_a_plan_is_saved_in_versions_and_deleted(client):
    for goal in ("One.", "Two.\n\nMore."):
        assert client.put("/v1/plans/p", json={"source": f'"""{goal}"""\nparam("n", 1)'}).status_code == 200
    assert client.put("/v1/plans/p", json={"source": "nonsense()"}).status_code == 422
    listed = {"name": "p", "version": 2, "shared_by": None, "goal": "Two.", "params": ["n"], "cut": []}
    assert got(client, "plans")["items"] == [listed]
    assert [plan["version"] for plan in got(client, "plans/p/versions")["items"]] == [2, 1]
    assert got(client, "plans/p", version=1)["goal"] == "One."
    assert client.delete("/v1/plans/p").status_code == 204
    assert client.get("/v1/plans/p").status_code == 404


def test_runs_are_listed_newest_first_by_page_and_status(engine, client):
    ids = [engine.run(source).id for source in ('"""First."""', "1 / 0", "pass")]
    page = got(client, "runs", offset=1, limit=5)
    assert ([run["id"] for run in page["items"]], page["total"]) == ([ids[1], ids[0]], 3)
    assert page["items"][1]["goal"] == "First."
    failed = got(client, "runs", status="failed")
    assert (failed["total"], failed["items"][0]["error"]["type"]) == (1, "ZeroDivisionError")
    assert client.delete(f"/v1/runs/{ids[0]}").status_code == 204
    assert client.get(f"/v1/runs/{ids[0]}").status_code == 404


@pytest.mark.slow
def test_a_huge_run_is_cut_and_says_so(engine, client):
    run = engine.run(
        "import pandas as pd\nprint('x' * 3_000_000)\nswallow('y' * 1_000_000)\n"
        "swallow(pd.DataFrame({'n': range(50_000)}))\nfor n in range(1500):\n    swallow(n)"
    ).raise_for_status()
    assert len(client.get("/v1/runs").content) < 1000
    shown = got(client, f"runs/{run.id}")
    assert (len(shown["output"]), shown["cut"], shown["call_count"]) == (100_000, ["output"], 1502)
    assert client.get(f"/v1/runs/{run.id}/output").text == run.output
    text, table, number = got(client, f"runs/{run.id}/calls", limit=3)["items"]
    assert (text["arguments"], text["cut"]) == ({"value": "y" * 4000}, ["arguments"])
    assert (table["arguments"], table["cut"]) == ({"value": [{"n": n} for n in range(100)]}, ["arguments"])
    assert (number["arguments"], number["cut"]) == ({"value": 0}, [])
    last = got(client, f"runs/{run.id}/calls", offset=1500)
    assert ([call["id"] for call in last["items"]], last["total"]) == ([call.id for call in run.calls[1500:]], 1502)


def test_pending_actions_are_never_cut(engine, client):
    run = engine.run("remind('a' * 500_000 + 'end')\nfor n in range(300):\n    remind(str(n))")
    pending = got(client, f"runs/{run.id}")["pending"]
    assert [(call["id"], call["arguments"]) for call in pending] == [(call.id, call.arguments) for call in run.pending]
    assert len(pending) == 301
    assert got(client, f"runs/{run.id}/calls", limit=1)["items"] == pending[:1]


def test_odd_values_reach_a_client_exactly(engine, client):
    source = "deep = []\nfor _ in range(300):\n    deep = [deep]\nswallow(deep)\n"
    source += "swallow({1: 2**70, '1': '\\ud800', 'n': float('-inf'), 'b': 10**5000})\nraise ValueError('\\udfff')"
    run = engine.run(source)
    assert got(client, f"runs/{run.id}")["error"]["message"] == "\\udfff"
    value = got(client, f"runs/{run.id}/calls")["items"][1]["arguments"]["value"]
    assert value.pop("b").startswith("1000")
    assert value == {"1": str(2**70), "1'": "\\ud800", "n": "-Infinity"}


def test_a_diff_names_the_rows_and_the_cause(engine, client):
    a, b = (engine.run(Path("totals.py"), params={"least": least}).id for least in (0, 15))
    diff = got(client, f"runs/{a}/diff/{b}")
    assert diff["artifacts"]["totals"]["table"]["removed_sample"] == [{"city": "Oslo", "total": 12}]
    assert (list(diff["causes"]), diff["identical"], diff["cut"]) == (["parameters"], False, [])


def test_a_diff_of_huge_cells_is_cut(engine, client):
    a, b = (engine.run(f"store_table_artifact('t', 'T', [{{'id': 1, 'v': '{v}' * 10**6}}])").id for v in "ab")
    response = client.get(f"/v1/runs/{a}/diff/{b}")
    assert response.json()["cut"] == ["artifacts"]
    assert len(response.content) < 10_000


def test_a_downloaded_bundle_replays_elsewhere(engine, client, tmp_path):
    run = engine.run(Path("totals.py"))
    Path("run.zip").write_bytes(client.get(f"/v1/runs/{run.id}/bundle").content)
    with Engine(tmp_path / "elsewhere") as elsewhere:
        assert elsewhere.replay(Path("run.zip")).output == run.output


def test_a_label_is_corrected_for_later_runs(engine, client):
    call = engine.run(CLASSIFY).calls[0].id
    rows = got(client, f"calls/{call}/rows", offset=1, limit=1)
    assert (rows["primitive"], rows["labels"], rows["total"]) == ("classify", ["kind", "rude"], 3)
    row = {"row": 1, "input": "go away", "answer": "kind", "error": None, "corrected": False, "learned": False}
    assert rows["items"] == [{**row, "cut": []}]
    assert client.post(f"/v1/calls/{call}/correct", json={"value": "polite", "row": 1}).status_code == 422
    made = client.post(f"/v1/calls/{call}/correct", json={"value": "rude", "row": 1}).json()
    assert (made["input"], made["by"]) == ("go away", got(client, "status")["name"])
    again = engine.run(CLASSIFY)
    assert again.output == "['kind', 'rude', 'kind']\n"
    assert got(client, f"calls/{again.calls[0].id}/rows")["items"][1]["corrected"]


def test_a_match_gives_its_candidates_and_a_correction_has_each_calls_own_index(engine, client):
    firms = ["Globex", "Acme", "Initech"]
    first, second = (
        engine.run(f"primitives_match('Same?', ['acme'], {each})").calls[0].id for each in (firms, firms[::-1])
    )
    made = client.post(f"/v1/calls/{first}/correct", json={"value": 0}).json()
    assert (made["value"], made["candidate"]) == (0, "Globex")
    rows = got(client, f"calls/{second}/rows", like="initek")
    assert (rows["items"][0]["candidate"], rows["corrections"]["0"]["value"]) == ("Acme", 2)
    assert rows["closest"][0] == {"index": 0, "candidate": "Initech", "cut": []}
    assert client.post(f"/v1/calls/{first}/correct", json={"value": None}).json()["value"] is None


def test_a_thread_gives_its_answers_and_their_runs(engine, client, script):
    script(PLAN, ANSWER, "<answer>Two.</answer>")
    first = engine.ask("Which cities?")
    second = engine.ask("How many?", thread=first.thread)
    assert [(each["id"], each["title"]) for each in got(client, "threads")["items"]] == [
        (first.thread, "Which cities?")
    ]
    thread = got(client, f"threads/{first.thread}")
    assert ([answer["id"] for answer in thread["answers"]], thread["total"]) == ([first.id, second.id], 2)
    (earlier,) = got(client, f"threads/{first.thread}", offset=1, limit=1)["answers"]
    assert earlier == got(client, f"answers/{first.id}")
    assert earlier["artifacts"]["cities"]["row_count"] == 2
    assert got(client, f"runs/{first.runs[0].id}")["answer_id"] == first.id
    assert got(client, "runs", thread=first.thread)["total"] == 1
    assert client.delete(f"/v1/threads/{first.thread}").status_code == 204
    assert got(client, "threads")["total"] == got(client, "runs")["total"] == 0


def test_a_question_in_hand_is_not_shown_as_failed(engine, client, script):
    asked, release = threading.Event(), threading.Event()
    script(lambda request: (asked.set(), release.wait(60), "<answer>Done.</answer>")[-1])
    with ThreadPoolExecutor() as pool:
        pool.submit(engine.ask, "Slowly?")
        try:
            assert asked.wait(60)
            thread = got(client, f"threads/{got(client, 'threads')['items'][0]['id']}")
            (question,) = thread["answering"]
            assert (thread["answers"], question["question"]) == ([], "Slowly?")
            assert client.get(f"/v1/answers/{question['id']}").status_code == 409
        finally:
            release.set()
    assert got(client, f"answers/{question['id']}")["text"] == "Done."


def test_an_interrupted_question_is_told_from_one_that_failed(engine, client, script):
    script('<answer status="failed">The question was interrupted.</answer>', ModelError("The key was refused."))
    thread = engine.ask("Why?").thread
    with pytest.raises(ModelError):
        engine.ask("Why not?", thread=thread)
    answers = got(client, f"threads/{thread}")["answers"]
    assert [(each["status"], each["interrupted"]) for each in answers] == [("failed", False), ("failed", True)]


def test_another_owners_records_do_not_exist(engine, client, script):
    script(PLAN, ANSWER)
    other = engine.as_user("bo")
    answer, run, mine = other.ask("Which cities?"), other.run(CLASSIFY), engine.run("pass").id
    paths = [f"runs/{run.id}{end}" for end in ("", "/calls", "/output", "/bundle", f"/diff/{mine}")]
    paths += [f"runs/{mine}/diff/{run.id}", f"calls/{run.calls[0].id}/rows", f"answers/{answer.id}"]
    paths += [f"threads/{answer.thread}", f"runs?thread={answer.thread}", f"artifacts?thread={answer.thread}"]
    paths += [f"artifacts/cities/rows?{by}" for by in ("", f"thread={answer.thread}", f"run={answer.runs[0].id}")]
    assert {path: client.get(f"/v1/{path}").status_code for path in paths} == dict.fromkeys(paths, 404)
    assert (got(client, "threads")["total"], got(client, "runs")["total"]) == (0, 1)


def test_odd_input_is_the_clients_error(engine, client):
    engine.artifacts.put("t", [{"a": 1}])
    call = engine.run(CLASSIFY).calls[0].id
    paths = ["runs/X", "runs/X/calls", "runs/X/bundle", "threads/X", "answers/X", "calls/X/rows", "plans/X"]
    paths += ["artifacts/X", "runs?thread=X", "runs?status=X", "runs?offset=X", "plans/p?version=X"]
    paths += [f"artifacts/t/rows?{name}=X" for name in ("run", "thread", "version", "sort", "limit", "offset")]
    for odd in ("%00", "%ED%A0%80", "9" * 5000, "a%2F..%2Fb", "-1", "call_%C3%A9_%25_1"):
        for path in paths:
            assert client.get(f"/v1/{path.replace('X', odd)}").status_code in (404, 422), (path, odd)
    bodies = [
        ("POST", "check", {"source": "pass", "thread": "\ud800"}),
        ("PUT", "plans/p", {"source": "\0"}),
        ("PUT", "plans/p", {"source": "\ud800("}),
        ("POST", f"calls/{call}/correct", {"value": "\ud800", "row": 0}),
        ("POST", f"calls/{call}/correct", {"value": float("nan"), "row": 0}),
        ("POST", f"calls/{call}/correct", {"value": "rude", "row": 10**30}),
    ]
    headers = {"content-type": "application/json"}
    for method, path, body in bodies:
        assert client.request(method, f"/v1/{path}", content=json.dumps(body), headers=headers).status_code == 422, body
    for source in ("\0", "# %% \ud800\n\ud800", "(" * 5000):
        assert client.post("/v1/check", content=json.dumps({"source": source}), headers=headers).json()["problems"]


def test_the_reference_lists_every_route(client):
    page = (Path(__file__).parents[3] / "docs/reference/routes.md").read_text()
    paths = {path: methods for path, methods in got(client, "openapi.json")["paths"].items() if path.startswith("/v1/")}
    served = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}

    def plain(routes):
        return {re.sub(r"\{\w+\}", "{}", route) for route in routes}

    assert plain(re.findall(r"`([A-Z]+ /v1/[^`]+)`", page)) == plain(served | {"GET /v1/openapi.json"})


def test_the_schema_has_plain_names_and_spells_each_path_one_way(client):
    document = got(client, "openapi.json")
    assert [name for name in document["components"]["schemas"] if not name.isalpha()] == []
    assert set(re.findall(r"\{(\w+)\}", " ".join(document["paths"]))) == {"id", "identifier", "name", "other"}


def test_a_key_limited_to_saved_plans_reads_only_what_it_ran(engine, client, planloom):
    engine.plans.save("totals", Path("totals.py"))
    other = engine.run(Path("totals.py")).id
    key = planloom("keys", "create", "form", "--saved-plans-only", "--json").json["key"]
    client.headers["authorization"] = f"Bearer {key}"
    own = client.post("/v1/runs?wait=true", json={"name": "totals"}).json()["run_id"]

    def statuses(run):
        paths = [f"runs/{run}", f"runs/{run}/output"]
        paths += [f"artifacts/totals{end}?run={run}" for end in ("", "/rows", "/download")]
        return {client.get(f"/v1/{path}").status_code for path in paths}

    assert (statuses(own), statuses(other)) == ({200}, {404})
    closed = ["runs", "threads", "catalog", f"runs/{own}/bundle", f"runs/{own}/calls", "artifacts/totals/rows"]
    closed += [f"artifacts/totals/{end}?run={own}" for end in ("versions", "lineage")]
    assert {client.get(f"/v1/{path}").status_code for path in closed} == {403}
