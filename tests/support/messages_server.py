"""A loopback stand-in for Anthropic's Messages API, to point the real SDK at.

    with MessagesServer(latency=0.05, limit=16) as server:
        ...  # set the variables in server.environment; read server.stats

    python tests/support/messages_server.py --port 8701 --latency 0.05 --limit 16
    ANTHROPIC_BASE_URL=http://127.0.0.1:8701 ANTHROPIC_API_KEY=none planloom ...

It answers 400 to what current models refuse. By default a reply is an arbitrary value that fits the
request's schema, always the same for the same request: good for timing and counting, and no evidence
of accuracy. GET /stats gives the counts. For timing, run it as a script: in-process it shares the GIL.

With --relay DIR a real model can answer instead: each request appears as DIR/NNNN.request.md, and
the text saved as DIR/NNNN.reply.txt is sent back. The client's own timeout still applies.
"""

import argparse
import asyncio
import hashlib
import json
import re
import socket
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

Json = Any

REFUSED_KEYWORDS = {
    "oneOf", "not", "nullable", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
    "multipleOf", "minLength", "maxLength", "maxItems", "uniqueItems",
}  # fmt: skip
FORMAT_SAMPLES = {
    "date": "2026-01-02",
    "date-time": "2026-01-02T03:04:05Z",
    "email": "someone@example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def schema_fault(schema: Json) -> str | None:
    """Why structured output would refuse this schema, if it would."""
    if not isinstance(schema, dict):
        return "a schema must be an object"
    if refused := REFUSED_KEYWORDS & schema.keys():
        return f"unsupported schema keyword: {min(refused)}"
    if schema.get("minItems", 0) > 1:
        return "minItems must be 0 or 1"
    if "object" in schema.get("type", "") and schema.get("additionalProperties") is not False:
        return "every object needs additionalProperties: false"
    if not schema.get("$ref", "#").startswith("#"):
        return "external $ref"
    children = [*schema.get("anyOf", []), *schema.get("allOf", [])]
    for key in ("properties", "$defs", "definitions"):
        children += schema.get(key, {}).values()
    if "items" in schema:
        children.append(schema["items"])
    return next(filter(None, map(schema_fault, children)), None)


def schema_of(request: Json) -> Json:
    return ((request.get("output_config") or {}).get("format") or {}).get("schema")


def request_fault(request: Json) -> str | None:
    for key in ("model", "max_tokens", "messages"):
        if not request.get(key):
            return f"{key} is required"
    for key in ("temperature", "top_p", "top_k", "prefill"):
        if key in request:
            return f"{key} is not supported"
    if request["messages"][-1]["role"] == "assistant":
        return "the last message can't be the assistant's"
    if request.get("thinking", {}).get("type") in ("enabled", "disabled"):
        return "thinking can't be budgeted or disabled"
    if request.get("tools"):
        return "this stand-in has no tool use"
    schema = schema_of(request)
    return None if schema is None else schema_fault(schema)


def instance(schema: Json, pick: int, root: Json = None) -> Json:
    """An arbitrary value that fits the schema; `pick` chooses among the possible ones."""
    root = root or schema
    if "$ref" in schema:
        _, section, name = schema["$ref"].split("/")
        return instance(root[section][name], pick, root)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        choices = [choice for choice in schema["enum"] if choice is not None] or [None]
        return choices[pick % len(choices)]
    if options := schema.get("anyOf") or schema.get("allOf"):
        return instance(next((o for o in options if o.get("type") != "null"), options[0]), pick, root)
    kind = schema.get("type", "string")
    if isinstance(kind, list):
        kind = next((k for k in kind if k != "null"), "null")
    if kind == "object":
        return {name: instance(sub, pick, root) for name, sub in schema.get("properties", {}).items()}
    if kind == "array":
        return [instance(schema.get("items", {}), pick, root)]
    text = FORMAT_SAMPLES.get(schema.get("format", ""), f"text {pick}")
    return {"string": text, "integer": pick % 100, "number": pick % 100, "boolean": pick % 2 == 0}.get(kind)


def arbitrary_reply(schema: Json, pick: int, prompt: str) -> Json:
    """A pack of rows gets an answer for each."""
    if not (ids := re.findall(r'^<input\S* id="(\d+)">$', prompt, re.MULTILINE)):
        return instance(schema, pick)
    row = schema["properties"]["answers"]["items"]
    return {"answers": [instance(row, pick + int(id)) | {row["required"][0]: int(id)} for id in ids]}


def plain(content: Json) -> str:
    return content if isinstance(content, str) else "\n\n".join(block.get("text", "") for block in content)


def render(request: Json) -> str:
    parts = [f"===== system =====\n{plain(request.get('system', ''))}"]
    parts += [f"===== {m['role']} =====\n{plain(m['content'])}" for m in request["messages"]]
    if schema := schema_of(request):
        parts.append(f"===== reply with JSON that fits =====\n{json.dumps(schema, indent=1)}")
    return "\n\n".join(parts) + "\n"


def message(request: Json, prompt: str, text: str) -> Json:
    return {
        "id": "msg_standin", "type": "message", "role": "assistant", "model": request["model"],
        "content": [{"type": "thinking", "thinking": "", "signature": "x"}, {"type": "text", "text": text}],
        "stop_reason": "end_turn", "stop_sequence": None,
        "usage": {"input_tokens": len(prompt) // 4, "output_tokens": len(text) // 4 + 1},
    }  # fmt: skip


def as_stream(reply: Json) -> str:
    thinking, text = reply["content"]
    events = [
        ("message_start", {"message": {**reply, "content": [], "stop_reason": None}}),
        ("content_block_start", {"index": 0, "content_block": thinking}),
        ("content_block_stop", {"index": 0}),
        ("content_block_start", {"index": 1, "content_block": {"type": "text", "text": ""}}),
        ("content_block_delta", {"index": 1, "delta": {"type": "text_delta", "text": text["text"]}}),
        ("content_block_stop", {"index": 1}),
        ("message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": reply["usage"]}),
        ("message_stop", {}),
    ]
    return "".join(f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events)


def error(status: int, kind: str, text: str) -> tuple[int, str]:
    return status, json.dumps({"type": "error", "error": {"type": kind, "message": text}})


@dataclass(kw_only=True)
class MessagesServer:
    """Serves from a thread of its own for the length of a `with` block."""

    port: int = 0
    latency: float = 0.0
    limit: int | None = None
    retry_after: float = 1
    fail_every: int | None = None
    relay: Path | None = None
    relay_text_only: bool = False

    def __enter__(self) -> Self:
        self.stats: Counter[str] = Counter()
        self.in_flight = 0
        self.answered: set[bytes] = set()
        if self.relay:
            self.relay.mkdir(parents=True, exist_ok=True)
        listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.environment = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "dummy"}
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            server = runner.run(asyncio.start_server(self.connection, sock=listener, backlog=1024))
            runner.run(self._stop.wait())
            server.close()

    async def ask_relay(self, folder: Path, prompt: str) -> str:
        number = len(list(folder.glob("*.request.md"))) + 1
        (folder / f"{number:04}.request.md").write_text(prompt, encoding="utf-8")
        reply = folder / f"{number:04}.reply.txt"
        while not (reply.exists() and reply.stat().st_size):
            await asyncio.sleep(0.2)
        await asyncio.sleep(0.1)  # let the writer finish
        return reply.read_text(encoding="utf-8")

    async def answer(self, request: Json) -> tuple[int, str]:
        self.stats["requests"] += 1
        if fault := request_fault(request):
            self.stats["refused"] += 1
            return error(400, "invalid_request_error", fault)
        if self.limit and self.in_flight >= self.limit:
            self.stats["rate_limited"] += 1
            return error(429, "rate_limit_error", "too many requests at once")
        if self.fail_every and self.stats["requests"] % self.fail_every == 0:
            self.stats["overloaded"] += 1
            return error(529, "overloaded_error", "overloaded")

        prompt = render(request)
        digest = hashlib.sha256(prompt.encode(errors="replace")).digest()
        pick, schema = int.from_bytes(digest[:4], "big"), schema_of(request)
        self.in_flight += 1
        self.stats["peak_in_flight"] = max(self.stats["peak_in_flight"], self.in_flight)
        try:
            if self.relay and not (self.relay_text_only and schema):
                text = await self.ask_relay(self.relay, prompt)
            else:
                await asyncio.sleep(self.latency)
                text = json.dumps(arbitrary_reply(schema, pick, prompt)) if schema else f"text {pick}"
        finally:
            self.in_flight -= 1
        self.stats["answered"] += 1
        self.stats["answered_again"] += digest in self.answered
        self.stats["longest_prompt"] = max(self.stats["longest_prompt"], len(prompt))
        self.answered.add(digest)
        reply = message(request, prompt, text)
        return 200, as_stream(reply) if request.get("stream") else json.dumps(reply)

    async def connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").lower().split("\r\n")
                headers = dict(line.split(": ", 1) for line in lines if ": " in line)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                route = first.rsplit(" ", 1)[0].split("?")[0]
                if route == "post /v1/messages":
                    status, text = await self.answer(json.loads(body))
                elif route == "get /stats":
                    status, text = 200, json.dumps(self.stats)
                else:
                    status, text = error(404, "not_found_error", route)
                kind = "text/event-stream" if text.startswith("event:") else "application/json"
                wait = f"retry-after: {self.retry_after:g}\r\n" if status == 429 else ""
                head = f"HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}\r\n{wait}\r\n"
                writer.write((head + text).encode())
                await writer.drain()
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0, help="default: a free one; the URL is printed")
    parser.add_argument("--latency", type=float, default=0.0, help="seconds for each reply")
    parser.add_argument("--limit", type=int, help="answer 429 above this many requests at once")
    parser.add_argument("--retry-after", type=float, default=1, help="seconds that a 429 asks to wait")
    parser.add_argument("--fail-every", type=int, metavar="N", help="answer 529 to every Nth request")
    parser.add_argument("--relay", type=Path, metavar="DIR", help="take replies from files in DIR")
    parser.add_argument("--relay-text-only", action="store_true", help="relay only requests with no schema")
    with MessagesServer(**vars(parser.parse_args())) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
