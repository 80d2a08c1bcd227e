"""Who is calling: the server's own key, a stored key, a session that stands for one, or a person from the proxy.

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
from planloom.engine.internal import Internals, Key, key_digest, role_for_groups
from planloom.errors import UsageError
from planloom.interfaces.http import cookies
from planloom.interfaces.http.errors import Refusal
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.http.single_sign_on import Person, person_of
from planloom.interfaces.http.wrong_keys import Throttle, WrongKey

SESSION_LIFETIME = timedelta(days=7)
_SERVER_KEY_ID = "server"
_WRONG = "This key is wrong, or has been revoked. `planloom keys create` makes a new one."


@dataclass(frozen=True)
class KeyHolder:
    """`engine` is the owner's view. `name` is recorded as the person who decided. A session has its key's `key_id`."""

    engine: Engine
    owner: str
    name: str
    saved_plans_only: bool
    key_id: str
    single_sign_on: bool = False

    @property
    def is_operator(self) -> bool:
        return self.key_id == _SERVER_KEY_ID

    @cached_property
    def internals(self) -> Internals:
        return Internals(self.engine)


class Authenticator:
    """The keys and sessions of one server. `key` is its own, which acts as `engine` does."""

    def __init__(self, engine: Engine, key: str, limits: Limits) -> None:
        self._key, self._hosts, self._proxy = key, limits.hosts, limits.proxy
        self._internals, self._roles = Internals(engine), engine.settings.roles
        self._keys, owner = self._internals.keys, self._internals.caller.owner
        if self._proxy and owner:
            raise UsageError("Single sign-on serves many owners. Leave out --owner, or unset PLANLOOM_PROXY_SECRET.")
        self._own = KeyHolder(engine, owner, "the server's key", False, _SERVER_KEY_ID)
        self.throttle = Throttle()

    async def identify(self, request: Request) -> KeyHolder:
        """Raises a `Refusal` for anyone unknown. A key that is sent decides; then the proxy does; then the cookie."""
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            # The server's own key needs no look at the database, and so no thread.
            return self._own if self._is_own(key.strip()) else await run_in_threadpool(self._holder_of, key.strip())
        if person := person_of(request, self._proxy):
            # The proxy knows them by a cookie of its own, which a browser also attaches whichever page asks.
            cookies.check(request, self._hosts)
            return await run_in_threadpool(self._admit, person)
        return await run_in_threadpool(self._behind_cookie, request)

    async def is_still_valid(self, request: Request) -> bool:
        """For a request that was identified earlier. The groups in its headers are old, so they are not read again."""
        caller: KeyHolder = request.state.caller
        if caller.single_sign_on:
            key = await run_in_threadpool(self._keys.of_person, caller.owner)
            return key is not None and key.is_valid
        try:
            await self.identify(request)
        except Refusal:
            return False
        return True

    def _admit(self, person: Person) -> KeyHolder:
        role = role_for_groups(person.groups, self._roles)
        if self._roles and role is None:
            self._keys.expire_person(person.user)
            message = f'You are signed in as "{person.user}", but none of your groups has a role here. Ask to join one.'
            raise Refusal(403, "Forbidden", message)
        if (key := self._keys.admit_person(person.user, role)).revoked:
            raise Refusal(403, "Forbidden", f'The access of "{person.user}" has been revoked. Ask the operator.')
        return self._holder(key)

    def _behind_cookie(self, request: Request) -> KeyHolder:
        if not (token := cookies.token(request)):
            raise _unauthorized("This needs a key. Send it as `Authorization: Bearer KEY`, or sign in.")
        cookies.check(request, self._hosts)
        if digest := self._keys.behind_session(token):
            if secrets.compare_digest(digest, self._own_digest(token)):
                return self._own
            if key := self._stored(digest):
                return self._holder(key)
        raise _unauthorized("This session has ended. Sign in again.")

    def sign_in(self, request: Request, key: str) -> tuple[KeyHolder, str]:
        """The key's holder, and the token of a new session, which takes the place of the browser's last."""
        cookies.check(request, self._hosts)
        if person := person_of(request, self._proxy):
            message = f'You are signed in as "{person.user}", so a key can\'t be used here. Reload the page.'
            raise Refusal(403, "Forbidden", message)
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

    def _holder_of(self, secret: str) -> KeyHolder:
        if self._is_own(secret):
            return self._own
        if key := self._stored(digest := key_digest(secret)):
            return self._holder(key)
        if not (known := self._keys.find(None, digest=digest)):
            raise WrongKey(_WRONG)
        has_expired = not (known[0].is_valid or known[0].revoked)
        raise _unauthorized("This key has expired. `planloom keys create` makes a new one." if has_expired else _WRONG)

    def _stored(self, digest: str) -> Key | None:
        key = self._keys.valid(digest)
        # A server of one owner's view serves nobody else.
        return key if key and self._internals.may_act_for(key.owner) else None

    def _holder(self, key: Key) -> KeyHolder:
        engine = self._internals.with_key(key)
        return KeyHolder(engine, key.owner, key.name, key.saved_plans_only, key.id, key.single_sign_on)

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
