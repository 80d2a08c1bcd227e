"""Validates a model's replies and a person's corrections against the caller's schema."""

import functools
import json
from typing import Any

from planloom.errors import PrimitiveError, UsageError
from planloom.primitives.replies import read_json
from planloom.primitives.schemas.keywords import ValidationTimeout, time_limit
from planloom.primitives.schemas.relax import relax
from planloom.primitives.schemas.schema import Schema, explain
from planloom.primitives.task import BadReply, RowFailure
from planloom.values import jsonable


class Validator:
    """`relaxed` is the form of the schema that the provider is sent."""

    def __init__(self, schema_text: str) -> None:
        try:
            self._schema = Schema(json.loads(schema_text))
            with time_limit():
                self.relaxed = relax(self._schema)
        except ValidationTimeout:
            raise PrimitiveError(
                "json_schema takes too long to check. Use fewer nested references and unions."
            ) from None

    def parse_reply(self, text: str) -> Any:
        """The value or a RowFailure. Raises BadReply."""
        try:
            with time_limit():
                value = self.relaxed.restore(read_json(text))
                errors = self._schema.errors(value)
        except ValidationTimeout as slow:
            return RowFailure(f"checking the value against {slow} took too long (simplify it)")
        except RecursionError:
            return RowFailure("the value can't be validated: it, or the schema's references, go too deep")
        if not errors:
            return value
        # Asking again for what the model says is absent would press it to make something up.
        if lacking := dict.fromkeys(error.json_path for error in errors if self._is_absence(error)):
            names = ", ".join(path.removeprefix("$.") if path != "$" else "the value" for path in list(lacking)[:5])
            return RowFailure(f"the input lacks {names}, which the schema requires")
        missing = any(error.validator == "required" for error in errors)
        raise BadReply(explain(errors) + (" (null stands for what the input lacks)" if missing else ""))

    def validate_correction(self, value: Any) -> Any:
        try:
            value = jsonable(value)
            with time_limit():
                errors = self._schema.errors(value)
        except ValidationTimeout as slow:
            raise UsageError(f"Checking the correction against {slow} took too long. Simplify the schema.") from None
        except RecursionError:
            raise UsageError(
                "The correction can't be validated: it, or the schema's references, go too deep."
            ) from None
        if errors:
            raise UsageError(f"The correction is refused, because {explain(errors)}.")
        return value

    def _is_absence(self, error: Any) -> bool:
        if error.instance is not None:
            return False
        return isinstance(error.path[-1], str) if error.path else self.relaxed.wrapper is not None


# A loop sends the same schema for every row, even where its instructions differ, and a check takes milliseconds.
validator_for = functools.lru_cache(maxsize=64)(Validator)
