"""Signing a browser in and out."""

from datetime import timedelta

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from planloom.interfaces.http import cookies
from planloom.interfaces.http.auth import SESSION_LIFETIME, AnyKey, Authenticator
from planloom.interfaces.http.errors import declared
from planloom.interfaces.http.shapes import Body
from planloom.interfaces.http.wrong_keys import WrongKey

router = APIRouter(tags=["sessions"])


class SignInBody(Body):
    key: str


class Session(BaseModel):
    owner: str
    name: str
    saved_plans_only: bool


@router.post("/session", responses=declared(429))
async def sign_in(body: SignInBody, request: Request, response: Response) -> Session:
    """Exchange a key for a cookie. This is for the server's own pages, and needs their `Origin`."""
    access: Authenticator = request.app.state.access
    try:
        caller, token = await run_in_threadpool(access.sign_in, request, body.key.strip())
    except WrongKey as wrong:
        raise await access.throttle.slowed(wrong) from None
    cookies.set_token(request, response, token, SESSION_LIFETIME)
    return Session(owner=caller.owner, name=caller.name, saved_plans_only=caller.saved_plans_only)


@router.delete("/session", status_code=204)
def sign_out(_: AnyKey, request: Request, response: Response) -> None:
    """End the session whose cookie is sent. Its key stays valid."""
    request.app.state.access.sign_out(request)
    cookies.set_token(request, response, "", timedelta(0))
