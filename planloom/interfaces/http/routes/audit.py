"""The operator's export of who asked and who decided."""

from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from planloom.errors import ForbiddenError
from planloom.interfaces.http.auth import FullKey
from planloom.interfaces.http.content.downloads import MEDIA_TYPES, attachment, described

router = APIRouter(tags=["runs"])


@router.get("/audit", response_class=Response, responses=described("text/csv", "application/json"))
def download_audit(caller: FullKey, format: Literal["csv", "json"] = "csv") -> StreamingResponse:
    """Who asked for each run and who decided on it, for all owners. It needs the server's own key."""
    if not caller.is_operator:
        raise ForbiddenError("The audit covers every owner, so it needs the server's own key.")
    return attachment(f"audit.{format}", MEDIA_TYPES[format], caller.engine.audit)
