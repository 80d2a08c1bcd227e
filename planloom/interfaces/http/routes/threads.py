"""Threads, and the answers in them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from planloom.errors import NotFoundError
from planloom.interfaces.http.auth import FullKey, KeyHolder
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import Id, Limit, Offset, reader_of
from planloom.interfaces.http.routes.runs import Effects
from planloom.interfaces.http.shapes import PAGE, Answer, Cut, Page, RunSummary, Shape

router = APIRouter(tags=["threads"])

_MOST_RUNS, _FIRST_ACTIONS = 200, 10


class ThreadSummary(Shape):
    """`title` is the start of the first question."""

    id: str
    title: str
    created: datetime
    updated: datetime
    status: str | None = Field(description="That of a run that waits or is running, or else of the latest question.")


class ThreadRun(RunSummary):
    turn: str | None = Field(description="The id of the question that it was run for, or else came after.")
    effects: Effects


class OpenQuestion(Shape):
    """`id` is that of its answer."""

    id: str
    question: str
    cut: Cut


class Thread(ThreadSummary):
    answers: list[Answer] = Field(description="Oldest first.")
    answering: list[OpenQuestion] = Field(description="The questions that are still being worked on.")
    runs: list[ThreadRun] = Field(description="Those of these turns, oldest first: up to the latest 200.")
    run_count: int = Field(description="How many runs these turns have.")
    offset: int
    total: int = Field(description="How many questions the whole thread has.")
    shared_by: str | None = Field(description="Its owner, if that is someone else. It shows that owner's rows.")


class ThreadPage(Page[ThreadSummary]):
    """Some of the threads, which are `total` in all."""


@router.get("/threads")
def list_threads(caller: FullKey, offset: Offset = 0, limit: Limit = 50) -> ThreadPage:
    """The most recently used first."""
    threads, total = caller.internals.threads.latest(limit, offset), caller.internals.threads.count()
    items = [ThreadSummary(**vars(thread), status=caller.internals.threads.status(thread.id)) for thread in threads]
    return ThreadPage(items=items, offset=offset, total=total)


@router.get("/threads/{id}")
def get_thread(caller: FullKey, id: Id, offset: Offset = 0, limit: Annotated[int, Query(ge=0, le=50)] = 50) -> Thread:
    """A thread with its latest answers. `offset` counts back from the latest. It may be a shared one."""
    own, caller = caller.owner, reader_of(caller, id)
    owner = caller.internals.caller.owner
    part, total = caller.internals.threads.page(id, limit, offset), caller.internals.threads.count_answers(id)
    answering = []
    for record in part.answering:
        cut = Cuts()
        answering.append(OpenQuestion(id=record.id, question=cut("question", record.question, PAGE), cut=cut.names))
    answers = [Answer.of(answer) for answer in part.answers]
    # The runs that came before any question go with the first one.
    turns = {*(each.id for each in answers), *(each.id for each in answering), *([None] * (offset + limit >= total))}
    made = [
        (turn, run) for turn, runs in caller.internals.threads.runs_by_turn(id).items() if turn in turns for run in runs
    ]
    return Thread(
        **vars(part.thread),
        status=caller.internals.threads.status(id),
        answers=answers,
        answering=answering,
        runs=list(_runs(caller, made[-_MOST_RUNS:])),
        run_count=len(made),
        offset=offset,
        total=total,
        shared_by=None if owner == own else owner,
    )


def _runs(caller: KeyHolder, made: list[tuple[str | None, str]]) -> Iterator[ThreadRun]:
    for turn, run_id in made:
        with suppress(NotFoundError):  # It has been deleted since.
            summary = RunSummary.of(caller.internals.runs.summary(run_id))
            yield ThreadRun(**dict(summary), turn=turn, effects=Effects.of(caller, run_id, 0, _FIRST_ACTIONS))


@router.delete("/threads/{id}", status_code=204)
def delete_thread(caller: FullKey, id: Id) -> None:
    """Deletes a thread with its answers, runs and artifacts. What was kept for the workspace stays."""
    caller.engine.threads.delete(id)


@router.get("/answers/{id}")
def get_answer(caller: FullKey, id: Id) -> Answer:
    """One answer. While its question is being worked on, this is a 409."""
    return Answer.of(reader_of(caller, id).internals.threads.ended_answer(id))
