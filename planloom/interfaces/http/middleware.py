"""What stands between the network and every route: response headers, the need for a key, and limits on bodies.

Each is plain ASGI middleware, which passes a stream on as it comes. Whatever is not named here as public needs a key,
so a new route is closed until it is opened, and a stranger's body is never read.
"""

from contextlib import suppress
from dataclasses import dataclass

from fastapi import FastAPI, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from planloom.errors import StorageError
from planloom.interfaces.http.auth import Authenticator
from planloom.interfaces.http.errors import Refusal, error_response
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.http.request_slots import RequestSlots
from planloom.interfaces.http.wrong_keys import WrongKey

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; font-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    # Under no-referrer, a browser may send the server's own pages' Origin as "null".
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}
_MEGABYTE = 2**20
_SIGN_IN_BYTES = 16 * 1024


def protect(app: FastAPI, limits: Limits) -> None:
    app.state.access = Authenticator(app.state.engine, app.state.key, limits)
    app.add_middleware(_LimitBodies, limits)
    app.add_middleware(RequestSlots)
    app.add_middleware(_RequireKey, app.state.access)
    # `add_middleware` would put this inside the layer that answers an unexpected error, and leave that answer bare.
    build = app.build_middleware_stack
    app.build_middleware_stack = lambda: _AddHeaders(build())  # type: ignore[method-assign]


def _is_console(scope: Scope) -> bool:
    return scope["method"] in ("GET", "HEAD") and (scope["path"] == "/" or scope["path"].startswith("/console/"))


def _is_sign_in(scope: Scope) -> bool:
    return (scope["method"], scope["path"]) == ("POST", "/v1/session")


def _is_public(scope: Scope) -> bool:
    return _is_console(scope) or _is_sign_in(scope) or scope["path"] == "/v1/health"


@dataclass(frozen=True)
class _AddHeaders:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Browsers enforce every policy that is sent, so a route's own can only tighten this one.
                headers.append("content-security-policy", _POLICY)
                if _is_console(scope):
                    headers.setdefault("cache-control", "no-cache")
                else:
                    headers["cache-control"] = "no-store"
            await send(message)

        await self.app(scope, receive, send_with_headers)


@dataclass(frozen=True)
class _RequireKey:
    app: ASGIApp
    access: Authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _is_public(scope):
            return await self.app(scope, receive, send)
        request = Request(scope)
        try:
            request.state.caller = await self.access.identify(request)
        except Refusal as error:
            refusal = await self.access.throttle.slowed(error) if isinstance(error, WrongKey) else error
            response = error_response(refusal.status, refusal.kind, str(refusal), refusal.headers)
        except StorageError:
            # Its own message names a path on the server, and this caller is still a stranger.
            message = "Keys can't be checked, as the workspace's database can't be read. Run `planloom doctor` there."
            response = error_response(503, "StorageError", message)
        else:
            # PromptQL's stream, the reply to a POST, has no end marker: cut short, it would pass for a whole answer.
            return await self.app(scope, receive, self._while_valid(request, send) if request.method == "GET" else send)
        await response(scope, receive, send)

    def _while_valid(self, request: Request, send: Send) -> Send:
        """A stream of events can outlive its key or session, so it is ended in place of the next event."""
        is_stream = ended = False

        async def send_if_valid(message: Message) -> None:
            nonlocal is_stream, ended
            if ended:
                return
            if message["type"] == "http.response.start":
                is_stream = Headers(scope=message).get("content-type", "").startswith("text/event-stream")
            elif is_stream and message.get("body") and not await self.access.is_still_valid(request):
                ended, message = True, {"type": "http.response.body"}
            await send(message)

        return send_if_valid


@dataclass(frozen=True)
class _LimitBodies:
    """Starlette's own limit answers in plain text, and only once the route has run or has begun to read."""

    app: ASGIApp
    limits: Limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        left, advice = self._allowance(scope)
        started = refused = False

        async def refuse() -> None:
            nonlocal refused
            refused = not started
            if refused:
                await error_response(413, "TooLarge", advice)(scope, receive, send)

        async def receive_within_limit() -> Message:
            nonlocal left
            if left >= 0:
                message = await receive()
                left -= len(message.get("body", b""))
                if left >= 0:
                    return message
                await refuse()
            # The route gives up, as it would if the client had gone, and never takes a part for the whole.
            return {"type": "http.disconnect"}

        async def send_unless_refused(message: Message) -> None:
            nonlocal started
            if not refused:
                started = True
                await send(message)

        declared = Headers(scope=scope).get("content-length", "")
        if declared.isdecimal() and int(declared) > left:
            return await refuse()
        with suppress(ClientDisconnect):
            await self.app(scope, receive_within_limit, send_unless_refused)

    def _allowance(self, scope: Scope) -> tuple[int, str]:
        """The bytes that this request's body may have, and what to say if it has more."""
        if _is_sign_in(scope):
            return _SIGN_IN_BYTES, "This is too large to be a key."
        is_preview = (scope["method"], scope["path"]) == ("POST", "/v1/uploads/preview")
        if is_preview or (scope["method"] == "PUT" and scope["path"].startswith("/v1/artifacts/")):
            most = self.limits.max_upload_mb
            advice = f"An upload may have up to {most:g} MB. Send less, or raise the server's --max-upload-mb."
        else:
            most = self.limits.max_body_mb
            advice = f"A request may have up to {most:g} MB. Upload data as an artifact, or raise --max-body-mb."
        return int(most * _MEGABYTE), advice
