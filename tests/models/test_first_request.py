"""What a first request to a hosted model can meet, through the real SDK and HTTP client over a mock transport."""

import json
import re
import threading

import anthropic
import httpx2
import pytest

from planloom.errors import ModelError
from planloom.models import AnthropicModel, ChatModel, Request, cache_id, choose_models, encoder
from planloom.models.protocol import TOO_LONG, PrefixedRequest, RateLimited
from planloom.models.providers.structured import can_be_strict
from tests.models.test_adapters import KEY, REQUEST, SCHEMA, URL, Wire, both, chat, claude, completion, error, message
from tests.support.messages_server import arbitrary_reply, plain, schema_of

ROWS = '[f"row {n}." for n in range(200)]'
CALLS = {
    "one call": f'primitives_classify("?", {ROWS}, ["a"])',
    "on_error": f'primitives_classify("?", {ROWS}, ["a"], on_error="none")',
    "packs": f'primitives_classify("?", {ROWS}, ["a"], on_error="none", rows_per_request=2)',
    "a loop": f'[primitives_classify("?", [row], ["a"], on_error="none")[0] for row in {ROWS}]',
    "rows in the instructions": f'[primitives_classify(row, ["x"], ["a"], on_error="none")[0] for row in {ROWS}]',
}
BEDROCK = {"message": "output_config.format: Extra inputs are not permitted"}
VERTEX = [error("Constraint constraints/vertexai.allowedPartnerModelFeatures violated: feature structured_outputs")]


class Server:
    """Speaks both APIs. `fault` is given each request's body as text, and may return a status and a body."""

    def __init__(self, fault=lambda text: None, latency=0.01):
        self.bodies, self.fault, self.latency = [], fault, latency
        self.client = httpx2.Client(transport=httpx2.MockTransport(self.answer))

    def answer(self, request):
        self.bodies.append(body := json.loads(request.content))
        if failure := self.fault(request.content.decode()):
            return httpx2.Response(failure[0], json=failure[1])
        threading.Event().wait(self.latency)
        system = plain(body.get("system") or body["messages"][0]["content"])
        schema = schema_of(body) or body.get("response_format", {}).get("json_schema", {}).get("schema")
        if "this JSON Schema:\n\n" in system:
            schema = json.loads(system.rpartition("\n")[2])
        text = json.dumps(arbitrary_reply(schema, 0, plain(body["messages"][-1]["content"]))) if schema else "text"
        if request.url.path.endswith("completions"):
            return httpx2.Response(200, json=completion(content=text))
        return httpx2.Response(200, json=message() | {"content": [{"type": "text", "text": text}]})


def openai(wire, name="gpt-6-luna"):
    return ChatModel(name, api_key=KEY, client=wire.client)


# Anthropic


def test_the_workspace_id_is_sent_unless_the_client_has_its_own(monkeypatch):
    def sent(make=anthropic.Anthropic, **options):
        wire = Wire(json=message())
        AnthropicModel("m", client=make(api_key=KEY, base_url=URL, http_client=wire.client, **options)).complete(
            REQUEST
        )
        return wire.requests[0].headers.get("anthropic-workspace-id")

    assert sent() is None
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", " wrkspc_1\n")
    assert sent() == "wrkspc_1"
    assert sent(default_headers={"Anthropic-Workspace-Id": "wrkspc_2"}) == "wrkspc_2"
    assert sent(anthropic.AnthropicBedrock, aws_region="us-east-1") is None


@pytest.mark.parametrize(
    ("make", "refusal"),
    [
        (lambda **given: anthropic.AnthropicBedrock(api_key=KEY, aws_region="us-east-1", **given), BEDROCK),
        (lambda **given: anthropic.AnthropicVertex(access_token=KEY, region="global", project_id="p", **given), VERTEX),
    ],
    ids=["Bedrock", "Vertex"],
)
def test_where_structured_output_is_refused_the_schema_goes_in_the_prompt(make_engine, make, refusal):
    server = Server(lambda text: '"format"' in text and (400, refusal))
    model = AnthropicModel("claude-haiku-5-5", client=make(base_url=URL, http_client=server.client), effort="low")
    identity = cache_id(model)
    run = make_engine(model=model).run(
        'print(primitives_classify("?", ["x"], ["a"]), primitives_classify("?", [1, 2], ["b"], rows_per_request=2))\n'
        f'print(primitives_extract({SCHEMA}, "?", "x"))'
    )
    assert (run.output, run.usage.model_calls) == ("['a'] ['b', 'b']\n{'a': 'text 0'}\n", 3)
    assert [body["output_config"] for body in server.bodies[1:]] == [{"effort": "low"}] * 3
    assert cache_id(model) == identity


@both
def test_one_refused_schema_leaves_the_others_enforced(adapter):
    server = Server(lambda text: '"json_schema"' in text and "huge" in text and (400, error("Schema is too complex")))
    model, huge = adapter(server), Request("extract", "", "row", SCHEMA | {"description": "huge"})
    assert {model.complete(request).text for request in (huge, huge, REQUEST)} == {'{"a": "text 0"}'}
    assert ['"json_schema"' in json.dumps(body) for body in server.bodies] == [True, False, False, True]


def test_a_refusals_category_is_shown(make_engine):
    wire = Wire(json=message("refusal") | {"stop_details": {"type": "refusal", "category": "cyber"}})
    engine = make_engine(model=claude(wire))
    assert "declined to work on this (cyber)" in engine.ask("Why?").text
    assert "refused to answer (cyber)" in engine.run('primitives_summarize("?", "x")').error.message
    with pytest.raises(ModelError, match=r"\(cyber\)"):
        engine.revise("print(1)", "Print 2")


# OpenAI


def test_openais_fast_model_has_the_planners_key_and_client():
    wire = Wire(json=completion())
    choose_models(openai(wire, "gpt-6.2-sol"), None).fast.complete(REQUEST)
    assert (wire.sent["model"], wire.requests[0].headers["authorization"]) == ("gpt-6-luna", f"Bearer {KEY}")


def test_openai_is_told_where_the_shared_part_of_a_prompt_ends():
    wire, explicit = Wire(json=completion()), {"mode": "explicit"}
    openai(wire).complete(PrefixedRequest("plan", "rules", "catalog, question", prefix=9))
    assert wire.sent["prompt_cache_options"] == explicit
    assert [turn["content"] for turn in wire.sent["messages"]] == [
        [{"type": "text", "text": "rules", "prompt_cache_breakpoint": explicit}],
        [
            {"type": "text", "text": "catalog, ", "prompt_cache_breakpoint": explicit},
            {"type": "text", "text": "question"},
        ],
    ]


@pytest.mark.parametrize(
    ("name", "url"), [("gpt-5.5", None), ("gpt-4o", None), ("o3", None), ("gpt-6-luna", f"{URL}/v1")]
)
def test_older_models_and_other_servers_are_sent_no_breakpoint(name, url):
    wire = Wire(json=completion())
    ChatModel(name, base_url=url, api_key=KEY, client=wire.client).complete(Request("plan", "rules", "row"))
    turns = [{"role": "system", "content": "rules"}, {"role": "user", "content": "row"}]
    assert wire.sent == {"model": name, "messages": turns}


@pytest.mark.parametrize(
    ("name", "tokens", "dollars_a_million"),
    [
        ("gpt-6-luna", 10_000, 1_000 * 0.10 + 7_000 * 0.01 + 2_000 * 0.125 + 2 * 0.50),
        ("gpt-6.2-sol", 10_000, 1_000 * 2 + 7_000 * 0.10 + 2_000 * 2.50 + 2 * 10),
        ("gpt-6.2-sol", 300_000, 2 * (291_000 * 2 + 7_000 * 0.10 + 2_000 * 2.50) + 1.5 * 2 * 10),
    ],
)
def test_openais_cached_tokens_are_counted_and_priced(make_engine, name, tokens, dollars_a_million):
    body = completion(prompt_tokens=tokens)
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 7_000, "cache_write_tokens": 2_000}
    engine = make_engine(fast_model=openai(Wire(json=body), name), max_cost=5)
    usage = engine.run('primitives_summarize("word " * 5_000, "x")').usage
    assert (usage.model_calls, usage.input_tokens) == (1, tokens)
    assert usage.cost == pytest.approx(dollars_a_million / 1e6)


def labels(values):
    return SCHEMA | {"properties": {"a": {"type": "string", "enum": values}}}


def nested(levels):
    return SCHEMA | {"properties": {"a": nested(levels - 1)}} if levels > 1 else SCHEMA


@pytest.mark.parametrize(
    ("within", "past"),
    [
        (labels(["5' pipe"]), labels(['5" pipe'])),
        (labels(["a b"]), labels(["a\nb"])),
        (labels([str(n) for n in range(1_000)]), labels([str(n) for n in range(1_001)])),
        (labels([f"{n:070}" for n in range(250)]), labels([f"{n:070}" for n in range(251)])),
        (labels(["x" * 119_000]), labels(["x" * 120_000])),
        (nested(10), nested(11)),
    ],
    ids=["a quote", "a line break", "enum values", "a large enum's length", "characters", "levels"],
)
def test_a_schema_is_strict_only_within_openais_limits(within, past):
    assert can_be_strict(within) and not can_be_strict(past)


def test_our_own_schemas_are_strict_unless_a_label_forbids_it(make_engine, monkeypatch):
    monkeypatch.setattr(encoder, "is_installed", lambda: False)
    server = Server()
    engine = make_engine(model=openai(server))
    engine.ask("Hello")
    for label in ("a", 'a "b"'):
        engine.run(f'primitives_classify("?", [1, 2], [{label!r}], rows_per_request=2)').raise_for_status()
    engine.run('primitives_match("?", ["a"], ["a", "b"])').raise_for_status()
    formats = [body["response_format"]["json_schema"] for body in server.bodies if "response_format" in body]
    assert [(each["name"], each["strict"]) for each in formats] == [
        ("route", True),
        ("classify", True),
        ("classify", False),
        ("match", True),
    ]


# Other servers' replies


@pytest.mark.parametrize(
    ("reason", "finishes"),
    [
        ("end_turn", ["end_turn", "STOP", "eos_token", "stop_sequence", "complete", "end", ""]),
        ("max_tokens", ["MAX_TOKENS", "model_length"]),
        ("refusal", ["SAFETY", "content_filter: RECITATION"]),
        (None, ["error", "abort", "insufficient_system_resource"]),
    ],
)
def test_an_unknown_finish_reason_is_a_whole_reply_unless_it_says_otherwise(reason, finishes):
    assert {chat(Wire(json=completion(finish))).complete(REQUEST).stop_reason for finish in finishes} == {reason}


@pytest.mark.parametrize(
    ("row", "content", "text"),
    [
        ("row", 'Maybe {"a": "x"}.\n</think>\n\n{"a": "y"}', '{"a": "y"}'),
        ("row", "Hm.</think>Short.", "Short."),
        ("row", "</think>\nShort.", "Short."),
        ("row", '{"a": "</think>"}', None),
        ("row", '<plan>print("</think>")</plan>', None),
        ("It ends in </think>.", "They ask why </think> shows.", None),
        ("It ends in </think>.", "It has </think> in it.\n</think>\nShort.", "Short."),
    ],
)
def test_a_thought_with_only_its_end_is_dropped_and_a_quoted_one_is_kept(row, content, text):
    assert chat(Wire(json=completion(content=content))).complete(Request("plan", "", row)).text == (text or content)


@both
def test_a_token_rate_limit_is_not_a_full_window(adapter, make_engine):
    with pytest.raises(RateLimited):
        adapter(Wire(429, json=error("Request too large on tokens per min (TPM)"))).complete(REQUEST)
    full = [error("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).")]
    assert adapter(Wire(400, json=full)).complete(REQUEST).stop_reason == TOO_LONG

    too_large = error("Request too large on tokens per min (TPM): Limit 30000, Requested 45000.")
    model = adapter(Server(lambda text: "long row" in text and (429, too_large)))
    run = make_engine(model=model).run('print(primitives_summarize("?", inputs=["long row", "x"], on_error="none"))')
    assert run.output == "[None, 'text']\n" and "rate limit" in run.warnings[0] and "window" not in run.warnings[0]


# A 400


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        (error("anthropic-workspace-id is required for this key"), "Set ANTHROPIC_WORKSPACE_ID"),
        ([error("API key not valid.", details=[{"reason": "API_KEY_INVALID"}])], "Set ANTHROPIC_API_KEY"),
        (error("This model does not support the effort parameter."), "another effort"),
        (error("max_tokens: 16000 > 8192, which is the maximum"), "lower max_tokens"),
    ],
)
def test_a_known_400_of_the_set_up_ends_the_run_with_its_fix(make_engine, body, fix):
    server = Server(lambda text: (400, body))
    run = make_engine(model=claude(server), concurrency=4).run(CALLS["on_error"])
    assert run.error.type == "ModelError" and fix in run.error.message and len(server.bodies) <= 4


@both
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_any_400_that_hits_every_request_ends_the_run_at_once(make_engine, adapter, call):
    server = Server(lambda text: (400, error("Region not enabled")))
    run = make_engine(model=adapter(server), concurrency=4).run(f"try:\n    {call}\nexcept Exception:\n    pass")
    assert run.error.type == "ModelError" and len(server.bodies) <= 5
    assert re.search("Region not enabled.*doctor --live", run.error.message) and "on_error" not in run.error.message


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_400_that_begins_part_way_ends_the_run_even_during_prefetch(make_engine, call):
    server = Server(lambda text: len(server.bodies) > 30 and (400, error("Region not enabled")), latency=0.02)
    run = make_engine(model=claude(server), concurrency=4).run(call)
    assert run.error.type == "ModelError" and len(server.bodies) < 70


@pytest.mark.slow
@pytest.mark.parametrize("call", list(CALLS.values())[1:], ids=list(CALLS)[1:])
@pytest.mark.parametrize("bad", [[0], [*range(10), 50, 51, 52, 199]], ids=["the first", "many"])
def test_a_rows_own_400_fails_only_that_row(make_engine, call, bad):
    server = Server(lambda text: any(f"row {n}." in text for n in bad) and (400, error("Not that")))
    run = make_engine(model=claude(server)).run(f"print([n for n, label in enumerate({call}) if label is None])")
    assert run.output == f"{bad}\n" and "Not that" in run.warnings[0]


def test_rows_that_are_answered_meanwhile_spare_the_test_request(make_engine):
    server = Server(lambda text: "row 0." in text and (400, error("Not that")))
    assert make_engine(model=claude(server)).run(CALLS["on_error"]).usage.model_calls == 199
    assert len(server.bodies) == 200


def test_where_only_packs_are_rejected_their_rows_are_asked_alone(make_engine):
    server = Server(lambda text: "several inputs" in text and (400, error("Not that")))
    run = make_engine(model=claude(server)).run('print(primitives_classify("?", [1, 2], ["a"], rows_per_request=2))')
    assert run.output == "['a', 'a']\n"


def test_a_400_to_the_planner_says_what_to_do(make_engine):
    with pytest.raises(ModelError, match=r"Region not enabled\. Fix what it names"):
        make_engine(model=claude(Wire(400, json=error("Region not enabled")))).ask("Why?")


def test_a_content_filters_400_is_the_rows_own(make_engine):
    wire = Wire(400, json=error("The prompt was filtered", code="content_filter"))
    run = make_engine(model=chat(wire)).run('print(primitives_classify("?", [1, 2], ["a"], on_error="none"))')
    assert run.output == "[None, None]\n" and "(content_filter)" in run.warnings[0] and len(wire.requests) == 2
