"""What every request and response is made of."""

from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator

import planloom
from planloom.interfaces.http.json_values import valid_text

LINE, PARAGRAPH, PAGE, BOOK = 300, 4000, 100_000, 1_000_000

Cut = Annotated[list[str], Field(description="The fields that hold only their start.")]
Item = TypeVar("Item")


class Body(BaseModel):
    """What a request sends."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    @field_validator("*", mode="before")
    @classmethod
    def _writable(cls, value: Any) -> Any:
        return valid_text(value) if isinstance(value, str) else value


class Page(Shape, Generic[Item]):
    """Part of a list, which holds `total` items in all. Routes give a subclass, for its name in the schema."""

    items: list[Item]
    offset: int
    total: int


class Usage(Shape):
    """`cost` is in dollars, and null once a model with no known price has been called."""

    model_calls: int
    cache_hits: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    @classmethod
    def of(cls, usage: planloom.Usage) -> Self:
        return cls.model_validate(usage, from_attributes=True)
