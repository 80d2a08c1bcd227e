"""Hands a message to Apprise, as plain text.

A destination's URL is a secret. Apprise and urllib3 quote it in their logs, so what they log during a delivery is kept
here, and a failure is told in our own words.
"""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any, cast
from urllib.parse import parse_qsl, quote

from planloom.engine.jobs.schedules.messages import Message
from planloom.engine.settings import FILE_NAME, Settings
from planloom.extras import needs_extra
from planloom.text import VARIABLE

_TIMEOUT_SECONDS = 30
_LIBRARIES = ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager", "urllib3.util.retry")
_REASONS = {
    r"\berror=(\d{3})\b": "It answered with the HTTP status {}.",
    r"\(([45]\d\d), b['\"]": "The mail server answered with the code {}.",
    r"(?i)connection refused": "It refused the connection.",
    r"(?i)timed out": "It did not answer in time.",
    r"(?i)certificate.verify": "Its TLS certificate is not trusted.",
    r"STARTTLS extension not supported": "The mail server does not offer STARTTLS.",
    r"(?i)name or service not known|name.?resolution|nodename nor": "Its host's name was not found.",
    r"(?i)connection error": "The connection to it failed.",
}
_TYPES = {"report": "success", "alert": "warning", "approval": "info"}

_logged: ContextVar[list[str] | None] = ContextVar("logged", default=None)


class DeliveryError(Exception):
    """Its message may be shown to anyone."""


class Destination:
    def __init__(self, name: str, settings: Settings) -> None:
        if name not in settings.destinations:
            raise DeliveryError(f'The destination "{name}" is no longer declared in {FILE_NAME}.')
        if not find_spec("apprise"):
            raise DeliveryError(needs_extra("Sending a report", "server"))
        url = _filled(settings.destinations[name].get_secret_value())
        with _translating(invalid := f"Its URL in {FILE_NAME} is not one that Apprise can use."):
            self._service = _service(url)
        if self._service is None:
            raise DeliveryError(invalid)

    @property
    def takes_files(self) -> bool:
        return bool(self._service.attachment_support) and (not self._is("slack") or self._service.mode == "bot")

    def send(self, message: Message) -> None:
        from apprise import AppriseAttachment
        from apprise.attachment.memory import AttachMemory

        service, title, body = self._service, message.subject, message.text
        if self._is("slack"):
            title = ""  # Not every kind of Slack message escapes it, and the text begins with it.
        elif self._is("json"):
            service.payload_extras = {**message.facts, **service.payload_extras}
        with _translating("It did not accept the message.") as logged:
            attach: Any = AttachMemory
            files = AppriseAttachment([attach(each.content, each.name, each.type) for each in message.files])
            kind = _TYPES.get(message.event, "failure")
            # The service itself, because `Apprise.notify` is what expands emoji, escapes and templates.
            if service.notify(body=body, title=title, notify_type=kind, attach=files or None, body_format="text"):
                return
        said = "\n".join(logged)
        reasons = (text.format(*found.groups()) for mark, text in _REASONS.items() if (found := re.search(mark, said)))
        raise DeliveryError(next(reasons, "It did not accept the message."))

    def _is(self, kind: str) -> bool:
        return type(self._service).__name__.lower() == f"notify{kind}"


def destination_problems(name: str, settings: Settings) -> list[str]:
    """Those that show without sending anything."""
    try:
        Destination(name, settings)
    except DeliveryError as error:
        return [str(error)]
    return []


def _filled(written: str) -> str:
    """A variable is a whole URL, or the start of one, or else a part that is quoted here."""

    def value(found: re.Match[str]) -> str:
        if not (text := os.environ.get(found[1], "").strip()):
            raise DeliveryError(f"The environment variable {found[1]} is not set on the server.")
        if found.start() == 0:
            return text
        is_before_host = "@" in written[found.end() :].partition("/")[0].partition("?")[0]
        return quote(text, safe="" if is_before_host else "/:")

    return VARIABLE.sub(value, written.strip())


def _service(url: str) -> Any:
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(app_id="Planloom", app_desc="Planloom", image_url_mask="", image_url_logo="")
    service: Any = Apprise.instantiate(url, asset=asset)
    if service is None and re.match(r"(?i)https?://", url):
        # Any other web address is a webhook, whose query is its own and not Apprise's options.
        address, _, query = url.partition("?")
        service = cast(Any, Apprise.instantiate(f"json{address[4:]}", asset=asset))
        if service is not None:
            service.params = dict(parse_qsl(query, keep_blank_values=True))
            service.redirects = False  # A redirected POST becomes a GET, which would pass for a delivery.
    if service is not None:
        # Apprise waits 4 seconds, after which a message that did arrive would be sent again.
        if not re.search(r"[?&][cr]to=", url):
            service.socket_connect_timeout = service.socket_read_timeout = _TIMEOUT_SECONDS
        # It gives a failure's cause only as a debug message.
        service.logger = logging.Logger("apprise", logging.DEBUG)
        service.logger.addFilter(_keep)
    return service


def _keep(record: logging.LogRecord) -> bool:
    if (logged := _logged.get()) is None:
        return True
    text = record.getMessage()
    if record.levelno > logging.DEBUG or text.startswith("Socket Exception"):
        logged.append(text)
    return False


@contextmanager
def _translating(failure: str) -> Iterator[list[str]]:
    """Gives what the libraries log on this thread, which nobody else then gets."""
    for name in _LIBRARIES:
        logging.getLogger(name).addFilter(_keep)
    logged: list[str] = []
    outer = _logged.set(logged)
    try:
        yield logged
    except Exception as error:
        raise DeliveryError(f"{failure} ({type(error).__name__})") from None
    finally:
        _logged.reset(outer)
