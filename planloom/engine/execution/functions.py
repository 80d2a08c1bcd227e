"""The functions that every plan has. Each takes its `CallContext` first, and then what the plan passed."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import UnionType
from typing import Any, TypeVar

from planloom.artifacts import Draft
from planloom.data.search import search
from planloom.engine.execution.context import CallContext
from planloom.engine.plans.arguments import bare
from planloom.engine.plans.environment import Environment
from planloom.engine.session import Session
from planloom.errors import UsageError, with_advice
from planloom.primitives import PRIMITIVES, Primitive, PrimitiveCall, Question
from planloom.text import shorten
from planloom.values import Table, jsonable

Body = TypeVar("Body", bound=Callable[..., Any])

_LONGEST_ALERT = 2000


@dataclass(frozen=True)
class Function:
    name: str
    kind: str
    signature: inspect.Signature
    body: Callable[..., Any]
    # A store changes nothing outside its run, so it is made again on every pass rather than recalled.
    is_store: bool = False
    is_offered: Callable[[Session], object] = lambda _: True
    # Wraps what `bind` gives. A primitive's arguments are a `PrimitiveCall`.
    arguments: Callable[[dict[str, Any]], dict[str, Any]] = dict

    def bind(self, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, with defaults applied. One whose default is `...` may be absent."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise UsageError(self._bad_call(str(error))) from None
        bound.apply_defaults()
        arguments = {name: value for name, value in bound.arguments.items() if value is not ...}
        for name, value in arguments.items():
            wanted = self.signature.parameters[name].annotation
            is_typed = wanted not in (Any, inspect.Parameter.empty) and isinstance(wanted, type | UnionType)
            if is_typed and not isinstance(value, wanted):
                fault = f'"{name}" must be {getattr(wanted, "__name__", wanted)}, not {type(value).__name__}'
                raise UsageError(self._bad_call(fault))
        return self.arguments(arguments)

    def _bad_call(self, fault: str) -> str:
        return f"Bad call of {self.name}: {fault}. The signature is {self.name}{bare(self.signature)}."


FUNCTIONS: dict[str, Function] = {}
YIELDING = {"read_cells", "primitives_match", "alert"}
"""These names were free in an earlier release, so a tool that has one keeps it."""


def offered_functions(session: Session) -> dict[str, Function]:
    return {name: function for name, function in FUNCTIONS.items() if function.is_offered(session)}


def environment_of(session: Session) -> Environment:
    """For the static check."""
    signatures = {name: function.signature for name, function in offered_functions(session).items()}
    settings = session.settings
    return Environment(
        signatures,
        session.tools,
        session.sources,
        session.artifacts,
        session.repos,
        session.saved_plans,
        settings.imports,
        settings.max_source_kb,
    )


def _provide(
    kind: str, *, prefix: str = "", is_store: bool = False, when: Callable[[Session], object] = lambda session: True
) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        name = prefix + body.__name__.removeprefix("_")
        signature = inspect.Signature(list(inspect.signature(body).parameters.values())[1:])
        FUNCTIONS[name] = Function(name, kind, signature, body, is_store, when)
        return body

    return register


@_provide("sql")
def run_sql(ctx: CallContext, sql: str, params: Any = None, *, source: str | None = None, frame: bool = False) -> Table:
    result = ctx.sources().query(sql, params, source=source, context=ctx.query_context())
    ctx.warnings += result.warnings
    ctx.doubts += result.doubts
    ctx.reads += [{"table": table} for table in result.tables]
    ctx.note_views(result.views)
    return ctx.delivered(Table(result.table, "frame" if frame else "rows"))


@_provide("sql", when=lambda session: session.sources.has_files and "read_cells" not in session.tools.at_hand())
def read_cells(ctx: CallContext, table: str) -> list[list[Any]]:
    label, rows = ctx.sources().cells(table)
    ctx.reads.append({"table": label})
    return rows


@_provide("action", when=lambda session: session.sources.writable or session.sources.withholds_writing)
def write_sql(ctx: CallContext, sql: str, params: Any = None, *, source: str) -> int:
    return ctx.session.sources.write(sql, params, source=source, context=ctx.query_context())


@_provide("search")
def _search(
    ctx: CallContext, query: str, *, source: str, where: Any = None, mode: str = "hybrid", limit: int = 10
) -> Any:
    if not isinstance(where, dict | None):
        raise UsageError('Bad call of search: "where" is a dict from an attribute to a value or a list of values.')
    result = search(
        ctx.sources(),
        query,
        source=source,
        where=where or {},
        mode=mode,
        limit=limit,
        model=ctx.session.services.models.encoder,
        context=ctx.query_context(),
    )
    ctx.warnings += result.warnings
    if views := ctx.session.sources.views_in(result.label):
        ctx.note_views(views)
    else:
        ctx.doubts += result.doubts
    ctx.reads.append({"table": result.label})
    return result.rows


@_provide("artifact", is_store=True)
def store_table_artifact(
    ctx: CallContext, identifier: str, title: str, artifact_type: Any = ..., data: Any = ...
) -> None:
    if data is ...:
        artifact_type, data = ..., artifact_type
    if data is ... or artifact_type not in (..., "table"):
        raise UsageError("Bad call of store_table_artifact. Write store_table_artifact(identifier, title, data).")
    ctx.store(Draft.table(identifier, title, data))


@_provide("artifact", is_store=True)
def store_text_artifact(ctx: CallContext, identifier: str, title: str, text: str) -> None:
    ctx.store(Draft.text(identifier, title, text))


@_provide("artifact", is_store=True)
def store_chart_artifact(ctx: CallContext, identifier: str, title: str, spec: Any, data: Any) -> None:
    ctx.store(Draft.chart(identifier, title, spec, data, ctx.run_ctx.config.timezone))


@_provide("artifact")
def get_table_artifact(ctx: CallContext, identifier: str, *, version: int | None = None, frame: bool = False) -> Table:
    return ctx.delivered(ctx.table(identifier, version).shaped("frame" if frame else "rows"))


@_provide("artifact")
def get_text_artifact(ctx: CallContext, identifier: str, *, version: int | None = None) -> str:
    text = ctx.load(identifier, version)
    if isinstance(text, Table):
        raise UsageError(f'The artifact "{identifier}" is a table, not text. Read it with get_table_artifact.')
    return text


@_provide("alert", when=lambda session: "alert" not in session.services.tools.at_hand())
def alert(ctx: CallContext, message: str) -> None:
    if not message.strip():
        raise UsageError("Bad call of alert: the message is empty. Say what needs attention.")
    ctx.alert = shorten(message, _LONGEST_ALERT)


# PromptQL's spelling of the same. Its programs expect JSON values.


@_provide("sql", prefix="executor.")
def _run_sql(ctx: CallContext, sql: str) -> Any:
    return jsonable(run_sql(ctx, sql))


@_provide("artifact", prefix="executor.")
def _get_artifact(ctx: CallContext, identifier: str) -> Any:
    return jsonable(ctx.load(identifier, None))


@_provide("artifact", prefix="executor.", is_store=True)
def _store_artifact(ctx: CallContext, identifier: str, title: str, artifact_type: str, data: Any) -> None:
    if artifact_type not in ("table", "text"):
        raise UsageError(f'artifact_type is "table" or "text", not "{artifact_type}".')
    ctx.store((Draft.table if artifact_type == "table" else Draft.text)(identifier, title, data))


# The primitives, in both spellings.


def _primitive_function(name: str, primitive: Primitive, function: Callable[..., Question]) -> Function:
    call_of = partial(PrimitiveCall, primitive, function)

    def body(ctx: CallContext, **arguments: Any) -> Any:
        call, context = call_of(arguments), ctx.primitive_context()
        question = call.question()
        answers = ctx.primitives.answer(context, call, question)
        is_all_corrected = bool(answers) and len(ctx.corrected) == len(answers)
        if ctx.session.services.models.fell_back and question.task.embedded and not is_all_corrected:
            warning = (
                "No language model is configured, so the embedded local model classified. It matches an input to the "
                "labels' names, descriptions and examples, and doesn't reason."
            )
            ctx.warnings.append(with_advice(warning, "Set `model` for better answers."))
        return answers[0] if call.is_single else answers

    return Function(name, "primitive", inspect.signature(function), body, arguments=call_of)


FUNCTIONS |= {
    name: _primitive_function(name, primitive, function)
    for primitive in PRIMITIVES
    for name, function in primitive.functions.items()
}
