import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import wait

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planloom.cancellation import Token
from planloom.errors import LimitError, ModelError, SettingsError, UsageError
from planloom.models import AnthropicModel, Dispatcher, FunctionModel, Meter, Reply, Request, RequestRejected
from planloom.models.protocol import RateLimited, TransientFailure, Unreachable
from tests.support.messages_server import MessagesServer

ECHO = FunctionModel(lambda request: request.prompt)


def ask(prompt="row"):
    return Request("summarize", "", str(prompt))


def batch(dispatcher, model, count, meter=None):
    meter = meter or Meter()
    futures = [dispatcher.submit(model, ask(row), meter) for row in range(count)]
    assert not wait(futures, 60).not_done
    return futures


class Gated:
    """Holds every request until it is opened, and then answers with `then`."""

    id = "gated"

    def __init__(self, then=ECHO.complete):
        self.seen, self.then = [], then
        self.entered, self.opened = threading.Semaphore(0), threading.Event()

    def complete(self, request):
        self.seen.append(request.prompt)
        self.entered.release()
        assert self.opened.wait(60)
        return self.then(request)


def raising(error):
    def fail(request):
        raise error

    return fail


def test_all_runs_together_fill_the_limit_and_never_pass_it(make_dispatcher):
    dispatcher, model = make_dispatcher(4), Gated()
    futures = [dispatcher.submit(model, ask(row), Meter()) for row in range(12)]
    assert all(model.entered.acquire(timeout=60) for _ in range(4))
    assert sum(future.running() for future in futures) == len(model.seen) == 4
    model.opened.set()
    assert [future.result().text for future in futures] == [str(row) for row in range(12)]


def test_a_waiting_caller_goes_first_and_then_runs_take_turns(make_dispatcher):
    dispatcher, model, big, small = make_dispatcher(1), Gated(), Meter(), Meter()
    futures = [dispatcher.submit(model, ask("big"), big.child()) for _ in range(6)]
    model.entered.acquire()
    futures.append(dispatcher.submit(model, ask("small"), small))
    with Token(model.opened.set):
        dispatcher.complete(model, ask("plan"), Meter())
    wait(futures)
    assert model.seen[:4] == ["big", "plan", "big", "small"]


def test_cancelling_a_waiting_request_spends_nothing_and_one_in_flight_is_still_charged(make_dispatcher):
    dispatcher, model, meter = make_dispatcher(1), Gated(), Meter()
    sent, waiting, last = (dispatcher.submit(model, ask(row), meter) for row in range(3))
    model.entered.acquire()
    assert (sent.cancel(), waiting.cancel()) == (False, True)
    model.opened.set()
    wait([sent, waiting, last])
    assert (model.seen, sent.result().text, meter.usage.model_calls) == (["0", "2"], "0", 2)


def test_a_request_cancelled_in_flight_is_not_retried(make_dispatcher):
    model = Gated(raising(TransientFailure("Overloaded.")))
    future = make_dispatcher(1).submit(model, ask(), Meter())
    model.entered.acquire()
    future.cancel()
    model.opened.set()
    wait([future])
    assert future.cancelled() and len(model.seen) == 1


def test_a_poll_or_the_deadline_abandons_a_call_that_hangs(make_dispatcher):
    dispatcher, model = make_dispatcher(2), Gated()
    with pytest.raises(ZeroDivisionError), Token(lambda: 1 / 0):
        dispatcher.complete(model, ask(), Meter())
    with pytest.raises(LimitError, match="wall_seconds"):
        dispatcher.complete(model, ask(), Meter(), deadline=time.monotonic() + 0.05)
    model.opened.set()


def test_nothing_is_sent_after_the_deadline(make_dispatcher):
    model = Gated()
    future = make_dispatcher(1).submit(model, ask(), Meter(), deadline=time.monotonic() - 1)
    assert isinstance(future.exception(), LimitError) and not model.seen


def test_a_users_exception_fails_its_own_row_without_its_secrets(make_dispatcher, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "dummy-secret")
    model = FunctionModel(lambda request: {"0": "a", "2": "c"}[request.prompt.replace("1", "dummy-secret")])
    first, second, third = batch(make_dispatcher(1), model, 3)
    assert (first.result().text, third.result().text) == ("a", "c")
    assert isinstance(second.exception(), RequestRejected) and "KeyError: '***'" in str(second.exception())


def test_a_function_that_returns_no_text_is_told_what_to_return(make_dispatcher):
    with pytest.raises(ModelError, match=r"returned dict\. Return text"):
        make_dispatcher(1).complete(FunctionModel(lambda request: {}), ask(), Meter())


def test_a_fatal_error_ends_its_runs_waiting_requests_unsent(make_dispatcher):
    dispatcher, model, meter = make_dispatcher(2), Gated(raising(ModelError("Bad key."))), Meter()
    futures = [dispatcher.submit(model, ask(row), meter) for row in range(50)]
    other_run = dispatcher.submit(ECHO, ask(), Meter())
    model.opened.set()
    assert {str(future.exception()) for future in futures} == {"Bad key."}
    assert len(model.seen) <= 2 and other_run.result().text == "row"


@pytest.mark.parametrize("stop_reason", [None, "schema_enforcement_failed"])
def test_an_unfinished_reply_is_sent_again_and_charged_each_time(make_dispatcher, stop_reason):
    dispatcher, meter = make_dispatcher(1), Meter()
    replies = iter([Reply("cut", stop_reason), Reply("whole")])
    assert dispatcher.complete(FunctionModel(lambda request: next(replies)), ask(), meter).text == "whole"
    assert meter.usage.model_calls == 2
    with pytest.raises(RequestRejected, match="tried 3 times"):
        dispatcher.complete(FunctionModel(lambda request: Reply("cut", stop_reason)), ask(), meter)


def test_a_row_that_always_breaks_a_live_provider_fails_alone(make_dispatcher):
    model = FunctionModel(lambda request: "ok" if request.prompt != "3" else raising(TransientFailure("500."))(request))
    errors = [future.exception() for future in batch(make_dispatcher(4), model, 8)]
    assert isinstance(errors.pop(3), RequestRejected) and not any(errors)


@pytest.mark.slow
@pytest.mark.parametrize("failure", [TransientFailure("Down."), RateLimited("Down."), Unreachable("Down.")])
def test_an_outage_is_fatal_long_before_every_row_has_been_tried(make_dispatcher, failure):
    dispatcher, model, meter = make_dispatcher(2), Gated(raising(failure)), Meter()
    futures = [dispatcher.submit(model, ask(row), meter) for row in range(2000)]
    model.opened.set()
    assert {type(future.exception()) for future in futures} == {ModelError}
    assert len(model.seen) < 200 and meter.usage.model_calls == 0


def test_nothing_is_sent_until_retry_after_has_passed(make_dispatcher):
    times = []

    def answer(request):
        times.append(time.monotonic())
        if len(times) == 1:
            raise RateLimited("Slow down.", retry_after=0.2)
        return "ok"

    assert not any(future.exception() for future in batch(make_dispatcher(1), FunctionModel(answer), 3))
    assert times[1] - times[0] >= 0.2


def test_a_wait_beyond_the_deadline_is_refused_at_once(make_dispatcher):
    model = FunctionModel(raising(RateLimited("Slow down.", retry_after=500)))
    with pytest.raises(ModelError, match="wait of 500 s"):
        make_dispatcher(1).complete(model, ask(), Meter(), deadline=time.monotonic() + 100)


def test_concurrency_recovers_when_a_rate_limit_lifts(make_dispatcher):
    dispatcher, refusals = make_dispatcher(8), iter([RateLimited("Slow down.")])
    model = Gated(lambda request: raising(error)(request) if (error := next(refusals, None)) else Reply("ok"))
    model.opened.set()
    dispatcher.complete(model, ask(), Meter())
    batch(dispatcher, model, 20)
    together = threading.Barrier(8, timeout=30)
    model.then = lambda request: Reply(str(together.wait()))
    assert not any(future.exception() for future in batch(dispatcher, model, 8))


def test_every_row_gets_through_rate_limits_and_overloads_and_is_paid_once(make_dispatcher, monkeypatch):
    with MessagesServer(latency=0.05, limit=4, retry_after=0.05, fail_every=20) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        model, meter = AnthropicModel("claude-haiku-5-5"), Meter()
        assert not any(future.exception() for future in batch(make_dispatcher(16), model, 100, meter))
        model.close()
    assert server.stats["answered"] == meter.usage.model_calls == 100
    assert server.stats["overloaded"] and server.stats["rate_limited"] < 100


@settings(max_examples=25)
@given(concurrency=st.integers(1, 8), limit=st.integers(0, 30), failures=st.lists(st.integers(0, 2), max_size=25))
def test_the_call_limit_is_used_to_the_last_call_and_never_passed(concurrency, limit, failures):
    attempts, dispatcher, meter = Counter(), Dispatcher(concurrency), Meter(max_model_calls=limit)

    def answer(request):
        attempts[request.prompt] += 1
        if attempts[request.prompt] <= failures[int(request.prompt)]:
            raise TransientFailure("Overloaded.")
        return "ok"

    errors = [future.exception() for future in batch(dispatcher, FunctionModel(answer), len(failures), meter)]
    dispatcher.close()
    assert errors.count(None) == meter.usage.model_calls == min(limit, len(failures))
    assert all(isinstance(error, LimitError) for error in errors if error)


def test_calls_in_flight_do_not_together_pass_the_cost_limit(make_dispatcher):
    def answer(request):
        time.sleep(0.005)
        return Reply("ok", output_tokens=1000)

    meter = Meter(max_cost=0.205, prices={"m": {"input": 0, "output": 10}})
    futures = batch(make_dispatcher(32), FunctionModel(answer, id="m"), 64, meter)
    assert meter.usage.cost == pytest.approx(0.2)
    assert sum("max_cost" in str(future.exception()) for future in futures) == 44


def test_a_cost_limit_with_no_price_sends_nothing(make_dispatcher):
    model = Gated()
    with pytest.raises(SettingsError, match="no known price"):
        make_dispatcher(1).complete(model, ask(), Meter(max_cost=1))
    assert not model.seen


def test_closing_fails_what_waits_and_lets_what_was_sent_finish(make_dispatcher):
    dispatcher, model = make_dispatcher(1), Gated()
    sent, waiting = (dispatcher.submit(model, ask(row), Meter()) for row in range(2))
    model.entered.acquire()
    dispatcher.close()
    model.opened.set()
    assert sent.result().text == "0" and "closed" in str(waiting.exception())
    with pytest.raises(UsageError, match="closed"):
        dispatcher.submit(model, ask(), Meter())


def test_a_call_that_hangs_does_not_keep_the_program_alive():
    program = """
import threading
from planloom.models import *
entered = threading.Event()
model = FunctionModel(lambda request: entered.set() or threading.Event().wait())
Dispatcher(1).submit(model, Request("plan", "", ""), Meter())
entered.wait()
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0
