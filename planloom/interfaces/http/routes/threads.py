"""Threads, and the answers in them."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.json_values import Cuts
from planloom.interfaces.http.routes.parameters import Id, Limit, Offset
from planloom.interfaces.http.shapes import PAGE, Answer, Cut, Page, Shape

router = APIRouter(tags=["threads"])


class ThreadSummary(Shape):
    """`title` is the start of the first question."""

    id: str
    title: str
    created: datetime
    updated: datetime


class OpenQuestion(Shape):
    """`id` is that of its answer."""

    id: str
    question: str
    cut: Cut


class Thread(ThreadSummary):
    answers: list[Answer] = Field(description="Oldest first.")
    answering: list[OpenQuestion] = Field(description="The questions that are still being worked on.")
    offset: int
    total: int = Field(description="How many questions the whole thread has.")


class ThreadPage(Page[ThreadSummary]):
    """Some of the threads, which are `total` in all."""


@router.get("/threads")
def list_threads(caller: FullKey, offset: Offset = 0, limit: Limit = 50) -> ThreadPage:
    """The most recently used first."""
    threads, total = caller.internals.threads.latest(limit, offset), caller.internals.threads.count()
    return ThreadPage(items=[ThreadSummary(**vars(thread)) for thread in threads], offset=offset, total=total)


@router.get("/threads/{id}")
def get_thread(caller: FullKey, id: Id, offset: Offset = 0, limit: Annotated[int, Query(ge=0, le=50)] = 50) -> Thread:
    """A thread with its latest answers. `offset` counts back from the latest."""
    part, total = caller.internals.threads.page(id, limit, offset), caller.internals.threads.count_answers(id)
    answering = []
    for record in part.answering:
        cut = Cuts()
        answering.append(OpenQuestion(id=record.id, question=cut("question", record.question, PAGE), cut=cut.names))
    answers = [Answer.of(answer) for answer in part.answers]
    return Thread(**vars(part.thread), answers=answers, answering=answering, offset=offset, total=total)


@router.delete("/threads/{id}", status_code=204)
def delete_thread(caller: FullKey, id: Id) -> None:
    """Deletes a thread with its answers, runs and artifacts. What was kept for the workspace stays."""
    caller.engine.threads.delete(id)


@router.get("/answers/{id}")
def get_answer(caller: FullKey, id: Id) -> Answer:
    """One answer. While its question is being worked on, this is a 409."""
    return Answer.of(caller.internals.threads.ended_answer(id))
