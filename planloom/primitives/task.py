"""What a primitive asks of a model, the same for every row: a prompt prefix, a schema, and a parser."""

import functools
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from planloom.models import LocalModel, Reply, Request
from planloom.models.protocol import TOO_LONG, estimate_tokens, refusal_note
from planloom.primitives.inputs import attachments_of, sha256
from planloom.values import to_json

if TYPE_CHECKING:
    import jinja2

# Part of every cache key. Increase it when a change to parsing makes cached answers wrong; prompts are in the key.
_VERSION = 1
_TAG = re.compile(r"<[\s/]*input", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class RowFailure:
    """Why a row has no answer."""

    reason: str


# In an estimate, the answer for a row that a model would have to be asked about.
UNASKED = object()
INPUT_TOO_LONG = RowFailure("it is too long for the model's window (shorten it, split it or summarize it first)")


class BadReply(Exception):
    """A reply can't be used, and asking again may fix that. The message is shown to the model."""


@dataclass(frozen=True)
class Task:
    """`parse` gives an answer or a RowFailure, or raises BadReply. `reply_tokens` is a guess, for estimates of cost.

    `embedded` gives the embedded model's answers to several rows, for a task that needs no language model.
    `rows_per_request` above 1 needs a schema. It is no part of the digest.
    """

    purpose: str
    system: str
    schema: dict[str, Any] | None
    parse: Callable[[str], Any]
    reply_tokens: int
    embedded: Callable[[LocalModel, list[str]], Sequence[Any]] | None = None
    rows_per_request: int = 1

    @functools.cached_property
    def digest(self) -> str:
        """Covers every argument, because each of them is in the prefix."""
        return sha256(json.dumps([_VERSION, self.purpose, self.system, self.schema, _empty_prompt()]))

    @functools.cached_property
    def prefix_tokens(self) -> int:
        return estimate_tokens(self.system)

    def key(self, model_id: str, text: str) -> str:
        files = "".join(f" {each.digest} " for each in attachments_of(text))
        return sha256(f"{self.digest}{files}{len(model_id)}:{model_id}{text}")

    def request(self, text: str, fault: str | None = None) -> Request:
        tag, attachments = tag_for(text), attachments_of(text)
        fault = fault and fault.replace("<", "&lt;")
        prompt = render("row", tag=tag, text=text, fault=fault, files=len(attachments))
        return Request(self.purpose, self.system, prompt, self.schema, attachments=attachments)

    def read(self, reply: Reply) -> Any:
        if reply.stop_reason == TOO_LONG:
            return INPUT_TOO_LONG
        if reply.stop_reason == "refusal":
            return RowFailure(f"the model refused to answer{refusal_note(reply)}")
        if reply.stop_reason != "end_turn":
            raise BadReply(f"the reply was cut off ({reply.stop_reason})")
        if not reply.text.strip():
            raise BadReply("the reply was empty")
        return self.parse(reply.text.strip())


def tag_for(text: str) -> str:
    # Escaping would alter the text. It can't close a tag that is named after its own digest.
    return f"input-{sha256(text)[:16]}" if _TAG.search(text) else "input"


def render(template: str, **variables: Any) -> str:
    text = _templates().get_template(f"{template}.jinja").render(variables).strip()
    # A lone surrogate can't be sent, but its escape can.
    return text.encode(errors="backslashreplace").decode()


@functools.cache
def _empty_prompt() -> str:
    return render("row", tag="input", text="", fault=None, files=0)


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    loader = jinja2.PackageLoader("planloom.primitives", "prompts")
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, auto_reload=False
    )
    environment.filters["json"] = to_json
    return environment
