"""The real SDK and HTTP client over a mock transport, with scripted replies."""

import json
import socket
import time
import traceback
from email.utils import formatdate

import anthropic
import httpx2
import pytest

from planloom.errors import ModelError, SettingsError
from planloom.models import AnthropicModel, ChatModel, Reply, Request, RequestRejected, cache_id, context_window
from planloom.models.protocol import TOO_LONG, PrefixedRequest, RateLimited, TransientFailure, Unreachable
from planloom.models.providers.ollama import OllamaModel

KEY = "dummy-key-0123456789"
URL = "http://127.0.0.1:9"
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
REQUEST = Request("extract", "rules", "row", SCHEMA)


class Wire:
    """A transport that gives every request the same response."""

    def __init__(self, status=200, **response):
        self.requests, self.status, self.response = [], status, response
        self.client = httpx2.Client(transport=httpx2.MockTransport(self.answer))

    def answer(self, request):
        self.requests.append(request)
        return httpx2.Response(self.status, **self.response)

    @property
    def sent(self):
        return json.loads(self.requests[-1].content)


def claude(wire, name="claude-haiku-5-5", **options):
    client = anthropic.Anthropic(api_key=KEY, base_url=URL, http_client=wire.client)
    return AnthropicModel(name, client=client, **options)


def chat(wire):
    return ChatModel("m", base_url=f"{URL}/v1", api_key=KEY, client=wire.client)


def message(stop_reason="end_turn", **usage):
    content = [{"type": "thinking", "thinking": "hm", "signature": "x"}, *({"type": "text", "text": t} for t in "ab")]
    return {"content": content, "stop_reason": stop_reason, "usage": {"input_tokens": 5, "output_tokens": 2, **usage}}


def completion(finish="stop", prompt_tokens=5, **message):
    choice = {"message": {"content": "ab", **message}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 2}}


def error(text, **more):
    return {"error": {"message": text, **more}}


both = pytest.mark.parametrize("adapter", [claude, chat])


def test_anthropic_is_sent_one_turn_with_a_cacheable_system_part_and_nothing_it_refuses():
    wire = Wire(json=message(cache_read_input_tokens=7, cache_creation_input_tokens=None))
    assert claude(wire).complete(REQUEST) == Reply("ab", "end_turn", 5, 2, cache_read_tokens=7)
    assert wire.sent == {
        "model": "claude-haiku-5-5",
        "max_tokens": 16_000,
        "system": [{"type": "text", "text": "rules", "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": "row"}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    }


def test_the_start_of_a_prompt_that_later_requests_repeat_is_cacheable_too():
    wire = Wire(json=message())
    claude(wire).complete(PrefixedRequest("plan", "rules", "catalog, question", prefix=9))
    assert wire.sent["messages"][0]["content"] == [
        {"type": "text", "text": "catalog, ", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "question"},
    ]


def test_effort_and_a_large_output_limit_are_sent_when_asked_for():
    wire = Wire(json=message())
    model = claude(wire, effort="low", max_tokens=64_000)
    model.complete(Request("plan", "", "question"))
    assert (wire.sent["output_config"], wire.sent["max_tokens"]) == ({"effort": "low"}, 64_000)
    assert "system" not in wire.sent and cache_id(model) != cache_id(claude(wire))


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", TOO_LONG, "schema_enforcement_failed", "pause_turn", None])
def test_anthropics_stop_reasons_come_back_as_they_are(reason):
    assert claude(Wire(json=message(reason))).complete(REQUEST).stop_reason == reason


@pytest.mark.parametrize(
    ("body", "text", "reason"),
    [
        (completion(), "ab", "end_turn"),
        (completion("length"), "ab", "max_tokens"),
        (completion("content_filter", content=None), "", "refusal"),
        (completion(refusal="No."), "No.", "refusal"),
        (completion(None), "ab", None),
        (completion(content="<think>\nhm\n</think>\nab"), "ab", "end_turn"),
        (completion(content=[{"type": "thinking"}, {"type": "text", "text": "ab"}]), "ab", "end_turn"),
    ],
)
def test_a_chat_reply_is_put_in_anthropics_vocabulary(body, text, reason):
    assert chat(Wire(json=body)).complete(REQUEST) == Reply(text, reason, 5, 2)


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (SCHEMA, True),
        (SCHEMA | {"required": []}, False),
        (SCHEMA | {"properties": {"a": {"anyOf": [SCHEMA, {"type": "null"}]}}}, True),
        (SCHEMA | {"properties": {"a": {"type": "array", "items": SCHEMA | {"required": []}}}}, False),
        (SCHEMA | {"properties": {"a": {}}}, False),
    ],
)
def test_a_chat_schema_is_strict_only_where_openai_allows_it(schema, strict):
    wire = Wire(json=completion())
    chat(wire).complete(Request("extract", "rules", "row", schema))
    assert wire.sent["response_format"]["json_schema"] == {"name": "extract", "schema": schema, "strict": strict}
    assert wire.requests[0].url == f"{URL}/v1/chat/completions"


@both
@pytest.mark.parametrize(
    ("status", "body", "kind", "cure"),
    [
        (400, error(f"bad schema from {KEY}"), RequestRejected, "bad schema from ***."),
        (400, error("Your credit balance is too low"), ModelError, "spend limit"),
        (400, error("Disabled", details={"error_code": "organization_on_hold"}), ModelError, "account"),
        (401, error(f"Incorrect key {KEY[:12]}"), ModelError, "to a valid key"),
        (402, error("Pay"), ModelError, "add credit"),
        (403, error("Forbidden"), ModelError, "may use this model"),
        (404, error("No such model"), ModelError, "Check the name"),
        (429, error("No", details={"error_code": "enforced_spend_limit_reached"}), ModelError, "spend limit"),
        (429, error("No", code="insufficient_quota"), ModelError, "spend limit"),
        (429, error("Slow down"), RateLimited, "Slow down"),
        *((status, error("Later"), TransientFailure, "Later") for status in (408, 409, 500, 503, 529)),
    ],
)
def test_a_failure_is_sent_once_and_sorted_with_its_cure_and_no_key(adapter, status, body, kind, cure):
    wire = Wire(status, json=body)
    with pytest.raises(ModelError) as caught:
        adapter(wire).complete(REQUEST)
    assert type(caught.value) is kind and cure in str(caught.value) and len(wire.requests) == 1
    assert KEY[:12] not in "".join(traceback.format_exception(caught.value))


@both
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, error("prompt is too long: 1200000 tokens > 1000000 maximum")),
        (400, error("Too much", code="context_length_exceeded")),
        (400, error("Too much", type="exceed_context_size_error")),
        (413, error("Too big")),
    ],
)
def test_an_over_long_prompt_is_a_reply(adapter, status, body):
    assert adapter(Wire(status, json=body)).complete(REQUEST) == Reply("", TOO_LONG)


@both
def test_retry_after_is_read_in_each_of_its_forms(adapter):
    def wait(headers):
        with pytest.raises(RateLimited) as caught:
            adapter(Wire(429, json=error("Slow down"), headers=headers)).complete(REQUEST)
        return caught.value.retry_after

    assert (wait({"retry-after": "2"}), wait({"retry-after-ms": "250", "retry-after": "1"})) == (2, 0.25)
    assert wait({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) == pytest.approx(3600, abs=300)
    assert wait({"retry-after": "soon"}) is wait({"retry-after": "nan"}) is wait({}) is None


@both
@pytest.mark.parametrize("response", [{"html": "<p>Sign in</p>"}, {"json": {"hello": 1}}])
def test_a_server_that_speaks_something_else_is_named(adapter, response):
    with pytest.raises(ModelError, match="not in its API's format"):
        adapter(Wire(**response)).complete(REQUEST)


@both
def test_a_reply_that_breaks_off_may_be_tried_again(adapter):
    def cut_short():
        yield b'{"content": ['
        raise httpx2.RemoteProtocolError("peer closed connection")

    for content in (cut_short(), b'{"content": ['):
        with pytest.raises(TransientFailure, match="broke"):
            adapter(Wire(content=content, headers={"content-type": "application/json"})).complete(REQUEST)


def test_a_gateways_error_inside_a_200_is_an_error():
    with pytest.raises(RateLimited):
        chat(Wire(json=error("Slow down", code=429))).complete(REQUEST)


def test_a_misspelt_claude_model_gets_a_suggestion():
    with pytest.raises(ModelError, match='Did you mean "anthropic:claude-sonnet-5-6"'):
        claude(Wire(404, json=error("model")), "claude-sonet-5-6").complete(REQUEST)


@pytest.mark.parametrize(("make", "prefix"), [(AnthropicModel, "ANTHROPIC"), (ChatModel, "OPENAI")])
def test_bad_variables_are_named_without_their_secrets(make, prefix, monkeypatch):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{nobody_listens.getsockname()[1]}"
        for url, key, kind, text in [
            (f"http://me:dummy-password@{address}", KEY, Unreachable, f"reached at http://{address}"),
            (address, KEY, SettingsError, "must start with http"),
            (f"http://{address}", f"{KEY}\nmore", ModelError, "line break"),
        ]:
            monkeypatch.setenv(f"{prefix}_BASE_URL", url)
            monkeypatch.setenv(f"{prefix}_API_KEY", key)
            with pytest.raises(kind, match=text) as caught:
                make("m").complete(REQUEST)
            assert "dummy" not in str(caught.value)


def test_a_missing_key_is_named_before_anything_is_sent(monkeypatch):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{nobody_listens.getsockname()[1]}")
        with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY"):
            AnthropicModel("m").complete(REQUEST)
    wire = Wire()
    with pytest.raises(ModelError, match="Set OPENAI_API_KEY"):
        ChatModel("m", client=wire.client).complete(REQUEST)
    assert not wire.requests


def test_the_environments_key_does_not_go_to_another_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    wire = Wire(json=completion())
    ChatModel("m", base_url=URL, client=wire.client).complete(REQUEST)
    assert "authorization" not in wire.requests[0].headers


def test_a_prompt_that_any_server_cut_in_silence_is_too_long():
    long = Request("summarize", "", "word " * 5000)
    assert chat(Wire(json=completion(prompt_tokens=2050))).complete(long) == Reply("", TOO_LONG, 2050, 2)
    assert chat(Wire(json=completion(prompt_tokens=5020))).complete(long).stop_reason == "end_turn"


@pytest.mark.parametrize(
    ("window", "prompt", "counted", "reason", "posts"),
    [
        (4096, "word " * 5000, 2050, TOO_LONG, 0),
        (32_768, "word " * 5000, 5020, "end_turn", 1),
        (4096, "7" * 6000, 2050, TOO_LONG, 1),
        (4096, "7" * 6000, 4096, TOO_LONG, 1),
        (4096, "word " * 2030, 2050, "end_turn", 1),
    ],
    ids=["too long", "large window", "cut to half", "cut to the window", "half a window by chance"],
)
def test_ollama_never_answers_from_part_of_a_prompt(window, prompt, counted, reason, posts):
    wire = Wire(json=completion(prompt_tokens=counted) | {"models": [{"name": "m:latest", "context_length": window}]})
    model = OllamaModel("m", client=wire.client)
    assert model.complete(Request("summarize", "", prompt)).stop_reason == reason
    assert sum(request.method == "POST" for request in wire.requests) == posts
    assert context_window(model) == window


def test_a_model_that_ollama_lacks_comes_with_the_command_to_fetch_it():
    with pytest.raises(ModelError, match="`ollama pull m`"):
        OllamaModel("m", client=Wire(404, json=error("model not found")).client).complete(REQUEST)


def test_answers_from_another_address_are_never_kept_as_anthropics_own(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert cache_id(AnthropicModel("m")) == "anthropic:m"
    assert cache_id(AnthropicModel("m", client=anthropic.Anthropic())) == "anthropic:m"
    assert cache_id(claude(Wire(), "m")) == f"anthropic:m at {URL}"
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://me:secret@127.0.0.1:9/")
    assert cache_id(AnthropicModel("m")) == f"anthropic:m at {URL}"


def test_an_address_that_a_profile_names_is_part_of_the_cache_id(monkeypatch, tmp_path):
    (tmp_path / "configs").mkdir()
    profile = {"base_url": URL, "authentication": {"type": "user_oauth"}}
    (tmp_path / "configs/default.json").write_text(json.dumps(profile))
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    model = AnthropicModel("m")
    assert cache_id(model) == f"anthropic:m at {URL}"
    model.close()
