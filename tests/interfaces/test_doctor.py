"""`planloom doctor --live`, through the real SDK against the stand-in, and with functions that play a model."""

import io
import json

import pytest
from pypdf import PdfReader

from planloom import FunctionModel, Reply
from planloom.engine.doctor.samples import samples
from planloom.models.prices import PriceList
from planloom.models.protocol import request_tokens
from planloom.primitives import PRIMITIVES
from tests.models.test_adapters import Wire, claude, error
from tests.models.test_first_request import BEDROCK, Server, openai
from tests.support.messages_server import MessagesServer

KINDS = ["planner", "router", "classify", "extract", "summarize", "match", "pack", "image", "pdf"]


@pytest.fixture
def server(monkeypatch):
    with MessagesServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def checks(engine):
    return {each["kind"]: (each["status"], each["message"]) for each in engine.diagnose(live=True)["live"]["checks"]}


def able(request):
    if request.purpose != "classify":
        replies = {"plan": "<answer>Yes.</answer>", "route": '{"route": "reply"}', "extract": '{"total": 42}'}
        if request.purpose == "match":
            return next(line[0] for line in request.prompt.splitlines() if line.endswith("Birch Limited"))
        return replies.get(request.purpose, "Late.")
    if "answers" not in request.schema["properties"]:
        return "red" if request.attachments else "delivery"
    ids = [int(line.split('"')[1]) for line in request.prompt.splitlines() if line.startswith("<input")]
    return json.dumps({"answers": [{"id": ids[0], "label": "delivery"}, {"id": ids[1], "label": "billing"}]})


def test_only_live_sends_requests_and_it_sends_one_of_each_kind_every_time(planloom, server):
    assert planloom("doctor").status == 0 and server.stats["requests"] == 0
    live = planloom("doctor", "--live", "--json").json["live"]
    assert [check["kind"] for check in live["checks"]] == KINDS
    assert live["ok"] and live["usage"]["model_calls"] == len(KINDS) and 0 < live["usage"]["cost"] < 0.01
    shown = planloom("doctor", "--live")
    assert shown.status == 0 and "9 requests" in shown.out and server.stats["requests"] == 2 * len(KINDS)


def test_every_primitive_has_a_sample_and_the_pdf_is_sound():
    assert {sample.primitive for sample in samples().values()} == {primitive.name for primitive in PRIMITIVES}
    (pdf,) = samples()["pdf"].arguments["inputs"]
    assert PdfReader(io.BytesIO(pdf), strict=True).pages[0].extract_text() == "Invoice total: 42"


def test_a_model_that_answers_well_passes_all(make_engine):
    assert checks(make_engine(model=FunctionModel(able))) == dict.fromkeys(KINDS, ("ok", ""))


@pytest.mark.parametrize(
    ("planner", "fast", "in_all"),
    [
        ("claude-sonnet-5-6", "claude-haiku-5-5", True),
        ("gpt-6.2-sol", "gpt-6-luna", True),
        ("claude-opus-5-6", "claude-haiku-5-5", True),
        ("claude-opus-5-6", "claude-opus-5-6", False),
    ],
)
def test_the_longest_replies_at_the_dearest_rate_cost_under_a_cent(make_engine, planner, fast, in_all):
    costs = []

    def at_most(name):
        def answer(request):
            reply = Reply("", "max_tokens", 0, request.max_tokens, 0, int(1.3 * request_tokens(request)))
            costs.append(PriceList({}).get(name).of_reply(reply))
            return reply

        return FunctionModel(answer, id=name)

    found = checks(make_engine(model=at_most(planner), fast_model=at_most(fast)))
    assert (sum(costs) if in_all else max(costs)) < 0.01
    assert [kind for kind, (status, _) in found.items() if status != "ok"] == ([] if in_all else ["pdf"])


@pytest.mark.parametrize(("adapter", "limit"), [(claude, "max_tokens"), (openai, "max_completion_tokens")])
def test_each_provider_is_sent_the_limit_on_the_reply(make_engine, adapter, limit):
    server = Server()
    make_engine(model=adapter(server)).diagnose(live=True)
    assert len(server.bodies) == len(KINDS) and max(body[limit] for body in server.bodies) <= 600


@pytest.mark.parametrize(
    ("status", "said", "fix"),
    [
        (400, "anthropic-workspace-id is required", "Set ANTHROPIC_WORKSPACE_ID"),
        (401, "No", "Set ANTHROPIC_API_KEY"),
        (400, "Region not enabled", "Region not enabled. Fix what it names"),
    ],
)
def test_a_failure_is_sent_once_and_comes_with_its_fix(make_engine, status, said, fix):
    wire = Wire(status, json=error(said))
    for found, message in checks(make_engine(model=claude(wire))).values():
        assert found == "failed" and fix in message and "on_error" not in message
    assert len(wire.requests) == len(KINDS)


def test_it_tells_what_works_from_what_does_not(make_engine):
    def fault(text):
        if '"format": ' in text or '"format":' in text:
            return 400, BEDROCK
        return "image/png" in text and (400, error("This model does not support image input"))

    found = checks(make_engine(model=claude(Server(fault))))
    assert [kind for kind, (status, _) in found.items() if status == "failed"] == ["image"]
    assert "Set fast_model" in found["image"][1] and "refuses structured output" in found["router"][1]
    assert found["summarize"] == ("ok", "")


def test_a_refusal_and_an_unusable_reply_are_named(make_engine):
    refusal = Reply("", "refusal", refusal_category="reasoning_extraction")
    found = checks(make_engine(model=FunctionModel(lambda request: refusal if request.purpose == "plan" else "Eh?")))
    assert found["planner"][0] == "failed" and "reasoning_extraction" in found["planner"][1]
    assert [found[kind][0] for kind in ("router", "classify", "pack")] == ["warning", "failed", "warning"]


def test_with_no_model_it_fails_and_says_how_to_get_one(planloom):
    result = planloom("doctor", "--live")
    assert result.status == 1 and "failed: Planning needs a language model" in result.out
    assert result.out.count("skipped: as for router") == len(KINDS) - 2
