"""Turns a provider's failures into ours: one message with its fix, sorted by whether waiting or another row helps.

A provider's words are quoted, but never a key or the password in a URL.
"""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from planloom.errors import ModelError, SettingsError, redact
from planloom.models.attachments import Attachment
from planloom.models.protocol import (
    TOO_LONG,
    CannotSee,
    OverTokenLimit,
    RateLimited,
    Reply,
    RequestRejected,
    TransientFailure,
    Unreachable,
)
from planloom.text import shorten
from planloom.values.media import MEDIA_TYPES, PDF

# Stable codes come first in each; the phrases are for the errors and the servers that have none.
_SPEND_CAP = re.compile(r"spend[_ ](limit|cap)|insufficient_quota|billing_(error|hard)|credit balance|usage limits")
_ACCOUNT = re.compile(r"organization_on_hold|cmek_|inference_geo_required|claude_code_")
_UNKNOWN_MODEL = re.compile(r"model_not_found|invalid model|model identifier is invalid")
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|context (length|window|size|limit)|maximum model length"
    r"|(prompt|input) is too long|request too large|input token count.{0,40} exceeds"
)
_TOKEN_RATE = re.compile(r"tokens per (min|day)|\btpm\b")
_LIMIT_AND_REQUESTED = re.compile(r"limit:? (\d+), requested:? (\d+)")
# Gemini sends this as a 400.
_BAD_KEY = re.compile(r"api_key_invalid|api key (not valid|expired)|pass a valid api key")
# Bedrock calls the format an extra input, and Vertex names the feature that its policy denies.
_NO_STRUCTURED_OUTPUT = re.compile(
    r"output_config(\.format|\W*:)|output_format|response_format|json_schema|structured.output|allowedpartnermodelf"
)
_THIS_SCHEMA = re.compile(r"format\.schema|invalid.(json.)?schema|schema is too complex|grammar is too large")
# No row is the cause of these.
_SET_UP = {
    re.compile(r"anthropic-workspace-id|workspace\W+wrkspc_"): (
        "Set ANTHROPIC_WORKSPACE_ID to the id (wrkspc_...) of a workspace that the key may use."
    ),
    re.compile(r"output_config\.effort|effort parameter"): "Give AnthropicModel another effort, or none.",
    re.compile(r"max_tokens: \d+ > \d+"): "Give AnthropicModel a lower max_tokens.",
}
_FILTERED = re.compile(r"content_filter|content_policy_violation|invalid_prompt")
_BAD_FILE = re.compile(r"image|pdf|document|file")
# About a kind of content, and not about one file, as "unsupported image" or "could not process image" is.
_CANNOT_SEE = re.compile(
    r"(not|n't) (support|accept)\w* ([\w'`-]+ ){0,2}\W?(image|vision|multi-?modal|pdf|document|file)"
    r"|(images|pdfs|files|documents|vision|image_url|(image|pdf|file|document) (input|content|part)s?)\W* "
    r"((is|are) )?(not |only |un)(supported|enabled|allowed)|not a (multi-?modal|vision) model|at most 0 image"
    r"|(required for|that support) image input|(unknown|unsupported|invalid) (content|part)\S* ?(part )?type"
    r"|unknown variant `(image_url|file)|content\W* must be a string"
)
_QUOTED_CHARACTERS = 400


class SchemaRefused(RequestRejected):
    """The server won't enforce this request's schema, or any."""

    def __init__(self, message: str, *, is_about_this_schema: bool = False) -> None:
        super().__init__(message, may_be_general=True)
        self.is_about_this_schema = is_about_this_schema


@dataclass(frozen=True)
class Provider:
    """Where one model is served, and what its user can do when it fails."""

    model_id: str
    url: str
    key_name: str
    key: str | None = field(repr=False)
    if_unknown: str
    if_unreachable: str

    def http_failure(
        self, status: int, headers: Mapping[str, str], body: object, attachments: Sequence[Attachment] = ()
    ) -> Reply:
        """Raise the error that an HTTP failure stands for. An over-long prompt is a Reply instead."""
        text = str(body).lower()
        said = f'Model "{self.model_id}" answered {status}: {self._quote(_message_of(body))}'
        if status == 401 or (
            status == 400 and _BAD_KEY.search(text)
        ):  # Not quoted: some providers echo a part of the key.
            problem = "was refused" if self.key else "is missing"
            raise ModelError(f'The key for model "{self.model_id}" {problem}. Set {self.key_name} to a valid key.')
        if status == 402 or (status in (400, 403, 429) and _SPEND_CAP.search(text)):
            raise ModelError(f"{said} The account has reached its spend limit: raise it or add credit, then try again.")
        if attachments and _CANNOT_SEE.search(text):
            is_about_pdf = "image" not in text and any(each.media_type == PDF for each in attachments)
            raise CannotSee(f"{said} {CannotSee.FIX}", {PDF} if is_about_pdf else MEDIA_TYPES)
        if status == 429 or (status == 413 and _TOKEN_RATE.search(text)):
            raise self._rate_limit(said, text, headers)
        if status == 413 or (status < 501 and _TOO_LONG.search(text)):
            return Reply("", TOO_LONG)
        if status < 500 and (fix := next((fix for cause, fix in _SET_UP.items() if cause.search(text)), None)):
            raise ModelError(f"{said} {fix}")
        if status in (400, 403, 422) and (_THIS_SCHEMA.search(text) or _NO_STRUCTURED_OUTPUT.search(text)):
            raise SchemaRefused(said, is_about_this_schema=bool(_THIS_SCHEMA.search(text)))
        if status == 404 or _UNKNOWN_MODEL.search(text):
            raise ModelError(f"{said} {public_url(self.url)} does not have this model. {self.if_unknown}")
        if status == 403 or (status == 400 and _ACCOUNT.search(text)):
            raise ModelError(f"{said} Check that the account behind {self.key_name} may use this model.")
        if status in (400, 422):
            if filtered := _FILTERED.search(text):
                raise RequestRejected(f"{said} The provider refused the input ({filtered[0]}).")
            raise RequestRejected(said, may_be_general=not (attachments and _BAD_FILE.search(text)))
        if headers.get("x-should-retry") != "false" and (status in (408, 409) or status >= 500):
            raise TransientFailure(said, _retry_after(headers))
        if status >= 500:
            raise RequestRejected(said)
        raise ModelError(f"{said} Check the account, and that {public_url(self.url)} is the API's address.")

    def _rate_limit(self, said: str, text: str, headers: Mapping[str, str]) -> ModelError:
        """Never about the window, though it may say "Request too large"."""
        wait, figures = _retry_after(headers), _LIMIT_AND_REQUESTED.search(text)
        if figures and int(figures[2]) > int(figures[1]):
            fix = "That is the account's rate limit for tokens: raise it with the provider, or send a shorter input."
            return OverTokenLimit(f"{said} {fix}", wait)
        if headers.get("x-should-retry") == "false":
            return ModelError(f"{said} Check the account's rate limits.")
        return RateLimited(said, wait)

    def broken_connection(self, error: BaseException) -> ModelError:
        """The error that a failure of the HTTP client stands for."""
        import httpx2

        if isinstance(error, httpx2.LocalProtocolError):  # Not quoted: it shows the offending header.
            return ModelError(f'No request could be made to model "{self.model_id}". Check {self.key_name}.')
        cause = self._quote(str(error) or type(error).__name__)
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return Unreachable(
                f'Model "{self.model_id}" could not be reached at {public_url(self.url)}: {cause} {self.if_unreachable}'
            )
        return TransientFailure(f'The connection to model "{self.model_id}" broke: {cause}')

    def wrong_protocol(self) -> ModelError:
        return ModelError(
            f'The reply of model "{self.model_id}" is not in its API\'s format. '
            f"Check that {public_url(self.url)} is the API's address, and not a web page or a proxy's."
        )

    def check(self) -> None:
        """Refuse an address or a key that could not be sent."""
        if not re.match(r"https?://[^/]", self.url):
            raise SettingsError(
                f'The address of model "{self.model_id}" must start with http:// or https://. {self.if_unreachable}'
            )
        if self.key and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", self.key):
            raise ModelError(f"{self.key_name} has a line break or another character that no key has. Set it again.")

    def _quote(self, text: str) -> str:
        if self.key and len(self.key) >= 8:  # A shorter one is a placeholder, and may be an ordinary word.
            text = text.replace(self.key, "***")
        return shorten(" ".join(redact(text).split()), _QUOTED_CHARACTERS).rstrip(".") + "."


def public_url(url: str) -> str:
    """`url` without the parts that can hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def _message_of(body: object) -> str:
    if isinstance(body, list) and body:  # Gemini's.
        body = body[0]
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return str(body or "no reason given")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif value.endswith("GMT"):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except ValueError:
        return None
    return seconds if 0 < seconds < math.inf else None
