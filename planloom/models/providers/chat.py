"""Models behind the Chat Completions API: OpenAI, vLLM, llama.cpp and others.

An answer to a prompt that the server cut short is never passed on.
"""

import json
import math
import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from planloom import forks
from planloom.errors import ModelError, SettingsError
from planloom.models.attachments import Limits
from planloom.models.protocol import TOO_LONG, Reply, Request, prompt_tokens
from planloom.models.providers import connections
from planloom.models.providers.chat_format import body_of, reply_of
from planloom.models.providers.errors import Provider, public_url
from planloom.models.providers.structured import StructuredOutput
from planloom.values.media import MEDIA_TYPES

if TYPE_CHECKING:
    import httpx2

PLANNER = "gpt-6.2-sol"
SMALL = "gpt-6-luna"
_OPENAI_URL = "https://api.openai.com/v1"
_SMALLEST_TRUNCATED_PROMPT = 1000
_SHORTEST_CACHED_PREFIX = 1024


class ChatModel:
    """`base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY; `client` is an `httpx2.Client`.

    The environment's key is only sent to the environment's server.
    """

    media_types: Collection[str] = MEDIA_TYPES
    # Servers differ, and each says what it refuses. This only keeps what none would take from being uploaded.
    _attachment_limits = Limits(request_mb=64)

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: "httpx2.Client | None" = None,
    ) -> None:
        self._given: dict[str, Any] = {"base_url": base_url, "api_key": api_key, "client": client}
        usual_url = (os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL).rstrip("/")
        url = (base_url or usual_url).rstrip("/")
        if api_key is None and url == usual_url:
            api_key = os.environ.get("OPENAI_API_KEY")
        self._name = name
        self._provider = Provider(
            f"openai:{name}",
            url,
            key_name="OPENAI_API_KEY" if url == usual_url else "api_key",
            key=(api_key or "").strip(),
            if_unknown="Check the name, and that OPENAI_BASE_URL has the API's whole path, which usually ends in /v1.",
            if_unreachable="Check that the server is running, and OPENAI_BASE_URL if it is set.",
        )
        self._is_current_at_openai = _is_current(name) and bool(re.match(r"https://(\w+\.)?api\.openai\.com(/|$)", url))
        self._shortest_cached_prefix = _SHORTEST_CACHED_PREFIX if self._is_current_at_openai else math.inf
        self._structured_output = StructuredOutput(name)
        self._client, self._owns_client = client, client is None
        self._lock = forks.lock()
        forks.in_child(self._forget_client)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process has what this was given, and takes the rest from that process's environment."""
        return partial(ChatModel, self._name, **self._given), ()

    @property
    def id(self) -> str:
        return self._provider.model_id

    @property
    def _cache_id(self) -> str:
        """Two servers may give one name to different models."""
        return f"{self.id} at {public_url(self._provider.url)}"

    def complete(self, request: Request) -> Reply:
        return self._structured_output.complete(request, self._send)

    def _send(self, request: Request) -> Reply:
        response = self._post(request)
        try:
            body = response.json()
        except ValueError as error:
            if response.is_success and "json" in response.headers.get("content-type", ""):
                raise self._provider.broken_connection(error) from None
            body = response.text
        if not response.is_success:
            return self._provider.http_failure(response.status_code, response.headers, body, request.attachments)
        if isinstance(body, dict) and body.get("error"):
            # Gateways that have already sent a 200 put the upstream status in the body.
            code = body["error"].get("code") if isinstance(body["error"], dict) else None
            return self._provider.http_failure(
                code if isinstance(code, int) else 502, response.headers, body, request.attachments
            )
        try:
            reply = reply_of(body, request, prices_its_cache=_is_current(self._name))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise self._provider.wrong_protocol() from None
        return replace(reply, text="", stop_reason=TOO_LONG) if self._was_truncated(request, reply) else reply

    def close(self) -> None:
        """Close the connections, unless the client is the caller's."""
        with self._lock:
            if self._client and self._owns_client:
                self._client.close()
                self._client = None

    def _forget_client(self) -> None:
        if self._owns_client:
            forks.abandon(self._client)
            self._client = None

    def _was_truncated(self, request: Request, reply: Reply) -> bool:
        """A word is at least a token, so a server that counted far fewer tokens than words dropped some."""
        if prompt_tokens(reply) < _SMALLEST_TRUNCATED_PROMPT:
            return False
        return prompt_tokens(reply) < 0.8 * (len(request.system.split()) + len(request.prompt.split()))

    def _post(self, request: Request) -> "httpx2.Response":
        import httpx2

        provider = self._provider
        provider.check()
        if provider.url == _OPENAI_URL and not provider.key:
            raise ModelError(
                f'Model "{self.id}" has no key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own.'
            )
        headers = {"content-type": "application/json"}
        if provider.key:
            headers["authorization"] = f"Bearer {provider.key}"
        address, _, query = provider.url.partition("?")
        url = f"{address.rstrip('/')}/chat/completions{'?' if query else ''}{query}"
        try:
            client = self._http()
            body = json.dumps(body_of(self._name, request, is_current_at_openai=self._is_current_at_openai))
            timeout = connections.timeout() if self._owns_client else client.timeout
            return client.post(url, content=body, headers=headers, timeout=timeout)
        except httpx2.InvalidURL:
            raise SettingsError(f'The address of model "{self.id}" is not a URL. {provider.if_unreachable}') from None
        except httpx2.RequestError as error:
            raise provider.broken_connection(error) from None

    def _http(self) -> "httpx2.Client":
        import httpx2

        with self._lock:
            if self._client is None:
                # The dispatcher limits the connections.
                limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
                self._client = httpx2.Client(limits=limits)
            connections.watch(self._client)
            return self._client


def default_fast_model(model: ChatModel) -> ChatModel:
    """The small model with the same key and client; or this one, if it is older or another server's."""
    return ChatModel(SMALL, **model._given) if model._is_current_at_openai and model._name != SMALL else model


def _is_current(name: str) -> bool:
    """GPT-5.6 and later take cache breakpoints, and all discount a cached token by at least nine tenths."""
    version = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\w)", name)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= (5, 6))
