"""Requests to one org. Credentials go to the instance that the URL names, and to no other host or any error."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from planloom import background, cancellation, forks
from planloom.errors import ToolError, UsageError, redact
from planloom.extras import needs_extra

Record = dict[str, Any]

_VERSION = "59.0"
_URL = re.compile(r"salesforce://(?P<instance>(?P<host>[A-Za-z0-9.-]+)(?::\d{1,5})?)/?")
# Salesforce itself gives up on a query after two minutes.
_TIMEOUTS = (10, 150)
# An address may have 16,384 bytes, headers included.
_MAX_ADDRESS = 12_000


class Rejected(ToolError):
    """Salesforce found fault with the query."""


class _Expired(ToolError):
    """The access token is no longer good."""


class SalesforceClient:
    def __init__(self, name: str, url: str) -> None:
        if not (parts := _URL.fullmatch(url)):
            # The URL is not quoted, as what is wrong with it may be a secret.
            raise UsageError(
                f'The URL of source "{name}" must name only the instance, as in salesforce://acme.my.salesforce.com. '
                "Credentials go in the environment."
            )
        self._name = name
        self._instance = parts["instance"]
        self._is_local = parts["host"] in ("127.0.0.1", "localhost")
        self._origin = f"{'http' if self._is_local else 'https'}://{self._instance}"
        self._api: Any = None
        self._lock = forks.lock()
        forks.in_child(self._forget_session)

    def get(self, path: str) -> Any:
        return self._request("GET", path, None)

    def get_each(self, paths: Sequence[str]) -> list[Any]:
        """Up to 25 resources in one request. One that failed comes as its ToolError."""
        requests = [
            {"method": "GET", "url": f"/services/data/v{_VERSION}/{path}", "referenceId": f"r{number}"}
            for number, path in enumerate(paths)
        ]
        replies = self._request("POST", "composite", {"compositeRequest": requests})["compositeResponse"]
        return [
            reply["body"] if reply["httpStatusCode"] == 200 else self._api_error(reply["httpStatusCode"], reply["body"])
            for reply in replies
        ]

    def query(self, soql: str, resource: str = "query") -> Record:
        """The first page. The resource `queryAll` also gives archived records, and deleted ones."""
        path = f"{resource}/?{urlencode({'q': soql})}"
        page: Record = self.get(path) if len(path) <= _MAX_ADDRESS else self.get_each([path])[0]
        if isinstance(page, ToolError):
            raise page
        return page

    def records(self, page: Record) -> Iterator[Record]:
        """Those of this page and of all that follow it."""
        yield from page["records"]
        while not page["done"]:
            if not page.get("nextRecordsUrl"):
                raise ToolError(
                    "Salesforce gave only part of the result, as it doesn't page a GROUP BY. "
                    "Filter it, or leave out `source` to group in SQL."
                )
            page = self.get(f"query/{page['nextRecordsUrl'].rpartition('/')[2]}")
            yield from page["records"]

    def close(self) -> None:
        api, self._api = self._api, None
        if api is not None:
            api.session.close()

    def _forget_session(self) -> None:
        forks.abandon(self._api)
        self._api = None

    def _request(self, method: str, path: str, body: Record | None) -> Any:
        def send() -> Any:
            with suppress(_Expired):
                return self._send(method, path, body)
            return self._send(method, path, body)

        cancellation.check()
        reply = background.start(send, "salesforce")
        cancellation.wait(reply)
        return reply.result()

    def _send(self, method: str, path: str, body: Record | None) -> Any:
        try:
            from requests import RequestException
            from simple_salesforce.exceptions import SalesforceError
        except ImportError:
            raise ToolError(needs_extra(f'Source "{self._name}"', "salesforce")) from None
        try:
            with self._lock:
                api = self._api = self._api or self._connect()
            return api.restful(path, method=method, json=body, timeout=_TIMEOUTS)
        except SalesforceError as error:
            failure = self._api_error(error.status, error.content)
            if isinstance(failure, _Expired):
                self._api = None
            raise failure from None
        except (RequestException, ValueError, KeyError) as error:
            # Only the kind of failure is reported: its text may quote a header.
            raise ToolError(
                f'Source "{self._name}" got no usable reply from {self._instance} ({type(error).__name__}). '
                "Check the network, the credentials, and that the URL is the org's My Domain."
            ) from None

    def _connect(self) -> Any:
        from requests import Session
        from simple_salesforce.api import Salesforce

        session = Session()
        session.max_redirects = 0
        session.trust_env = not self._is_local
        # Given a token, the library never signs in by itself, which it would do at a host of its own choosing.
        api = Salesforce(
            instance=self._instance,
            session_id=self._token(session),
            session=session,
            version=_VERSION,
            parse_float=Decimal,
            object_pairs_hook=None,
        )
        api.base_url = f"{self._origin}/services/data/v{_VERSION}/"
        api.headers.pop("X-PrettyPrint", None)
        return api

    def _token(self, session: Any) -> str:
        for prefix in (f"SALESFORCE_{self._name.upper()}", "SALESFORCE"):
            token, key, secret = (
                os.environ.get(f"{prefix}_{suffix}", "").strip()
                for suffix in ("ACCESS_TOKEN", "CONSUMER_KEY", "CONSUMER_SECRET")
            )
            if token or key or secret:
                break
        if token:
            return token
        if not (key and secret):
            raise ToolError(
                f'Source "{self._name}" has no credentials. Set {prefix}_CONSUMER_KEY and {prefix}_CONSUMER_SECRET, '
                f"or {prefix}_ACCESS_TOKEN."
            )
        form = {"grant_type": "client_credentials", "client_id": key, "client_secret": secret}
        reply = session.post(f"{self._origin}/services/oauth2/token", form, timeout=_TIMEOUTS).json()
        if "access_token" not in reply:
            raise ToolError(
                f'Source "{self._name}" could not sign in: {redact(str(reply.get("error_description")))}. Check '
                f"{prefix}_CONSUMER_KEY and {prefix}_CONSUMER_SECRET, and that the app allows client credentials."
            )
        return str(reply["access_token"])

    def _api_error(self, status: int, content: Any) -> ToolError:
        first = content[0] if isinstance(content, list) and content and isinstance(content[0], dict) else {}
        code, message = first.get("errorCode", f"HTTP {status}"), str(first.get("message", "no reason was given"))
        if (api := self._api) is not None:
            message = message.replace(api.session_id, "***")
        reason = f"{code}: {redact(message).strip().rstrip('.')[-1000:]}"
        source = f'source "{self._name}"'
        if status == 401:
            return _Expired(
                f"The Salesforce session of {source} has expired or is invalid. Set a new access token, or use a "
                "consumer key and secret, with which sessions are renewed."
            )
        if code == "REQUEST_LIMIT_EXCEEDED":
            return ToolError(f"The org of {source} has reached its limit of API requests ({reason}). Try again later.")
        if status == 400:
            return Rejected(f"Salesforce rejected the query in {source}, which takes SOQL and not SQL. {reason}.")
        return ToolError(f"Salesforce failed a request of {source}. {reason}.")
