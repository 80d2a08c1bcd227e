"""The `Model` protocol that every adapter implements: its request, its reply, and the ways in which it can fail."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from planloom.errors import ModelError
from planloom.models.attachments import Attachment, Limits, attachment_tokens
from planloom.values.media import MEDIA_TYPES

# The stop reason of a prompt that doesn't fit the model's context window.
TOO_LONG = "model_context_window_exceeded"


@dataclass(frozen=True, slots=True)
class Request:
    """A single turn. `system` is the part that many requests share; `schema` is None for free text.

    `attachments` are the images and PDFs that the prompt refers to, in order, each with `media_type` and `data`.
    """

    purpose: str
    system: str
    prompt: str
    schema: dict[str, Any] | None = None
    attachments: tuple[Attachment, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class PrefixedRequest(Request):
    """Later requests repeat the first `prefix` characters of its prompt, so a provider can cache those too."""

    prefix: int = 0


@dataclass(frozen=True, slots=True)
class CappedRequest(PrefixedRequest):
    """Its reply, with any thinking, is cut off at `max_tokens` where the provider is known to take a limit."""

    max_tokens: int = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's text, which is whole only when `stop_reason` is "end_turn".

    Stop reasons are in Anthropic's vocabulary, and None means that the reply broke off.
    `input_tokens` leaves out those read from or written to the provider's prompt cache, which have their own prices.
    `refusal_category` is the provider's name for why it refused, if it gave one.
    """

    text: str
    stop_reason: str | None = "end_turn"
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    refusal_category: str | None = field(default=None, kw_only=True, compare=False)


@runtime_checkable
class Model(Protocol):
    """Anything that answers requests. `complete` is called from many threads at once.

    It is sent attachments only of the types in its `media_types`, an attribute that it needn't have.
    """

    @property
    def id(self) -> str: ...

    def complete(self, request: Request) -> Reply: ...


class RequestRejected(ModelError):
    """This one request failed, and others may still succeed. Any other ModelError ends the run.

    `may_be_general` says that the provider didn't name the input as the cause, so every request might get the same.
    """

    FIX = "Fix what it names in the account, the server or the model's options, or choose another model."

    def __init__(self, message: str, *, may_be_general: bool = False) -> None:
        super().__init__(message)
        self.may_be_general = may_be_general


class CannotSee(ModelError):
    """The model takes no attachment of these `media_types`, so no row that has one is worth sending."""

    FIX = "Set fast_model to a model that can see, or give the primitive text."

    def __init__(self, message: str, media_types: Collection[str] = MEDIA_TYPES) -> None:
        super().__init__(message)
        self.media_types = media_types


class TransientFailure(ModelError):
    """The same request may succeed later: after `retry_after` seconds, if the provider said when."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimited(TransientFailure):
    """The provider wants fewer requests."""


class OverTokenLimit(TransientFailure):
    """This request alone counts as more tokens than the account may use in a minute. It may well fit the window."""


class Unreachable(TransientFailure):
    """No connection could be made, so the request itself is not to blame."""


class FunctionModel:
    """A Model made of a function from a Request to text, or to a whole Reply.

    Token counts are estimated from the lengths. Without an `id`, its answers are not kept across runs.
    The function is trusted to look at `request.attachments`: if it doesn't, set `media_types` to ().
    """

    media_types: Collection[str] = MEDIA_TYPES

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
        return Reply(answer, "end_turn", request_tokens(request), estimate_tokens(answer))


def refusal_note(reply: Reply) -> str:
    """What follows the word that a model refused: its category in brackets, or nothing."""
    if reply.refusal_category == "reasoning_extraction":
        return " (reasoning_extraction: ask for an explanation, and not for its reasoning)"
    return f" ({reply.refusal_category})" if reply.refusal_category else ""


def declined(model: Model, reply: Reply) -> str:
    return f'Model "{model.id}" declined to work on this{refusal_note(reply)}. Reword it, or use another model.'


def cache_id(model: Model) -> str | None:
    """The identity under which a model's answers may be kept across runs, or None if they may not."""
    identity: str | None = getattr(model, "_cache_id", model.id)
    return identity


def context_window(model: Model) -> int | None:
    """How many tokens the model can hold, where that is known."""
    window: int | None = getattr(model, "context_window", None)
    return window


def media_types(model: Model) -> Collection[str]:
    """The types of attachment that the model takes. One that doesn't say takes none."""
    declared: Collection[str] = getattr(model, "media_types", ())
    return declared


def attachment_limits(model: Model) -> Limits:
    limits: Limits = getattr(model, "_attachment_limits", Limits())
    return limits


def caches_prefix(model: Model, tokens: int) -> bool:
    """Whether the provider caches a prompt prefix of this length, which it can read only after one request."""
    return tokens >= getattr(model, "_shortest_cached_prefix", math.inf)


def prompt_tokens(reply: Reply) -> int:
    """All input tokens, including those read from or written to the provider's prompt cache."""
    return reply.input_tokens + reply.cache_read_tokens + reply.cache_write_tokens


def request_tokens(request: Request) -> int:
    return estimate_tokens(request.system + request.prompt) + attachment_tokens(request.attachments)


def estimate_tokens(text: str) -> int:
    """About how many tokens `text` is. Counting bytes keeps other scripts than Latin from being undercounted."""
    return -(-len(text.encode(errors="replace")) // 4)
