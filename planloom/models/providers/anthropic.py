"""Anthropic's models, through its SDK, which is imported at the first request.

A request is a single turn with no sampling or thinking options, because current models refuse them.
"""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from planloom import forks
from planloom.errors import ModelError, redact, suggest
from planloom.models.attachments import Limits
from planloom.models.protocol import CappedRequest, PrefixedRequest, Reply, Request
from planloom.models.providers import connections
from planloom.models.providers.content import anthropic_content
from planloom.models.providers.errors import Provider, public_url
from planloom.models.providers.structured import StructuredOutput
from planloom.models.timeouts import LONGEST_SECONDS
from planloom.values.media import MEDIA_TYPES

PLANNER = "claude-sonnet-5-6"
SMALL = "claude-haiku-5-5"
_WINDOWS = dict.fromkeys([PLANNER, SMALL, "claude-opus-5-6"], 1_000_000)
_DEFAULT_URL = "https://api.anthropic.com"
_WORKSPACE = "anthropic-workspace-id"
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_CREDENTIALS = (*_KEYS, "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")


class AnthropicModel:
    """`client` is a ready-made SDK client, such as Bedrock's or Vertex's; by default the SDK finds the credentials.

    Thinking counts toward `max_tokens`, so a small one can leave no room for the answer.
    """

    media_types: Collection[str] = MEDIA_TYPES
    _shortest_cached_prefix = 512

    def __init__(self, name: str, *, client: Any = None, max_tokens: int = 16_000, effort: str | None = None) -> None:
        self.id = f"anthropic:{name}"
        self.context_window = _WINDOWS.get(name)
        self._name, self._max_tokens, self._effort = name, max_tokens, effort
        self._given_client = client
        self._structured_output = StructuredOutput(self.id)
        self._connection: tuple[Any, Provider] | None = None
        self._lock = forks.lock()
        forks.in_child(self._forget_client)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process connects by that process's environment."""
        given = {"client": self._given_client, "max_tokens": self._max_tokens, "effort": self._effort}
        return partial(type(self), self._name, **given), ()

    @property
    def _cache_id(self) -> str:
        """Another server, such as a stand-in, may give its own answers under a real model's name."""
        name = f"{self.id} effort={self._effort}" if self._effort else self.id
        url = public_url(self._url())
        return name if url == _DEFAULT_URL else f"{name} at {url}"

    @property
    def _attachment_limits(self) -> Limits:
        is_bedrock = any("Bedrock" in kind.__name__ for kind in type(self._given_client).__mro__)
        return Limits(
            request_mb=32, image_mb=5 if is_bedrock else 10, image_side=8_000, pages=600, takes_encrypted=False
        )

    def complete(self, request: Request) -> Reply:
        return self._structured_output.complete(request, self._send)

    def _send(self, request: Request) -> Reply:
        client, provider = self._connect()  # First, so that a missing key is reported without the slow import.
        import anthropic

        try:
            message = self._create(client, request)
        except anthropic.APIStatusError as error:
            try:
                return provider.http_failure(error.status_code, error.response.headers, error.body, request.attachments)
            except ModelError as ours:
                raise ours from None  # The SDK's exception carries the request, and with it the key.
        except anthropic.APIConnectionError as error:
            raise provider.broken_connection(error.__cause__ or error) from None
        except json.JSONDecodeError as error:
            raise provider.broken_connection(error) from None
        except anthropic.CredentialsError as error:
            raise self._no_credentials(error) from None
        if not isinstance(getattr(message, "content", None), list):
            raise provider.wrong_protocol()
        return Reply(
            "".join(block.text for block in message.content if block.type == "text"),
            message.stop_reason,
            input_tokens=message.usage.input_tokens or 0,
            output_tokens=message.usage.output_tokens or 0,
            cache_read_tokens=message.usage.cache_read_input_tokens or 0,
            cache_write_tokens=message.usage.cache_creation_input_tokens or 0,
            refusal_category=getattr(message.stop_details, "category", None),
        )

    def close(self) -> None:
        """Close the connections, unless the client is the caller's."""
        with self._lock:
            if self._connection and self._given_client is None:
                self._connection[0].close()
            self._connection = None

    def _forget_client(self) -> None:
        forks.abandon(self._connection)
        self._connection = None

    def _url(self) -> str:
        """Where requests go. The SDK is imported for it only when a profile may name the address."""
        if self._given_client is not None:
            return str(self._given_client.base_url)
        if connection := self._connection:
            return connection[1].url
        if url := os.environ.get("ANTHROPIC_BASE_URL"):
            return url
        if not any(os.environ.get(name) for name in _KEYS):
            with suppress(ModelError):  # The first request reports it.
                return self._connect()[1].url
        return _DEFAULT_URL

    def _create(self, client: Any, request: Request) -> Any:
        import anthropic

        arguments = self._arguments(request)
        # A client's own time-out stands. With the SDK's default, it would refuse a `max_tokens` above 21,333.
        if client.timeout == anthropic.DEFAULT_TIMEOUT:
            arguments["timeout"] = connections.timeout(max(LONGEST_SECONDS, self._max_tokens / 30))
        try:
            return client.messages.create(**arguments)
        except anthropic.AuthenticationError:
            if getattr(client, "credentials", None) is None:
                raise
            # The SDK has dropped the expired token, but with its retries off it doesn't send the new one.
            return client.messages.create(**arguments)

    def _arguments(self, request: Request) -> dict[str, Any]:
        arguments: dict[str, Any] = {
            "model": self._name,
            "max_tokens": self._max_tokens,
            "messages": [{"role": "user", "content": request.prompt}],
        }
        if isinstance(request, CappedRequest):
            arguments["max_tokens"] = min(self._max_tokens, request.max_tokens)
        if isinstance(request, PrefixedRequest) and request.prefix:
            stable = {"type": "text", "text": request.prompt[: request.prefix], "cache_control": {"type": "ephemeral"}}
            arguments["messages"][0]["content"] = [stable, {"type": "text", "text": request.prompt[request.prefix :]}]
        if request.attachments:
            turn = arguments["messages"][0]
            turn["content"] = anthropic_content(request.attachments, turn["content"])
        if request.system:
            arguments["system"] = [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]
        if request.schema is not None:
            arguments["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        if self._effort:
            arguments.setdefault("output_config", {})["effort"] = self._effort
        return arguments

    def _connect(self) -> tuple[Any, Provider]:
        with self._lock:
            if self._connection is None:
                client = self._new_client() if self._given_client is None else self._given_client
                token = getattr(client, "auth_token", None)
                provider = Provider(
                    self.id,
                    str(client.base_url),
                    key_name="ANTHROPIC_AUTH_TOKEN" if token else "ANTHROPIC_API_KEY",
                    key=token or getattr(client, "api_key", None),
                    if_unknown=f"Check the name.{suggest(self.id, [f'anthropic:{name}' for name in _WINDOWS])}",
                    if_unreachable="Check the network, and ANTHROPIC_BASE_URL if it is set.",
                )
                provider.check()
                if http := getattr(client, "_client", None):
                    connections.watch(http)
                # The SDK's own spans would count each token a second time, in traces of their own.
                ours = client.with_options(max_retries=0, open_telemetry=False, default_headers=_workspace(client))
                self._connection = ours, provider
            return self._connection

    def _new_client(self) -> Any:
        if not has_credentials():
            raise self._no_credentials()
        import anthropic

        try:
            client = anthropic.Anthropic()
        except anthropic.AnthropicError as error:
            raise self._no_credentials(error) from None
        if not (client.api_key or client.auth_token or client.credentials):
            raise self._no_credentials()
        return client

    def _no_credentials(self, error: Exception | None = None) -> ModelError:
        reason = f" ({redact(str(error))})" if error else ""
        return ModelError(f'Model "{self.id}" has no key{reason}. Set ANTHROPIC_API_KEY, or choose another model.')


def _workspace(client: Any) -> dict[str, str] | None:
    """The SDK reads ANTHROPIC_WORKSPACE_ID only for a profile. A cloud's client has workspaces of its own, or none."""
    import anthropic

    workspace = os.environ.get("ANTHROPIC_WORKSPACE_ID", "").strip()
    if not (workspace and type(client) is anthropic.Anthropic and (client.api_key or client.auth_token)):
        return None
    return None if _WORKSPACE in map(str.lower, client.default_headers) else {_WORKSPACE: workspace}


def default_fast_model(model: AnthropicModel) -> AnthropicModel:
    """The small model on the same client; or this one, on a cloud whose names for models are its own."""
    if model._name == SMALL or (model._given_client is not None and not model._name.startswith("claude-")):
        return model
    return AnthropicModel(SMALL, client=model._given_client)


def has_credentials() -> bool:
    """Whether the SDK would find a key or a profile, decided without the seconds that importing it takes."""
    if any(os.environ.get(name) for name in _CREDENTIALS):
        return True
    folder = os.environ.get("ANTHROPIC_CONFIG_DIR") or os.path.expanduser("~/.config/anthropic")  # noqa: PTH111
    # Unlike Path's, these functions don't raise where there is no home folder or no right to look.
    return any(os.path.isfile(Path(folder, name)) for name in ("active_config", "configs/default.json"))  # noqa: PTH113
