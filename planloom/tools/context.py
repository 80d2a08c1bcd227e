"""What the host tells a tool about a call."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Given to a tool's parameter of this type. Plans can't see or set it."""

    owner: str
    context: Any
    run_id: str
    idempotency_key: str
