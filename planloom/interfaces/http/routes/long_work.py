"""The routes that start long work, each as a job, and those that end a run or a question."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from planloom.engine.internal import JobService, QueueClosed, QueueFull, commands
from planloom.interfaces.http import bodies, jobs, request_slots, shapes
from planloom.interfaces.http.auth import AnyKey, FullKey, KeyHolder
from planloom.interfaces.http.errors import declared
from planloom.interfaces.http.jobs import Job
from planloom.interfaces.http.json_values import whole
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.http.routes.parameters import Id
from planloom.interfaces.http.shapes import Body

router = APIRouter(tags=["work"])

_AS_A_JOB: dict[str, Any] = {
    "status_code": 202,
    "response_model": Job,
    "response_description": "The job, which has been stored and will be done.",
    "responses": {200: {"model": Job, "description": "With `wait`, the job once it has ended."}, **declared(429)},
}


@dataclass(frozen=True)
class _JobRequest:
    """One request for a job, with its `Idempotency-Key`."""

    service: JobService
    limits: Limits
    wait: bool
    key: str | None

    def key_of(self, caller: KeyHolder) -> str | None:
        """A limited key has its own, so that it can't reach its owner's runs by guessing theirs."""
        return f"{caller.key_id} {self.key}" if self.key and caller.saved_plans_only else self.key

    async def accept(
        self, caller: KeyHolder, kind: str, command: Callable[[], commands.AnyCommand], *asked: Body | str
    ) -> Response:
        key = self.key_of(caller)
        arguments = key and [_as_asked(each) if isinstance(each, Body) else each for each in asked]
        with jobs.admission(self.limits):
            row = await run_in_threadpool(
                self.service.accept, caller.internals.caller, caller.key_id, key, [kind, arguments], command
            )
        if row.finished:
            job = await run_in_threadpool(jobs.shown, caller, row)
        else:
            job = await jobs.end_of(self.service, caller, row.id) if self.wait else Job.holding(row, None)
        status = 200 if self.wait and job.has_ended else 202
        return Response(job.model_dump_json(), status, {"location": f"/v1/jobs/{row.id}"}, "application/json")


def _as_asked(body: Body) -> dict[str, Any]:
    """What an `Idempotency-Key` stands for. `further` is left out when unused, so that 0.1.0's keys still match."""
    return {name: value for name, value in vars(body).items() if name != "further" or value}


async def _job_request(
    request: Request,
    wait: Annotated[bool, Query(description="Answer only when the job has ended.")] = False,
    idempotency_key: Annotated[
        str | None,
        Header(
            max_length=255, pattern=r"^[ -~]+$", description="Sent again, it gives the same job and starts no other."
        ),
    ] = None,
) -> _JobRequest:
    return _JobRequest(request.app.state.jobs, request.app.state.limits, wait, idempotency_key)


JobRequest = Annotated[_JobRequest, Depends(_job_request)]


@router.post("/ask", summary="Ask a question", **_AS_A_JOB)
async def ask(caller: FullKey, job: JobRequest, body: bodies.AskBody) -> Response:
    """Plans, runs and answers. No `thread` starts a new one. The result is an Answer."""
    return await job.accept(caller, "ask", partial(body.command, caller, job.key_of(caller)), body)


@router.post("/answers/{id}/continue", summary="Continue a question", **_AS_A_JOB)
async def continue_answer(
    caller: FullKey, job: JobRequest, id: Id, body: bodies.ContinueBody | None = None
) -> Response:
    """After a review, or a decision on its run's actions. The result is an Answer."""
    body = body or bodies.ContinueBody()
    return await job.accept(caller, "continue", partial(body.command, id), id, body)


@router.post("/answers/{id}/amend", summary="Amend an answer", **_AS_A_JOB)
async def amend_answer(caller: FullKey, job: JobRequest, id: Id, body: bodies.AmendBody) -> Response:
    """Withdraws what it waited for, and repeats no action. The result is a new Answer in its thread."""
    return await job.accept(caller, "amend", lambda: body.command(caller.internals.threads.answer(id).id), id, body)


@router.post("/answers/{id}/plan", summary="Make one plan of an answer's work", **_AS_A_JOB)
async def plan_from_answer(caller: FullKey, job: JobRequest, id: Id) -> Response:
    """The result is a Plan that does the whole job from the sources, and so can be saved."""
    return await job.accept(caller, "plan_from", partial(commands.PlanFrom, answer_id=id), id)


class Estimate(shapes.Usage):
    """What a plan would spend. A `lower_bound` has `reasons` why it may spend more."""

    lower_bound: bool
    reasons: list[str]


class Estimated(shapes.Shape):
    estimate: Estimate | None = Field(description="Null for a plan that names no primitive, which is not rehearsed.")


@router.post("/answers/{id}/estimate", summary="Estimate the cost of the plan under review", responses=declared(429))
async def estimate_review(caller: FullKey, request: Request, id: Id) -> Estimated:
    """A rehearsal, which calls the plan's queries and tools, but no model and no action."""
    with jobs.admission(request.app.state.limits):
        task = request.app.state.jobs.queue.submit(partial(caller.internals.estimate_review, id), caller.owner)
    request_slots.release()
    try:
        estimate = await asyncio.wrap_future(task)
    finally:
        task.cancel()
    return Estimated(estimate=estimate and Estimate(**whole(estimate.to_dict())))


@router.post("/answers/{id}/cancel", summary="Cancel a question")
def cancel_answer(caller: FullKey, id: Id) -> shapes.Answer:
    """Ends a question that is being answered or is waiting. One that has ended stays as it is."""
    caller.engine.cancel(caller.internals.threads.answer(id).id)
    return shapes.Answer.of(caller.internals.threads.answer(id))


@router.post("/plan", summary="Write a plan", **_AS_A_JOB)
async def write_plan(caller: FullKey, job: JobRequest, body: bodies.PlanBody) -> Response:
    """The result is a Plan, which has not been run. A question asked back is the error `ClarificationNeeded`."""
    return await job.accept(caller, "plan", body.command, body)


@router.post("/revise", summary="Revise a plan", **_AS_A_JOB)
async def revise_plan(caller: FullKey, job: JobRequest, body: bodies.ReviseBody) -> Response:
    """The result is a Plan with the smallest change that fits the feedback."""
    return await job.accept(caller, "revise", body.command, body)


@router.post("/runs", summary="Run a plan", **_AS_A_JOB)
async def start_run(caller: AnyKey, job: JobRequest, body: bodies.RunBody) -> Response:
    """The result is a Run, whose status says whether it succeeded, failed or waits for approval."""
    return await job.accept(caller, "run", partial(body.command, caller, job.key_of(caller)), body)


@router.post("/runs/{id}/approve", summary="Approve a run's pending actions", **_AS_A_JOB)
async def approve_run(caller: FullKey, job: JobRequest, id: Id, body: bodies.ApproveBody) -> Response:
    """Makes them and resumes the run. If `calls` is not what is pending, the answer is 409 and nothing runs."""
    return await job.accept(caller, "approve", partial(body.command, caller, id), id, body)


@router.post("/runs/{id}/amend", summary="Amend a run", **_AS_A_JOB)
async def amend_run(caller: FullKey, job: JobRequest, id: Id, body: bodies.AmendBody) -> Response:
    """Withdraws what it waited for, and repeats no action. The result is a new Run, and a question's thread has it."""
    return await job.accept(caller, "amend", lambda: body.command(caller.internals.runs.row(id).id), id, body)


@router.post("/runs/{id}/resume", summary="Resume an interrupted or failed run", **_AS_A_JOB)
async def resume_run(caller: FullKey, job: JobRequest, id: Id) -> Response:
    """No action is made again."""
    return await job.accept(caller, "resume", partial(commands.Resume, by=caller.name, run_id=id), id)


@router.post("/runs/{id}/resolve", summary="Settle the action that left a run in doubt", **_AS_A_JOB)
async def resolve_run(caller: FullKey, job: JobRequest, id: Id, body: bodies.ResolveBody) -> Response:
    """Then the run is resumed."""
    return await job.accept(caller, "resolve", partial(body.command, caller, id), id, body)


@router.post("/runs/{id}/replay", summary="Replay a run from its journal", **_AS_A_JOB)
async def replay_run(caller: FullKey, job: JobRequest, id: Id) -> Response:
    """No tool or model is called. At any difference the job fails with a `ReplayError`."""
    return await job.accept(caller, "replay", partial(commands.Replay, run_id=id), id)


@router.post("/runs/{id}/reject", summary="Reject a run's pending actions")
def reject_run(caller: FullKey, request: Request, id: Id, body: bodies.RejectBody | None = None) -> shapes.Run:
    """Ends the run without making them."""
    calls, reason = (body.calls, body.reason) if body else (None, None)
    rejected = (inbox := caller.internals.inbox).reject(id, calls, reason, caller.name)
    if rejected.requester != caller.owner:
        with suppress(QueueClosed, QueueFull):  # The requester can still continue it.
            request.app.state.jobs.queue.submit(partial(inbox.finish_question, id), rejected.requester)
    return shapes.Run.of(rejected)


@router.post("/runs/{id}/cancel", summary="Cancel a run")
def cancel_run(caller: FullKey, id: Id) -> shapes.Run:
    """An action that has begun is allowed to finish, so the run may still be `running` for now."""
    caller.engine.cancel(caller.internals.runs.row(id).id)
    return shapes.Run.of(caller.engine.runs.get(id))
