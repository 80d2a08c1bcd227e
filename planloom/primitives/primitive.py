"""What defines a primitive. The plan's functions, corrections, prefetch and the planner's guide derive from it."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from planloom.errors import PrimitiveError
from planloom.primitives.inputs import quoted, sha256
from planloom.primitives.solvers.base import PrimitiveContext, Solver
from planloom.primitives.task import Task
from planloom.values import Table, as_rows, fingerprint, jsonable, snapshot

# The argument that gives one row in place of a list, in a primitive that has it.
_ONE_ROW = "input"


@dataclass(frozen=True)
class Question:
    """What a call asks about each of its rows, with its arguments checked.

    A person's correction belongs to `digest` and `row_key`, whatever the model or the prompt. Workspaces store
    both, so a change to either would orphan their corrections.
    """

    task: Task
    instructions: str
    # The other arguments that decide an answer.
    options: Any
    # Gives a person's answer as a plan would receive it, or raises UsageError.
    validate: Callable[[Any], Any]
    # The answer for a row with nothing in it.
    blank: Any = None

    @functools.cached_property
    def digest(self) -> str:
        return sha256(json.dumps([self.task.purpose, self.instructions, jsonable(self.options)], sort_keys=True))

    def answer(self, solver: Solver, context: PrimitiveContext, texts: list[str]) -> list[Any]:
        """An answer or a RowFailure for each text."""
        return solver.solve(context, self.task, texts)

    def estimate(
        self, solver: Solver, context: PrimitiveContext, texts: list[str], may_ask_more: Callable[[str], object]
    ) -> list[Any]:
        """As `answer`, with a solver that counts the rows that it would ask about, and gives UNASKED for them.

        `may_ask_more` makes the count a lower bound, with a reason that completes "Line 7 ...".
        """
        return self.answer(solver, context, texts)

    def is_blank(self, text: str) -> bool:
        return not text

    def correction(self, row: int, value: Any) -> Any:
        """A person's answer for a row of this call, as it is stored. Raises UsageError."""
        return self.validate(value)

    def is_settled_by(self, row: int, correction: Any) -> bool:
        """Whether a stored correction, which may be from another call, answers this row."""
        return True

    def delivered(self, row: int, answer: Any) -> Any:
        """An answer or a stored correction, as the plan receives it. Anything else is given back as it is."""
        return answer


@dataclass(frozen=True)
class Primitive:
    name: str
    # Has the signature of the plan's `primitives_NAME`, whose annotations are enforced before it is called. It
    # checks the arguments other than the rows and `on_error`, which the runner handles.
    function: Callable[..., Question]
    # Its entry in the planner's list of functions.
    guide: str
    # The argument that lists the rows, then any other name for it.
    rows: tuple[str, ...] = ("inputs",)
    # The answers that prefetch may pretend a row got, given a call's unchecked arguments and earlier real answers.
    stand_ins: Callable[[Mapping[str, Any], list[Any]], list[Any]] = lambda arguments, earlier: earlier
    # Like `function`, for PromptQL's `executor.NAME`.
    promptql: Callable[..., Question] | None = None
    # Whether its rows may hold images and PDFs, which needs their texts to reach the solver as they are.
    sees: bool = False
    # The argument that lists more data, if an answer is an index into that.
    candidates: str | None = None

    @property
    def functions(self) -> dict[str, Callable[..., Question]]:
        """By the names that plans call them."""
        promptql = {f"executor.{self.name}": self.promptql} if self.promptql else {}
        return {f"primitives_{self.name}": self.function, **promptql}

    def takes_rows(self, argument: str) -> bool:
        return argument in (*self.rows, _ONE_ROW)


class PrimitiveCall(dict[str, Any]):
    """The arguments of one call by name, and what they mean to its primitive. They may be invalid."""

    def __init__(self, primitive: Primitive, function: Callable[..., Question], arguments: Mapping[str, Any]) -> None:
        super().__init__(arguments)
        self.primitive, self._function = primitive, function
        self._row_arguments = list(filter(primitive.takes_rows, arguments))

    @property
    def is_single(self) -> bool:
        """Whether it takes one row and gives one answer, rather than lists."""
        return self._row_arguments == [_ONE_ROW]

    def question(self) -> Question:
        return self._function(**self)

    def rows(self) -> list[Any]:
        """With each table as a list of dicts. Raises PrimitiveError."""
        if len(self._row_arguments) != 1:
            raise PrimitiveError("Give either input, for one result, or inputs, for a list with a result for each.")
        rows = snapshot(self._given_rows(), as_rows)
        if self.is_single:
            return [rows]
        if not isinstance(rows, list):
            fix = "use input" if _ONE_ROW in inspect.signature(self.primitive.function).parameters else "write [value]"
            raise PrimitiveError(
                f"{self.primitive.rows[0]} must be a list, not {quoted(rows, 40)}. For one input, {fix}."
            )
        return rows

    def candidates(self) -> list[Any] | None:
        """What its answers are indexes into, if they are."""
        given = self.primitive.candidates and snapshot(self[self.primitive.candidates], as_rows)
        return given if isinstance(given, list) else None

    def row_count(self) -> int | None:
        """None unless the rows are a list or a table."""
        rows = None if self.is_single else self._given_rows()
        if isinstance(rows, Table):
            return int(rows.arrow.num_rows)
        return len(rows) if isinstance(rows, list) else None

    def request_count(self) -> int:
        """The fewest requests that its rows need, when none is cached."""
        rows = self.row_count()
        return 1 if rows is None else -(-rows // max(1, int(self.get("rows_per_request", 1))))

    def row_fingerprints(self) -> set[str]:
        """Equal for two rows that would share an answer, whichever of the primitive's functions was called."""
        # An empty argument is taken for one that was left out, since the functions differ in which they have.
        names = self.keys() - {*self._row_arguments, "on_error", "rows_per_request", "min_agreement"}
        asked = fingerprint({name: self[name] for name in sorted(names) if self[name]})
        given = self._given_rows()
        rows = given if isinstance(given, list) and not self.is_single else [given]
        return {fingerprint([self.primitive.name, asked, row]) for row in rows}

    def _given_rows(self) -> Any:
        return self[self._row_arguments[0]] if self._row_arguments else None
