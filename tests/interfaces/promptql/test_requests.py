"""Programs, refusals, lost clients, and the parts of a PromptQL request that are ignored."""

import json
import logging
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
from promptql_api_sdk.exceptions import PromptQLAPIError
from promptql_api_sdk.types.models import AnthropicLLMProvider, OpenAILLMProvider

from tests.support.promptql import TOTALS, promptql_site, stored_threads
from tests.support.server import KEY, serving
from tests.support.waiting import until

QUESTION = {"interactions": [{"user_message": {"text": "Total the sales"}}]}
PETS = {"identifier": "pets", "title": "Pets", "artifact_type": "table", "data": [{"kind": "cat"}]}


def execute(site, code, **more):
    response = site.http.post("/execute_program", json={"code": code, **more})
    assert response.status_code == 200, response.text
    return response.json()


@contextmanager
def connected(site, path, body):
    """A client that sends a request, and goes without reading the reply."""
    content = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\nContent-Type: application/json"
    with socket.create_connection(("127.0.0.1", site.http.base_url.port)) as connection:
        connection.sendall(f"{head}\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode())
        yield


def test_a_program_reports_what_it_printed_read_stored_and_spent(site):
    code = """
pets = executor.get_artifact("pets")
count = executor.run_sql("SELECT count(*) AS n FROM artifacts.toys")[0]["n"]
[label] = executor.classify(instructions="Judge", categories=["good", "bad"], allow_multiple=False, inputs=["cat"])
executor.store_artifact("pets", "Judged", "table", [{**pets[0], "label": label}])
executor.print(f"{count} toy")
"""
    reply = execute(site, code, artifacts=[PETS, {**PETS, "identifier": "toys"}, {**PETS, "identifier": "unread"}])
    assert (reply["output"], reply["error"], reply["accessed_artifact_ids"]) == ("1 toy\n", None, ["pets", "toys"])
    assert reply["modified_artifacts"] == [{**PETS, "title": "Judged", "data": [{"kind": "cat", "label": "good"}]}]
    usage = site.engine.runs.get(reply["run_id"]).usage
    tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    assert reply["llm_usages"] == [{"provider": "test", "model": "scripted", **tokens}]
    assert site.engine.artifacts.list() == []
    assert 'No artifact "pets"' in execute(site, 'executor.get_artifact("pets")')["error"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "output", "error"),
    [
        ('executor.store_artifact("a", "A", "text", "a")\nexecutor.print("so far")\n1 / 0', "so far\n", "line 3"),
        ("def (", "", "SyntaxError"),
        ("import socket", "", "socket"),
        ('param("city")', "", "city"),
        ('remind("bo")', "", "planloom approve run_"),
    ],
)
def test_a_program_that_does_not_finish_is_a_200_with_an_error_and_no_artifacts(site, code, output, error):
    reply = execute(site, code)
    assert (reply["output"], reply["modified_artifacts"], reply["llm_usages"]) == (output, [], [])
    assert error in reply["error"]
    assert site.reminded == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body", "where"),
    [
        ("/execute_program", {}, ["code"]),
        ("/execute_program", {"code": "", "artifacts": [{**PETS, "data": "text"}]}, ["artifacts", 0, "data"]),
        ("/execute_program", {"code": "", "artifacts": [{**PETS, "data": [1]}]}, ["artifacts", 0, "data"]),
        ("/query", {**QUESTION, "artifacts": [{**PETS, "identifier": "../a"}]}, ["artifacts", 0, "identifier"]),
        ("/query", {**QUESTION, "artifacts": [{**PETS, "artifact_type": "text"}]}, ["artifacts", 0, "data"]),
        ("/query", {**QUESTION, "timezone": "Mars/Olympus"}, ["timezone"]),
        ("/query", {"interactions": []}, ["interactions"]),
        (
            "/query",
            {"interactions": [{"user_message": {"text": " "}}], "stream": True},
            ["interactions", 0, "user_message", "text"],
        ),
        (
            "/query",
            {"interactions": [{"user_message": {"text": "Hi"}, "assistant_actions": [{}]}]},
            ["interactions", 0, "assistant_actions"],
        ),
    ],
)
def test_a_bad_request_is_a_422_that_says_where_and_stores_nothing(site, path, body, where):
    response = site.http.post(path, json=body)
    [fault] = response.json()["detail"]
    assert (response.status_code, fault["loc"], set(fault)) == (422, ["body", *where], {"loc", "msg", "type"})
    assert stored_threads(site.engine) == []


def test_text_that_is_not_valid_unicode_makes_the_round_trip(site):
    memo = {"identifier": "memo", "title": "\ud800", "artifact_type": "text", "data": "a\0\ud800\u2028"}
    code = 'executor.store_artifact("copy", "Copy", "text", executor.get_artifact("memo"))'
    content = json.dumps({"code": code, "artifacts": [memo]})
    reply = site.http.post("/execute_program", content=content, headers={"content-type": "application/json"}).json()
    assert reply["modified_artifacts"][0]["data"] == memo["data"]


def test_addresses_and_keys_in_a_request_are_never_contacted_stored_logged_or_echoed(site, folder, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/ignore-me"
        client = site.client(
            "v1",
            ddn_url=url,
            ddn_headers={"x-role": "ignore-me"},
            llm_provider=AnthropicLLMProvider(api_key="ignore-me"),
            ai_primitives_llm_provider=OpenAILLMProvider(api_key="ignore-me"),
        )
        site.will(TOTALS)
        said = [repr(list(client.query("Total the sales", stream=True)))]
        llm = {"provider": "openai", "api_key": "ignore-me", "base_url": url}
        extras = {"ddn": {"url": url, "headers": {"x-role": "ignore-me"}}, "llm": llm, "ai_primitives_llm": llm}
        said.append(repr(execute(site, 'executor.classify("Judge", ["cat"], ["good", "bad"])', **extras)))
        for path in ("/query", "/execute_program"):
            for content in (json.dumps(extras), json.dumps([extras]), json.dumps(extras)[:-1]):
                response = site.http.post(path, content=content, headers={"content-type": "application/json"})
                assert response.status_code == 422
                said.append(response.text)
        assert select.select([listener], [], [], 0)[0] == []
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert b"Total the sales" in stored
    assert b"ignore-me" not in stored
    assert "ignore-me" not in "".join([*said, *site.briefs, caplog.text])


@pytest.mark.parametrize("stream", [False, True])
def test_the_client_can_read_why_it_was_refused(site, stream):
    for client, reason in [
        (site.client(key="wrong"), "status 401.*This key is wrong"),
        (site.client(key=site.key_of("ada", saved_plans_only=True)), "status 403.*only run saved plans"),
        (site.client(timezone="Asia/Tokio"), "status 422.*Asia/Tokyo"),
    ]:
        with pytest.raises(PromptQLAPIError, match=reason):
            list(client.query("Hi", stream=stream))


def test_with_no_model_a_program_runs_and_a_question_says_how_to_add_one(engine):
    with serving(engine) as http:
        assert "ANTHROPIC_API_KEY" in http.post("/query", json=QUESTION).json()["error"]["message"]
        assert stored_threads(engine) == []
        assert http.post("/execute_program", json={"code": "executor.print(1)"}).json()["output"] == "1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body"),
    [("/query", QUESTION), ("/query", {**QUESTION, "stream": True}), ("/execute_program", {"code": "hold()"})],
)
def test_a_client_that_goes_cancels_its_work(site, path, body):
    site.will("hold()")
    with connected(site, path, body):
        assert site.holding.wait(60)
    until(lambda: site.engine.runs.list(status="cancelled"), 60)
    assert site.script.replies[-1] == "<answer>Done.</answer>"


def test_a_server_that_stops_cancels_a_question_and_says_so(site):
    site.will("hold()")
    with ThreadPoolExecutor() as pool:
        with serving(site.engine) as http:
            url, body = http.base_url.join("/query"), {**QUESTION, "stream": True}
            asked = pool.submit(httpx2.post, url, json=body, headers=http.headers, timeout=60, trust_env=False)
            assert site.holding.wait(60)
        last = json.loads(asked.result().text.rpartition("data: ")[2])
    assert (last["type"], last["error"][:22]) == ("error_chunk", "The server is stopping")
    assert [run.status for run in site.engine.runs.list()] == ["cancelled"]


def test_output_is_streamed_while_the_plan_still_runs(site):
    site.will('print("early")\nhold()')
    chunks = site.client().query("Wait", stream=True)
    assert next(text for chunk in chunks if (text := getattr(chunk, "code_output", None))).startswith("early")
    assert site.engine.runs.list()[0].status == "running"
    site.released.set()
    assert list(chunks)[-1].message == "Done."


def test_work_takes_a_worker_then_a_place_in_the_queue_and_then_is_refused():
    with promptql_site(workers=1, max_queued=1) as site, ThreadPoolExecutor() as pool:
        held = pool.submit(execute, site, "hold()")
        assert site.holding.wait(60)
        site.will()
        asked = [pool.submit(site.client().query, "Hi") for _ in range(2)]
        [refused] = until(lambda: [each for each in asked if each.done()])
        with pytest.raises(PromptQLAPIError, match="status 429"):
            refused.result()
        assert site.http.post("/v1/runs", json={"source": "print(1)"}).status_code == 429
        assert site.briefs == []
        site.released.set()
        [queued] = [each for each in asked if each is not refused]
        assert (held.result()["error"], queued.result().assistant_actions[0].message) == (None, "Done.")
