"""The person that the company's proxy has signed in, read from its headers once it has proved itself."""

import secrets
from dataclasses import dataclass

from fastapi import Request

from planloom.engine.internal import key_digest
from planloom.interfaces.http.errors import Refusal
from planloom.interfaces.http.limits import SECRET_HEADER, Proxy
from planloom.interfaces.http.wrong_keys import WrongKey

_LONGEST_USER = 255


@dataclass(frozen=True)
class Person:
    user: str
    groups: frozenset[str]


def person_of(request: Request, proxy: Proxy | None) -> Person | None:
    """None unless the request has the secret's header and names a user. Raises a `Refusal` if it can't be believed."""
    if proxy is None or not (sent := request.headers.getlist(SECRET_HEADER)):
        return None
    # Digests are compared, so that not even the secret's length shows in the time taken.
    if not (len(sent) == 1 and secrets.compare_digest(key_digest(sent[0]), key_digest(proxy.secret))):
        raise WrongKey(f"The proxy's secret is wrong. It must send the server's own, once, as {SECRET_HEADER}.")
    # The workspace's own owner has the empty name, so no header can name it.
    if not (user := _text(request, proxy.user_header).strip(" \t")):
        return None
    if not (user.isprintable() and len(user) <= _LONGEST_USER):
        raise _unreadable(proxy.user_header, f"is not printable text of up to {_LONGEST_USER} characters")
    return Person(
        user, frozenset(group.strip(" \t") for group in _text(request, proxy.groups_header).split(",")) - {""}
    )


def _text(request: Request, header: str) -> str:
    first, *more = request.headers.getlist(header) or [""]
    if more:
        # One may be the client's own, which the proxy should have removed.
        raise _unreadable(header, "came more than once")
    try:
        return first.encode("latin-1").decode()
    except UnicodeDecodeError:
        raise _unreadable(header, "is not UTF-8") from None


def _unreadable(header: str, fault: str) -> Refusal:
    return Refusal(403, "Forbidden", f"You can't be signed in, because the proxy's {header} header {fault}.")
