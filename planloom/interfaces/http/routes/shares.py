"""Sharing saved plans and threads. The routes that read a shared record are those that read one's own."""

from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query
from pydantic import Field

from planloom.engine import internal
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.routes.parameters import NAME, Id, Limit, Offset, page_of
from planloom.interfaces.http.shapes import Body, Page, Shape

router = APIRouter(tags=["sharing"])

_From = Annotated[str | None, Query(**NAME, description="A role or `everyone`. By default all who have it.")]


class ShareBody(Body):
    to: Annotated[str, Field(description="A role, or `everyone`.", **NAME)]


class Share(Shape):
    """`name` is the plan's name or the thread's id."""

    kind: Literal["plan", "thread"]
    name: str
    title: str
    owner: str
    to: str
    created: datetime
    notice: str = Field(description="What this lets others see, in plain words.")

    @classmethod
    def of(cls, share: internal.Share) -> Self:
        return cls(**vars(share), notice=share.notice)


class SharePage(Page[Share]):
    """Some of the shares, which are `total` in all."""

    audiences: list[str] = Field(description="Those that can be shared with. There are none if sharing is off.")


@router.get("/shares")
def list_shares(
    caller: FullKey,
    kind: Literal["plan", "thread"] | None = None,
    name: Annotated[str | None, Query(**NAME)] = None,
    offset: Offset = 0,
    limit: Limit = 200,
) -> SharePage:
    """What the caller shares, and what is shared with them. The newest comes first."""
    found = [each for each in caller.engine.shares() if kind in (None, each.kind) and name in (None, each.name)]
    return SharePage(**page_of(found, Share.of, offset, limit), audiences=caller.internals.audiences())


@router.post("/plans/{name}/shares")
def share_plan(caller: FullKey, name: Id, body: ShareBody) -> Share:
    """Lets them read a saved plan, and run it with their own rights."""
    return Share.of(caller.engine.plans.share(name, body.to))


@router.delete("/plans/{name}/shares", status_code=204)
def unshare_plan(caller: FullKey, name: Id, to: _From = None) -> None:
    """Takes a saved plan back."""
    caller.engine.plans.unshare(name, to)


@router.post("/threads/{id}/shares")
def share_thread(caller: FullKey, id: Id, body: ShareBody) -> Share:
    """Lets them read a thread. It shows them the sharer's rows, whatever their own role hides."""
    return Share.of(caller.engine.threads.share(id, body.to))


@router.delete("/threads/{id}/shares", status_code=204)
def unshare_thread(caller: FullKey, id: Id, to: _From = None) -> None:
    """Takes a thread back."""
    caller.engine.threads.unshare(id, to)
