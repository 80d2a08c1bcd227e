"""The session cookie, and the checks that keep other sites from using it.

A browser attaches a cookie whichever page asks, and SameSite counts every port of a host as one site. So a request that
relies on the cookie must name a known host, against DNS rebinding, and must come from the server's own pages.
"""

import ipaddress
import re
from datetime import timedelta

from fastapi import Request, Response

from planloom.interfaces.http.errors import Refusal

_HOST = re.compile(r"(?P<name>[a-z0-9._-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?")


def check(request: Request, hosts: tuple[str, ...]) -> None:
    """Raises a `Refusal` unless the request comes from this server's pages, under a loopback name or one of `hosts`."""
    host = _host(request)
    if not (host and _is_known(host, hosts)):
        raise Refusal(
            403,
            "Forbidden",
            "Browsers can't sign in under this host name. Use localhost, or start the server with `--allow-host NAME`.",
        )
    # An https page may have reached the server in plain text, through a proxy. The reverse is another origin.
    own = {f"https://{host[0]}", f"{request.scope['scheme']}://{host[0]}"}
    origin = request.headers.get("origin")
    from_here = request.method in ("GET", "HEAD") if origin is None else origin.lower() in own
    # "none" is an address that the person typed, or a bookmark.
    if not from_here or request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise Refusal(
            403,
            "Forbidden",
            "A session works only from the server's own pages, and this request's Origin is missing or is another's. "
            "From a program, send `Authorization: Bearer KEY`. Behind a proxy, pass the Host header on unchanged.",
        )


def token(request: Request) -> str | None:
    return request.cookies.get(_cookie_name(request))


def set_token(request: Request, response: Response, value: str, lifetime: timedelta) -> None:
    """A lifetime of zero removes the cookie."""
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").lower().startswith("https://")
    seconds = int(lifetime.total_seconds())
    response.set_cookie(_cookie_name(request), value, seconds, secure=secure, httponly=True, samesite="strict")


def _cookie_name(request: Request) -> str:
    """A host's ports share their cookies, so servers with one name for them would sign each other out."""
    host = _host(request)
    return f"planloom_session_{host['port']}" if host and host["port"] else "planloom_session"


def _host(request: Request) -> re.Match[str] | None:
    return _HOST.fullmatch(request.headers.get("host", "").lower())


def _is_known(host: re.Match[str], hosts: tuple[str, ...]) -> bool:
    name = host["name"].strip("[]")
    if {name, host["name"], host[0]} & {"localhost", *map(str.lower, hosts)}:
        return True
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
