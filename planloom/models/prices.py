"""What tokens cost. A model with no known price has none: it is never taken to be free."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from planloom.errors import SettingsError
from planloom.models.protocol import Reply, prompt_tokens


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. The prompt cache's rates are multiples of `input`.

    For a prompt over `long_from` tokens, input and output cost `long_input` and `long_output` times as much.
    """

    input: float
    output: float
    cache_read: float = 0.1
    cache_write: float = 1.25
    long_from: float = math.inf
    long_input: float = 1.0
    long_output: float = 1.0

    def of_calls(self, calls: int, input_tokens: int, output_tokens: int) -> float:
        return self._of_tokens(input_tokens / calls, input_tokens, output_tokens)

    def of_reply(self, reply: Reply) -> float:
        cached = reply.cache_read_tokens * self.cache_read + reply.cache_write_tokens * self.cache_write
        return self._of_tokens(prompt_tokens(reply), reply.input_tokens + cached, reply.output_tokens)

    def _of_tokens(self, prompt_length: float, sent: float, received: float) -> float:
        if prompt_length > self.long_from:
            sent, received = sent * self.long_input, received * self.long_output
        return (sent * self.input + received * self.output) / 1e6


_BUILT_IN = {
    "claude-haiku-5-5": Price(0.10, 0.50, long_from=100_000, long_input=5, long_output=5),
    "claude-sonnet-5-6": Price(2, 10),
    "claude-opus-5-6": Price(4, 20, cache_read=0.05),
    "gpt-6-luna": Price(0.10, 0.50, long_from=272_000, long_input=2, long_output=1.5),
    "gpt-6.2-sol": Price(2, 10, cache_read=0.05, long_from=272_000, long_input=2, long_output=1.5),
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
