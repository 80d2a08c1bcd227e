"""The primitives through the real Anthropic SDK, against a loopback server that refuses what the API does."""

import threading

import pytest

from planloom.models import AnthropicModel
from tests.support.messages_server import MessagesServer


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with MessagesServer(latency=0.02) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_server_accepts_what_all_three_send(make_engine):
    schema = {
        "type": "array",
        "maxItems": 5,
        "items": {"type": "object", "properties": {"n": {"oneOf": [{"type": "integer", "minimum": 0}]}}},
    }
    run = make_engine(model="anthropic:claude-haiku-5-5").run(
        f"print(list(primitives_extract({schema}, 'Find', 'text')[0]), primitives_classify('?', ['text'], ['only']))\n"
        "assert primitives_summarize('?', 'text')"
    )
    assert (run.status, run.output, run.usage.model_calls) == ("succeeded", "['n'] ['only']\n", 3)


def test_a_long_prefix_is_sent_once_before_the_other_rows_fan_out(make_engine):
    events, others = [], threading.Barrier(3, timeout=30)

    class Watched(AnthropicModel):
        def complete(self, request):
            events.append("sent")
            if len(events) > 1:
                others.wait()
            reply = super().complete(request)
            events.append("answered")
            return reply

    run = make_engine(model=Watched("claude-haiku-5-5")).run("primitives_classify('Rule. ' * 500, [1, 2, 3, 4], ['a'])")
    run.raise_for_status()
    assert events == ["sent", "answered", *["sent"] * 3, *["answered"] * 3]
