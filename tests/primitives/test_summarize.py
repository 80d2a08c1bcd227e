"""A summary covers all of its input, however long."""

import re

import pytest

from planloom.models import Reply

TOO_LONG = Reply("", "model_context_window_exceeded")
LONG = "primitives_summarize('List the facts', ''.join(f'fact{n}. ' + 'Some filler. ' * 20 for n in range(300)))"
FACTS = " ".join(f"fact{n}" for n in range(300))


def small_model(request):
    """Holds 1,000 tokens, and keeps every fact that it is shown, in order."""
    if len(request.system + request.prompt) > 4000:
        return TOO_LONG
    return " ".join(re.findall(r"fact\d+", request.prompt)) or "nothing"


def test_input_is_summarized_as_a_whole_and_inputs_one_by_one(evaluate):
    trial = evaluate(
        "[primitives_summarize('?', ['fact1', 'fact2']), primitives_summarize('?', inputs=['fact1', 'fact2'])]",
        small_model,
    )
    assert trial.value == ["fact1 fact2", ["fact1", "fact2"]]
    assert {request.schema for request in trial.requests} == {None}


def test_a_long_input_is_split_to_fit_a_known_window_and_nothing_is_lost(evaluate):
    trial = evaluate(LONG, small_model, window=1000)
    assert trial.value == FACTS
    assert TOO_LONG not in map(small_model, trial.requests)


def test_an_unknown_window_is_found_by_halving_and_the_result_is_kept(evaluate):
    assert evaluate(LONG, small_model, id="small").value == FACTS
    again = evaluate(LONG, small_model, id="small")
    assert (again.value, again.requests) == (FACTS, [])


def test_a_part_that_fails_fails_the_row_and_only_it_is_paid_for_again(evaluate):
    def squeamish(request):
        return Reply("", "refusal") if "fact150." in request.prompt else small_model(request)

    assert "a part of it failed: the model refused" in evaluate(LONG, squeamish, id="small", window=1000).error
    again = evaluate(LONG, small_model, id="small", window=1000)
    assert (again.value, len(again.requests)) == (FACTS, 2)


@pytest.mark.parametrize(
    "reply", [TOO_LONG, lambda request: request.prompt if len(request.prompt) < 3000 else TOO_LONG]
)
def test_splitting_ends_when_it_cannot_help(evaluate, reply):
    trial = evaluate("primitives_summarize('?', ' '.join(map(str, range(2000))))", reply)
    assert "too long" in trial.error
    assert len(trial.requests) < 100


@pytest.mark.parametrize(("reply", "reason"), [(Reply("It began", "max_tokens"), "cut off"), (" ", "empty")])
def test_a_cut_off_or_empty_summary_is_never_returned(evaluate, reply, reason):
    assert reason in evaluate("primitives_summarize('?', 'text')", reply).error
