"""Who is calling. PLACEHOLDER: stored keys, sessions."""

import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from planloom import Engine
from planloom.interfaces.http.errors import Refusal


@dataclass(frozen=True)
class Caller:
    """`engine` is the owner's view. `name` is recorded as the person who decided."""

    engine: Engine
    owner: str
    name: str
    saved_plans_only: bool


def _any_key(request: Request) -> Caller:
    state = request.app.state
    if not secrets.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {state.key}".encode()):
        raise Refusal(401, "Unauthorized", "Send a key as `Authorization: Bearer KEY`.")
    return Caller(state.engine, "", "the server's key", False)


AnyKey = Annotated[Caller, Depends(_any_key)]
FullKey = Annotated[Caller, Depends(_any_key)]
