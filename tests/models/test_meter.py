import pytest

from planloom.errors import LimitError, SettingsError
from planloom.models import FunctionModel, Meter, Reply, Request, Usage

REQUEST = Request("classify", "", "row")


def model(id):
    return FunctionModel(lambda request: "", id=id)


def spend(meter, id, reply):
    meter.charge(meter.reserve(model(id), REQUEST), reply)
    return meter.usage


def test_usages_add_up_and_an_unknown_cost_stays_unknown():
    assert Usage() + Usage(1, 2, 3, 4, 0.5) + Usage(1, 1, 1, 1, 0.25) == Usage(2, 3, 4, 5, 0.75)
    assert (Usage(cost=1.0) + Usage(cost=None) + Usage()).cost is None


@pytest.mark.parametrize(
    ("id", "reply", "cost"),
    [
        ("anthropic:claude-sonnet-5-6", Reply("", input_tokens=1000, output_tokens=100), 0.003),
        ("anthropic:claude-sonnet-5-6", Reply("", cache_read_tokens=1000, cache_write_tokens=1000), 0.0027),
        ("anthropic:claude-opus-5-6", Reply("", cache_read_tokens=1000), 0.0002),
        ("anthropic:claude-haiku-5-5", Reply("", input_tokens=100_000), 0.01),
        ("anthropic:claude-haiku-5-5", Reply("", input_tokens=200_000, output_tokens=1000), 0.1025),
    ],
)
def test_a_reply_costs_the_list_price_with_the_cache_and_long_prompt_rates(id, reply, cost):
    assert spend(Meter(), id, reply).cost == pytest.approx(cost)


def test_cached_tokens_count_as_input():
    assert spend(Meter(), "m", Reply("", "end_turn", 1, 2, 10, 100)) == Usage(1, 0, 111, 2, None)


@pytest.mark.parametrize("key", ["anthropic:claude-sonnet-5-6", "claude-sonnet-5-6"])
def test_the_users_price_wins(key):
    meter = Meter(prices={key: {"input": 1, "output": 0}})
    assert spend(meter, "anthropic:claude-sonnet-5-6", Reply("", input_tokens=10**6, output_tokens=9)).cost == 1


@pytest.mark.parametrize("rates", [3, {"input": 1}, {"input": -1, "output": 1}, {"input": "1", "output": 1}])
def test_a_malformed_price_is_refused(rates):
    with pytest.raises(SettingsError, match='price of "m"'):
        Meter(prices={"m": rates})


def test_a_child_counts_in_its_parent_and_is_bound_by_it():
    parent = Meter(max_model_calls=3, spent=Usage(model_calls=1))
    first, second = parent.child(), parent.child().child()
    spend(first, "m", Reply(""))
    spend(second, "m", Reply(""))
    assert [meter.usage.model_calls for meter in (parent, first, second)] == [3, 1, 1]
    with pytest.raises(LimitError, match="max_model_calls is 3"):
        first.require(model("m"), 1, 0, 0)


def test_cache_hits_and_embedded_rows_use_no_budget():
    meter = Meter(max_model_calls=1, max_cost=0.01)
    meter.child().count_cache_hits(7)
    meter.child().count_local(500)
    meter.require(model("anthropic:claude-haiku-5-5"), 1, 10, 10)
    assert meter.usage == Usage(model_calls=500, cache_hits=7)


def test_work_that_would_cost_too_much_is_refused_with_its_estimate():
    with pytest.raises(LimitError, match=r"about \$3.00 .* max_cost is \$0.50"):
        Meter(max_cost=0.5).require(model("anthropic:claude-sonnet-5-6"), 1000, 10**6, 10**5)


def test_a_cost_limit_needs_a_price_unless_nothing_is_called():
    meter = Meter(max_cost=1)
    meter.require(model("mine"), 0, 0, 0)
    with pytest.raises(SettingsError, match='"mine" has no known price'):
        meter.require(model("mine"), 1, 1, 1)
