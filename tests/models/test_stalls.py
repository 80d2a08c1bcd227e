"""A provider that stops answering holds up nobody once the work that asked it has ended."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx2
import pytest
import sqlalchemy as sa

from planloom import FunctionModel
from planloom.models import AnthropicModel, ChatModel, Dispatcher, Meter, Request, timeouts
from tests.support.forking import forked
from tests.support.waiting import until

ROWS = "primitives_classify('q', [f'row {n}' for n in range(20)], ['a', 'b'])"
ONE = "print(primitives_summarize('q', ['other']))"
COUNT = sa.text("SELECT count(*) FROM cache")
REPLY = {
    "content": [{"type": "text", "text": "short"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1, "output_tokens": 1},
    "choices": [{"message": {"content": "short"}}],
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.ports.append(self.client_address[1])
        if len(self.server.ports) <= self.server.stalls:
            self.rfile.read()
            self.server.hung_up.append(self.client_address[1])
            return
        body = json.dumps(REPLY).encode()
        self.wfile.write(b"HTTP/1.1 200 -\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body))
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.ports, server.hung_up, server.stalls = [], [], 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["anthropic", "anthropic's client", "chat", "chat's client"])
def model(request, server, monkeypatch):
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    is_given = "client" in request.param
    if "anthropic" in request.param:
        return AnthropicModel("m", client=anthropic.Anthropic() if is_given else None)
    return ChatModel("m", base_url=url, client=httpx2.Client(timeout=600) if is_given else None)


def cancel_once(engine, condition, start):
    with ThreadPoolExecutor() as pool:
        ids = []
        work = pool.submit(start, lambda event: ids.append(event.run_id))
        try:
            until(condition)
        finally:
            engine.cancel(ids[0])
        return work.result()


@pytest.mark.slow
def test_a_run_that_ends_hangs_up_and_the_next_owner_is_served(make_engine, server, model):
    server.stalls, engine = 4, make_engine(model=model, concurrency=4)
    run = cancel_once(engine, lambda: len(server.ports) == 4, lambda on_event: engine.run(ROWS, on_event=on_event))
    assert run.status == "cancelled"
    assert engine.as_user("bob").run(ONE).output == "short\n"
    until(lambda: len(server.hung_up) == 4)
    assert len(server.ports) == 5


@pytest.mark.parametrize("work", ["run", "ask"])
def test_a_model_that_never_returns_loses_its_slots_and_its_late_replies_are_kept(make_engine, work):
    release, asked = threading.Event(), []

    def answer(request):
        asked.append(request)
        if "other" not in request.prompt:
            release.wait()
        return "short"

    engine = make_engine(model=FunctionModel(answer, id="m"), concurrency=1)
    try:
        for turn in (1, 2):
            plan = f"primitives_summarize('q', ['row {turn}'])"
            asked.clear()
            cancel_once(engine, lambda: asked, lambda on_event, p=plan: getattr(engine, work)(p, on_event=on_event))
        assert engine.as_user("bob").run(ONE).output == "short\n"
    finally:
        release.set()
    if work == "run":
        until(lambda: engine._session.repos.store.database.scalar(COUNT) == 3)
        assert engine.run(plan).usage.model_calls == 0


def test_a_stalled_request_times_out_and_is_sent_again(server, monkeypatch):
    monkeypatch.setattr(timeouts, "SHORTEST_SECONDS", 0.3)
    server.stalls, model = 1, ChatModel("m", base_url=f"http://127.0.0.1:{server.server_port}")
    assert Dispatcher(1).complete(model, Request("classify", "", "row"), Meter()).text == "short"
    until(lambda: server.hung_up)


def test_a_time_out_fits_the_request_and_what_is_left_of_its_run():
    def seconds(purpose, prompt, **options):
        def handle(request):
            seen.append(request.extensions["timeout"]["read"])
            return httpx2.Response(200, json=REPLY)

        seen, http = [], httpx2.Client(transport=httpx2.MockTransport(handle))
        client = anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1:9", http_client=http)
        Dispatcher(1).complete(AnthropicModel("m", client=client), Request(purpose, "", prompt), Meter(), **options)
        return round(seen[0])

    assert seconds("classify", "row") == seconds("extract", "row") == 60
    assert 60 < seconds("classify", "word " * 8000) < seconds("extract", "word " * 8000) < seconds("plan", "") == 900
    assert seconds("plan", "", deadline=time.monotonic() + 100) <= 102


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_never_talks_over_its_parents_connection(server, model):
    dispatcher = Dispatcher(1)

    def ask():
        return dispatcher.complete(model, Request("summarize", "", "row"), Meter()).text

    ask()
    with forked(ask) as result:
        assert result() == ask() == "short"
    first, childs, last = server.ports
    assert first == last != childs
