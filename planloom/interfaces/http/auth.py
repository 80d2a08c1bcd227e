"""Who is calling: the server's own key, a stored key, or a session that stands for one of them.

Nothing is remembered between requests, so a key that any process revokes stops working at once.
"""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from planloom import Engine
from planloom.engine.internal import Internals, key_digest
from planloom.interfaces.http import cookies
from planloom.interfaces.http.errors import Refusal

SESSION_LIFETIME = timedelta(days=7)
_SERVER_KEY_ID = "server"


@dataclass(frozen=True)
class KeyHolder:
    """`engine` is the owner's view. `name` is recorded as the person who decided. A session has its key's `key_id`."""

    engine: Engine
    owner: str
    name: str
    saved_plans_only: bool
    key_id: str

    @cached_property
    def internals(self) -> Internals:
        return Internals(self.engine)


class Authenticator:
    """The keys and sessions of one server. `key` is its own, which acts as `engine` does."""

    def __init__(self, engine: Engine, key: str, hosts: tuple[str, ...]) -> None:
        self._engine, self._key, self._hosts = engine, key, hosts
        self._internals = Internals(engine)
        self._keys, self._owner = self._internals.keys, self._internals.caller.owner
        self._own = KeyHolder(engine, self._owner, "the server's key", False, _SERVER_KEY_ID)

    async def identify(self, request: Request) -> KeyHolder:
        """Raises a `Refusal` for anyone unknown. A key that is sent decides, whatever cookie comes with it."""
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return await run_in_threadpool(self._behind_cookie, request)
        # The server's own key needs no look at the database, and so no thread.
        return self._own if self._is_own(key.strip()) else await run_in_threadpool(self._holder_of, key.strip())

    def _behind_cookie(self, request: Request) -> KeyHolder:
        if not (token := cookies.token(request)):
            raise _unauthorized("This needs a key. Send it as `Authorization: Bearer KEY`, or sign in.")
        cookies.check(request, self._hosts)
        if digest := self._keys.behind_session(token):
            if secrets.compare_digest(digest, self._own_digest(token)):
                return self._own
            if caller := self._stored(digest):
                return caller
        raise _unauthorized("This session has ended. Sign in again.")

    def sign_in(self, request: Request, key: str) -> tuple[KeyHolder, str]:
        """The key's holder, and the token of a new session, which takes the place of the browser's last."""
        cookies.check(request, self._hosts)
        caller, token = self._holder_of(key), secrets.token_urlsafe(32)
        self.sign_out(request)
        digest = self._own_digest(token) if caller is self._own else key_digest(key)
        self._keys.open_session(token, caller.owner, digest, SESSION_LIFETIME)
        return caller, token

    def sign_out(self, request: Request) -> None:
        if token := cookies.token(request):
            self._keys.end_session(token)

    def _is_own(self, key: str) -> bool:
        # Digests are compared, so that not even the key's length shows in the time taken.
        return bool(key) and secrets.compare_digest(key_digest(key), key_digest(self._key))

    def _holder_of(self, key: str) -> KeyHolder:
        if self._is_own(key):
            return self._own
        if caller := self._stored(key_digest(key)):
            return caller
        raise _unauthorized("This key is wrong, or has been revoked. `planloom keys create` makes a new one.")

    def _stored(self, digest: str) -> KeyHolder | None:
        key = self._keys.valid(digest)
        # A server of one owner's view serves nobody else.
        if key is None or not self._internals.may_act_for(key.owner):
            return None
        return KeyHolder(self._internals.with_key(key), key.owner, key.name, key.saved_plans_only, key.id)

    def _own_digest(self, token: str) -> str:
        """A person may have chosen the server's key. Mixed with the token, it can't be guessed from the database."""
        return key_digest(f"{token} {self._key}")


def _unauthorized(message: str) -> Refusal:
    return Refusal(401, "Unauthorized", message, {"WWW-Authenticate": "Bearer"})


# Only for the OpenAPI document: `protection` has identified the caller before any route is chosen.
_BEARER = HTTPBearer(
    scheme_name="key", description="The server's key, or one made by `planloom keys create`.", auto_error=False
)


async def _any_key(request: Request, _: Annotated[object, Depends(_BEARER)]) -> KeyHolder:
    caller: KeyHolder = request.state.caller
    return caller


AnyKey = Annotated[KeyHolder, Depends(_any_key)]


async def _full_key(caller: AnyKey) -> KeyHolder:
    if caller.saved_plans_only:
        raise Refusal(403, "Forbidden", "This key can only run saved plans. Use one without that limit.")
    return caller


FullKey = Annotated[KeyHolder, Depends(_full_key)]
