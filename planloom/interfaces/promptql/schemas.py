"""PromptQL's requests and replies.

`ddn`, `llm` and `ai_primitives_llm` are left undeclared on purpose. Parsing drops them, so no later code can contact,
store, log or echo the addresses and keys that they hold.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from planloom.artifacts.draft import checked_identifier
from planloom.engine.internal import known_zone
from planloom.interfaces.http.json_values import valid_text


def _known_zone(name: str) -> str:
    """The refusal quotes the name, and pydantic can't carry a message that holds a lone surrogate."""
    return known_zone(valid_text(name))


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")


class ClientArtifact(_Record):
    identifier: Annotated[str, AfterValidator(checked_identifier)]
    title: str
    artifact_type: Literal["text", "table"]
    data: Any


class UserMessage(_Record):
    text: str


class AssistantAction(_Record):
    message: str | None = None
    plan: str | None = None
    code: str | None = None
    code_output: str | None = None
    code_error: str | None = None


class Interaction(_Record):
    user_message: UserMessage
    assistant_actions: list[AssistantAction] | None = None


class QueryRequest(_Record):
    version: Literal["v1", "v2"] | None = None
    interactions: list[Interaction] = Field(min_length=1)
    artifacts: list[ClientArtifact] | None = None
    system_instructions: str | None = None
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    stream: bool = False


class QueryResponse(_Record):
    thread_id: UUID
    assistant_actions: list[AssistantAction]
    modified_artifacts: list[ClientArtifact]


class ProgramRequest(_Record):
    version: Literal["v1", "v2"] | None = None
    code: str
    artifacts: list[ClientArtifact] | None = None


class LlmUsage(_Record):
    provider: str
    model: str
    input_tokens: int
    output_tokens: int


class ProgramResponse(_Record):
    """`warnings` and `run_id` are Planloom's own."""

    output: str = ""
    error: str | None = None
    accessed_artifact_ids: list[str] = []
    modified_artifacts: list[ClientArtifact] = []
    llm_usages: list[LlmUsage] = []
    warnings: list[str] = []
    run_id: str | None = None


class ThreadChunk(_Record):
    type: Literal["thread_metadata_chunk"] = "thread_metadata_chunk"
    thread_id: UUID


class ActionChunk(AssistantAction):
    """Text to append to the fields of the action at `index`."""

    type: Literal["assistant_action_chunk"] = "assistant_action_chunk"
    index: int


class ArtifactChunk(_Record):
    type: Literal["artifact_update_chunk"] = "artifact_update_chunk"
    artifact: ClientArtifact


class ErrorChunk(_Record):
    type: Literal["error_chunk"] = "error_chunk"
    error: str


Chunk = ThreadChunk | ActionChunk | ArtifactChunk | ErrorChunk


class Fault(_Record):
    loc: list[str | int]
    msg: str
    type: str


class BadRequest(_Record):
    detail: list[Fault]


def invalid(where: Sequence[str | int], reason: object) -> RequestValidationError:
    return RequestValidationError([{"loc": ["body", *where], "msg": str(reason), "type": "value_error"}])


def joined(chunks: Iterable[ActionChunk]) -> list[AssistantAction]:
    """The actions that a client puts together from these."""
    parts: dict[int, dict[str, list[str]]] = {}
    for chunk in chunks:
        for name in AssistantAction.model_fields:
            if (text := getattr(chunk, name)) is not None:
                parts.setdefault(chunk.index, {}).setdefault(name, []).append(text)
    return [AssistantAction(**{name: "".join(texts) for name, texts in each.items()}) for each in parts.values()]
