"""What tokens cost. A model with no known price has none: it is never taken to be free."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from planloom.errors import SettingsError
from planloom.models.protocol import Reply, prompt_tokens


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. The prompt cache's rates are multiples of `input`.

    A request whose prompt is over 100,000 tokens costs `long_prompt` times as much.
    """

    input: float
    output: float
    cache_read: float = 0.1
    cache_write: float = 1.25
    long_prompt: float = 1.0

    def of_calls(self, calls: int, input_tokens: int, output_tokens: int) -> float:
        return self._per_token(input_tokens / calls) * (input_tokens * self.input + output_tokens * self.output)

    def of_reply(self, reply: Reply) -> float:
        cached = reply.cache_read_tokens * self.cache_read + reply.cache_write_tokens * self.cache_write
        per_million = (reply.input_tokens + cached) * self.input + reply.output_tokens * self.output
        return self._per_token(prompt_tokens(reply)) * per_million

    def _per_token(self, prompt_tokens: float) -> float:
        return (self.long_prompt if prompt_tokens > 100_000 else 1.0) / 1e6


_BUILT_IN = {
    "claude-haiku-5-5": Price(0.10, 0.50, long_prompt=5),
    "claude-sonnet-5-6": Price(2, 10),
    "claude-opus-5-6": Price(4, 20, cache_read=0.05),
}


class PriceList:
    """The user's prices over the built-in ones. A model is found with or without its provider's prefix."""

    def __init__(self, given: Mapping[str, Mapping[str, float]]) -> None:
        self._prices = _BUILT_IN | {model_id: _checked(model_id, rates) for model_id, rates in given.items()}

    def get(self, model_id: str) -> Price | None:
        if model_id.partition(":")[0] == "local":
            return Price(0, 0)
        return self._prices.get(model_id) or self._prices.get(_bare(model_id))


def _bare(model_id: str) -> str:
    return model_id.partition(":")[2] or model_id


def _checked(model_id: str, rates: Mapping[str, float]) -> Price:
    if not (
        isinstance(rates, Mapping)
        and set(rates) == {"input", "output"}
        and all(isinstance(rate, int | float) and 0 <= rate < math.inf for rate in rates.values())
    ):
        raise SettingsError(
            f'The price of "{model_id}" is {rates!r}. '
            'Give dollars per million tokens, as in {"input": 2.0, "output": 10.0}.'
        )
    return replace(_BUILT_IN.get(_bare(model_id), Price(0, 0)), input=rates["input"], output=rates["output"])
