"""The `Model` protocol that every adapter implements: its request, its reply, and the ways in which it can fail."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from planloom.errors import ModelError

# The stop reason of a prompt that doesn't fit the model's context window.
TOO_LONG = "model_context_window_exceeded"


@dataclass(frozen=True, slots=True)
class Request:
    """A single turn. `system` is the part that many requests share; `schema` is None for free text."""

    purpose: str
    system: str
    prompt: str
    schema: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class PrefixedRequest(Request):
    """Later requests repeat the first `prefix` characters of its prompt, so a provider can cache those too."""

    prefix: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's text, which is whole only when `stop_reason` is "end_turn".

    Stop reasons are in Anthropic's vocabulary, and None means that the reply broke off.
    `input_tokens` leaves out those read from or written to the provider's prompt cache, which have their own prices.
    """

    text: str
    stop_reason: str | None = "end_turn"
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@runtime_checkable
class Model(Protocol):
    """Anything that answers requests. `complete` is called from many threads at once."""

    @property
    def id(self) -> str: ...

    def complete(self, request: Request) -> Reply: ...


class RequestRejected(ModelError):
    """This one request failed, and others may still succeed. Any other ModelError ends the run."""


class TransientFailure(ModelError):
    """The same request may succeed later: after `retry_after` seconds, if the provider said when."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimited(TransientFailure):
    """The provider wants fewer requests."""


class Unreachable(TransientFailure):
    """No connection could be made, so the request itself is not to blame."""


class FunctionModel:
    """A Model made of a function from a Request to text, or to a whole Reply.

    Token counts are estimated from the lengths. Without an `id`, its answers are not kept across runs.
    """

    def __init__(self, fn: Callable[[Request], str | Reply], *, id: str | None = None) -> None:
        self.id = id or "function"
        self._cache_id = id or None
        self._fn = fn

    def complete(self, request: Request) -> Reply:
        answer = self._fn(request)
        if isinstance(answer, Reply):
            return answer
        if not isinstance(answer, str):
            raise ModelError(
                f'The function of model "{self.id}" returned {type(answer).__name__}. '
                "Return text: json.dumps(value) where the request has a schema."
            )
        return Reply(answer, "end_turn", estimate_tokens(request.system + request.prompt), estimate_tokens(answer))


def cache_id(model: Model) -> str | None:
    """The identity under which a model's answers may be kept across runs, or None if they may not."""
    identity: str | None = getattr(model, "_cache_id", model.id)
    return identity


def context_window(model: Model) -> int | None:
    """How many tokens the model can hold, where that is known."""
    window: int | None = getattr(model, "context_window", None)
    return window


def caches_prefix(model: Model, tokens: int) -> bool:
    """Whether the provider caches a prompt prefix of this length, which it can read only after one request."""
    return tokens >= getattr(model, "_shortest_cached_prefix", math.inf)


def prompt_tokens(reply: Reply) -> int:
    """All input tokens, including those read from or written to the provider's prompt cache."""
    return reply.input_tokens + reply.cache_read_tokens + reply.cache_write_tokens


def estimate_tokens(text: str) -> int:
    """About how many tokens `text` is. Counting bytes keeps other scripts than Latin from being undercounted."""
    return -(-len(text.encode(errors="replace")) // 4)
