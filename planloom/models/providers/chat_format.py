"""Chat Completions' request and reply, to and from ours.

No sampling option or output limit is sent to a server that isn't known, since servers disagree on their names and some
models refuse them.
"""

import re
from typing import Any

from planloom.models.protocol import CappedRequest, PrefixedRequest, Reply, Request
from planloom.models.providers.content import chat_content
from planloom.models.providers.structured import can_be_strict

# Servers have many words for a whole reply, so any other reason is taken for that. The first match decides.
_UNFINISHED = {
    re.compile(r"length|max_|limit"): "max_tokens",
    re.compile(r"filter|safety|recitation|prohibited|block|spii|sensitive|refus|guardrail"): "refusal",
    re.compile(r"error|abort|cancel|insufficient|time_?out|malformed"): None,
    re.compile(r"tool|function"): "tool_use",
}
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)
# Some chat templates open the thought in the prompt. What begins as JSON, code or a tag is the answer itself.
_OPEN_THOUGHT = re.compile(r"\A(?!\s*(?:[{`]|\[\s*[{\"]|<\w)).*?</think>\s*", re.DOTALL)
_OPEN_THOUGHT_WITH_A_LINE_FOR_ITS_END = re.compile(r"\A(?!\s*[{`]|\s*<\w).*?^</think>$\s*", re.DOTALL | re.MULTILINE)
_EXPLICIT = {"mode": "explicit"}


def body_of(name: str, request: Request, *, is_current_at_openai: bool) -> dict[str, Any]:
    body: dict[str, Any] = {"model": name}
    system: Any = request.system
    prompt: Any = request.prompt
    if is_current_at_openai:
        # OpenAI's own breakpoint is after the row, so each request would pay to write an entry that none reads.
        body["prompt_cache_options"] = _EXPLICIT
        system = system and [_cached(system)]
        if isinstance(request, PrefixedRequest) and request.prefix:
            prompt = [_cached(prompt[: request.prefix]), {"type": "text", "text": prompt[request.prefix :]}]
        if isinstance(request, CappedRequest):
            body["max_completion_tokens"] = request.max_tokens
    if request.attachments:
        prompt = chat_content(request.attachments, prompt)
    turns = [("system", system), ("user", prompt)] if system else [("user", prompt)]
    body["messages"] = [{"role": role, "content": content} for role, content in turns]
    if request.schema is not None:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": request.purpose, "schema": request.schema, "strict": can_be_strict(request.schema)},
        }
    return body


def _cached(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text, "prompt_cache_breakpoint": _EXPLICIT}


def reply_of(body: Any, request: Request, *, prices_its_cache: bool) -> Reply:
    """Where the discount for cached tokens isn't known they stay in with the rest, so that no cost is understated."""
    choice, usage = body["choices"][0], body.get("usage") or {}
    message, finish = choice["message"], choice.get("finish_reason", "stop")
    content = message.get("refusal") or message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    reason = _stop_reason(finish)
    cache = (prices_its_cache and usage.get("prompt_tokens_details")) or {}
    read, written = int(cache.get("cached_tokens") or 0), int(cache.get("cache_write_tokens") or 0)
    return Reply(
        _without_thought(content, request),
        "refusal" if message.get("refusal") else reason,
        input_tokens=max(int(usage.get("prompt_tokens") or 0) - read - written, 0),
        output_tokens=int(usage.get("completion_tokens") or 0),
        cache_read_tokens=read,
        cache_write_tokens=written,
        refusal_category=finish if reason == "refusal" else None,
    )


def _stop_reason(finish: str | None) -> str | None:
    if finish is None:
        return None
    return next((reason for words, reason in _UNFINISHED.items() if words.search(finish.lower())), "end_turn")


def _without_thought(text: str, request: Request) -> str:
    if "</think>" not in text:
        return text
    may_be_quoted = "</think>" in request.prompt or "</think>" in request.system
    open_thought = _OPEN_THOUGHT_WITH_A_LINE_FOR_ITS_END if may_be_quoted else _OPEN_THOUGHT
    thought = _THOUGHT.match(text) or open_thought.match(text)
    return text[thought.end() :] if thought else text
