import json
import random
import re

import pytest

from planloom import Reply

ROW = re.compile(r'<(input[-\w]*) id="(\d+)">\n(.*?)\n</\1>', re.DOTALL)
PARITY = ["even", "odd"]
NUMBER = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 999}}, "required": ["n"]}


def rows_of(request):
    """A pack's texts by id. A row that is asked about by itself has none."""
    return {int(id): text for _, id, text in ROW.findall(request.prompt)}


def number_in(text):
    return int(re.search(r"row (\d+)", text)[1])


def answer_to(request, text):
    return {"label": PARITY[number_in(text) % 2]} if request.purpose == "classify" else {"n": number_in(text)}


def model(spoil=lambda answers: answers):
    """Always right, but for what `spoil` does to the list of a pack's answers."""

    def reply(request):
        if rows := rows_of(request):
            answers = spoil([{"id": id, **answer_to(request, text)} for id, text in rows.items()])
            return answers if isinstance(answers, str | Reply) else json.dumps({"answers": answers})
        return json.dumps(answer_to(request, request.prompt))

    return reply


def classify(count, size, start=0):
    rows = f"[f'row {{n}}' for n in range({start}, {count})]"
    return f"primitives_classify('Parity?', {rows}, {PARITY}, rows_per_request={size})"


def extract(count, size):
    rows = f"[f'row {{n}}' for n in range({count})]"
    return f"primitives_extract({NUMBER}, 'Its number', inputs={rows}, rows_per_request={size})"


def sizes(trial):
    return sorted((len(rows_of(request)) for request in trial.requests), reverse=True)


def asked_alone(trial):
    return sorted(number_in(request.prompt) for request in trial.requests if not rows_of(request))


def test_rows_share_requests_that_have_one_prefix_and_one_schema(evaluate):
    trial = evaluate(classify(45, 20), model())
    assert trial.value == [PARITY[n % 2] for n in range(45)]
    assert sizes(trial) == [20, 20, 5]
    assert len({(request.system, json.dumps(request.schema)) for request in trial.requests}) == 1
    assert "holds one input" not in trial.requests[0].system
    assert trial.run.usage.model_calls == 3


@pytest.mark.parametrize(
    ("spoil", "again"),
    [
        pytest.param(lambda answers: answers[::-1], [], id="out of order"),
        pytest.param(lambda answers: json.dumps(answers), [], id="a bare list"),
        pytest.param(lambda answers: [{**each, "id": str(each["id"])} for each in answers], [], id="ids as text"),
        pytest.param(lambda answers: [*answers, {"id": 7, "n": 7}, 7], [], id="invented"),
        pytest.param(lambda answers: answers[:1] + answers[2:], [1], id="missing"),
        pytest.param(lambda answers: [*answers, {**answers[2], "n": 9}], [2], id="doubled"),
        pytest.param(lambda answers: [{**answers[0], "n": 1000}, *answers[1:]], [0], id="invalid"),
        pytest.param(lambda answers: [{**answers[0], "n": None}, *answers[1:]], [0], id="absent"),
        pytest.param(lambda answers: [{"id": n, "n": n} for n in (1, 2, 3)], [0, 1, 2, 3], id="renumbered"),
        pytest.param(lambda answers: '{"answers": [', [0, 1, 2, 3], id="broken"),
        pytest.param(lambda answers: Reply("", "refusal"), [0, 1, 2, 3], id="refused"),
    ],
)
def test_only_a_row_without_one_good_answer_is_asked_again_by_itself(evaluate, spoil, again):
    trial = evaluate(extract(4, 4), model(spoil))
    assert trial.value == [{"n": n} for n in range(4)]
    assert asked_alone(trial) == again
    assert len(trial.requests) == 1 + len(again)


def test_no_damage_to_replies_moves_an_answer(evaluate):
    def spoil(answers):
        chance = random.Random(answers[0]["id"])
        kept = [each for each in answers if chance.random() < 0.9]
        kept += [{**chance.choice(kept), "n": 0}, {"id": chance.randrange(100), "n": 0}, {"n": 0}]
        return chance.sample(kept, len(kept))

    assert evaluate(extract(300, 15), model(spoil)).value == [{"n": n} for n in range(300)]


def test_a_packed_answer_is_cached_by_row_whatever_the_size_of_the_pack(evaluate):
    evaluate(classify(10, 5), model(), id="m")
    trial = evaluate(classify(14, 8, start=4), model(), id="m")
    assert trial.value == [PARITY[n % 2] for n in range(4, 14)]
    assert (sizes(trial), trial.run.usage.cache_hits) == ([4], 6)


def test_a_call_that_does_not_pack_is_never_given_a_packed_answer(evaluate):
    swayed = model(lambda answers: [{**each, "label": "odd"} for each in answers])
    assert evaluate(f"[{classify(4, 4)}, {classify(4, 1)}]", swayed).value == [["odd"] * 4, PARITY * 2]


def test_a_packed_call_reuses_the_answers_of_single_rows(evaluate):
    assert sizes(evaluate(f"[{classify(2, 1)}, {classify(6, 9)}]", model())) == [4, 0, 0]
