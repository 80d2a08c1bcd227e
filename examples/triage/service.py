"""Ticket triage for many teams, on one Engine.

A run is approved or rejected whole, so each proposal is a run of its own. The service stores nothing about them:
the Engine's workspace is the queue of approvals.
"""

import json
import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from planloom import ConflictError, Engine, NotFoundError, PlanloomError, Run, UsageError

from .helpdesk import Helpdesk, Ticket

PLANS = Path(__file__).with_name("plans")
HTTP_STATUS = {NotFoundError: 404, ConflictError: 409, UsageError: 422}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    tokens = json.loads(os.environ["TRIAGE_TOKENS"])
    folder = Path(os.environ["TRIAGE_FOLDER"])
    folder.mkdir(parents=True, exist_ok=True)
    helpdesk = Helpdesk(folder / "tickets.sqlite")
    tools = [helpdesk.open_tickets, helpdesk.escalate_ticket, helpdesk.close_ticket]
    with Engine(folder, tools=tools, actions="ask") as engine:
        yield {"engine": engine, "helpdesk": helpdesk, "tokens": tokens}


app = FastAPI(title="Ticket triage", lifespan=lifespan)


@app.exception_handler(NotFoundError)
@app.exception_handler(ConflictError)
@app.exception_handler(UsageError)
def refuse(request: Request, error: PlanloomError) -> JSONResponse:
    status = next(status for kind, status in HTTP_STATUS.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status)


def signed_in_team(request: Request, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    """Your own authentication goes here."""
    for team, token in request.state.tokens.items():
        if secrets.compare_digest(token.encode(), bearer.credentials.encode()):
            return team
    raise HTTPException(401, "The token is not that of any team.", {"WWW-Authenticate": "Bearer"})


Team = Annotated[str, Depends(signed_in_team)]


def team_view(request: Request, team: Team) -> Engine:
    return request.state.engine.as_user(team)


View = Annotated[Engine, Depends(team_view)]


@app.get("/tickets")
def list_tickets(request: Request, team: Team) -> list[Ticket]:
    return request.state.helpdesk.tickets(team)


@app.post("/triage")
def triage(view: View, idempotency_key: Annotated[str, Header()]) -> dict[str, Any]:
    run = carry_on(view, view.run(PLANS / "triage.py", key=f"triage:{idempotency_key}"))
    if run.status == "succeeded":
        for row in run.artifacts["triage"].rows():
            if row["proposal"]:
                params = {"proposal": row["proposal"], "ticket": row["ticket"]}
                # Keyed by what it proposes, so that a later triage doesn't ask the same thing again.
                carry_on(view, view.run(PLANS / "act.py", params=params, key=f"{row['proposal']}:{row['ticket']}"))
    return describe(run)


@app.get("/runs")
def list_runs(view: View, status: str | None = None) -> list[dict[str, Any]]:
    return [describe(run) for run in view.runs.list(status=status, limit=None)]


@app.get("/runs/{run_id}")
def get_run(view: View, run_id: str) -> dict[str, Any]:
    return describe(view.runs.get(run_id))


@app.post("/runs/{run_id}/approve")
def approve(view: View, team: Team, run_id: str) -> dict[str, Any]:
    with unless_already("approved", view, run_id):
        # A proposal's one action is fixed by its parameters. Where a run may pause twice, pass the reviewed `calls`.
        view.approve(run_id, by=team)
    return describe(carry_on(view, view.runs.get(run_id)))


@app.post("/runs/{run_id}/reject")
def reject(view: View, team: Team, run_id: str) -> dict[str, Any]:
    with unless_already("rejected", view, run_id):
        view.reject(run_id, by=team)
    return describe(view.runs.get(run_id))


@contextmanager
def unless_already(verdict: str, view: Engine, run_id: str) -> Iterator[None]:
    """Let a repeated decision pass, and refuse only a contrary one."""
    try:
        yield
    except ConflictError:
        if not any(decision.verdict == verdict for decision in view.runs.get(run_id).decisions):
            raise


def carry_on(view: Engine, run: Run) -> Run:
    """Finish a run that the service's death cut short."""
    if run.status == "interrupted":
        return view.resume(run.id)
    if run.status == "in_doubt":
        # This makes the action again, which is right only because the helpdesk's actions can be repeated.
        return view.resolve(run.id, happened=False)
    return run


def describe(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "status": run.status,
        "params": run.params,
        "pending": [{"action": call.name, **call.arguments} for call in run.pending],
        "results": {name: artifact.rows() for name, artifact in run.artifacts.items()},
        "warnings": run.warnings,
        "error": run.error.message if run.error else None,
    }
