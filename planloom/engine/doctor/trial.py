"""A model that is good for one reply, at under a cent."""

from typing import Any

from planloom.errors import ModelError
from planloom.models import Model, Reply, Request
from planloom.models.prices import Price
from planloom.models.protocol import CappedRequest, TransientFailure, request_tokens

# In dollars. With the default models, the most that all the requests can cost is under a cent too.
_MOST_COST, _MOST_REPLY_COST = 0.0095, 0.003
_FEWEST_REPLY_TOKENS, _MOST_REPLY_TOKENS = 40, 600
# A tokenizer finds more tokens in a text than are estimated.
_TOKEN_MARGIN = 1.3


class TooCostly(ModelError):
    """The request was not sent."""


class Trial:
    """Stands for `model`, and keeps the request that it was sent, with its `reply` or its `failure`."""

    def __init__(self, model: Model, price: Price | None) -> None:
        self.id = model.id
        self.request: CappedRequest | None = None
        self.reply: Reply | None = None
        self.failure: Exception | None = None
        self.was_asked_again = False
        self._model, self._price = model, price

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    @property
    def went_without_schema(self) -> bool:
        structured = getattr(self._model, "_structured_output", None)
        return bool(structured and self.request and structured.refuses(self.request.schema))

    def complete(self, request: Request) -> Reply:
        if self.reply or (self.failure and not isinstance(self.failure, TransientFailure)):
            self.was_asked_again = True
            raise ModelError("A check is one request.")
        try:
            self.request = self._capped(request)
            self.reply, self.failure = self._model.complete(self.request), None
        except Exception as error:
            self.failure = error
            raise
        return self.reply

    def _capped(self, request: Request) -> CappedRequest:
        tokens = _MOST_REPLY_TOKENS
        if (price := self._price) and price.output:
            sent = price.of_reply(Reply("", input_tokens=int(_TOKEN_MARGIN * request_tokens(request))))
            tokens = min(tokens, int(min(_MOST_REPLY_COST, _MOST_COST - sent) / price.output * 1e6))
            if tokens < _FEWEST_REPLY_TOKENS:
                raise TooCostly(f'With model "{self.id}" it could cost over a cent.')
        return CappedRequest(
            request.purpose,
            request.system,
            request.prompt,
            request.schema,
            attachments=request.attachments,
            prefix=getattr(request, "prefix", 0),
            max_tokens=tokens,
        )
