"""What a question reads of its runs, and how it is tied to a run that has yet to begin."""

import pytest

from planloom import FunctionModel, ModelError, action
from planloom.engine.execution import runner
from planloom.storage.runs import RunRepository

SEND = "<plan>\nsend()\nprint(25)\n</plan>"


@pytest.fixture
def sent():
    return []


@pytest.fixture
def asker(make_engine, sent):
    @action
    def send() -> None:
        sent.append(1)

    model = FunctionModel(lambda request: "<answer>It is 25.</answer>" if sent else SEND)
    return make_engine(tools=[send], model=model, router=False, actions="allow")


def test_a_question_reads_its_journal_once(asker, monkeypatch):
    def entries(repository, run_id, **equal):
        reads.append(run_id)
        return real(repository, run_id, **equal)

    real, reads = RunRepository.entries, []
    monkeypatch.setattr(RunRepository, "entries", entries)
    answer = asker.ask("How many?")
    assert ([call.name for call in answer.runs[0].calls], reads) == (["send"], [answer.runs[0].id])


def test_a_question_that_stopped_just_before_its_run_began_runs_that_plan_once(asker, sent, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "_begin", interrupt)
        asker.ask("How many?")
    answer = asker.continue_answer(asker.threads.list()[0].answers[0].id)
    assert (answer.status, len(answer.runs), answer.usage.model_calls, sent) == ("answered", 1, 2, [1])


def test_a_question_that_another_process_cancels_just_before_its_run_begins_never_acts(asker, sent, monkeypatch):
    def begin(row, plan, session, *rest):
        session.repos.answers.cancel(row.answer_id)  # Only the workspace says so.
        return real(row, plan, session, *rest)

    real = runner._begin
    monkeypatch.setattr(runner, "_begin", begin)
    answer = asker.ask("How many?")
    assert (answer.status, "cancelled" in answer.text, asker.runs.list(), sent) == ("failed", True, [], [])


def test_a_plan_whose_run_was_deleted_is_not_started_again(make_engine, sent):
    @action
    def send() -> None:
        sent.append(1)

    def reply(request):
        if isinstance(next_reply := replies.pop(0), Exception):
            raise next_reply
        return next_reply

    replies = [SEND, ModelError("It is down."), "<answer>Done.</answer>"]
    engine = make_engine(tools=[send], model=FunctionModel(reply), router=False, actions="allow")
    with pytest.raises(ModelError):
        engine.ask("How many?")
    engine.runs.delete(engine.runs.list()[0].id)
    assert (engine.continue_answer(engine.threads.list()[0].answers[0].id).status, sent) == ("answered", [1])
