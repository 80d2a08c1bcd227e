"""Annotations: resolving those written as text, finding the records in them, and validating against them."""

import dataclasses
import inspect
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

import pydantic
import typing_extensions

from planloom.tools.context import ToolContext

Names = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Unresolved:
    """An annotation that names something absent at run time. It is shown as written, and checks nothing."""

    text: str


def local_types(module: str | None) -> dict[str, Any]:
    """The types that the callers in `module` have defined locally, which an annotation in quotes may name."""
    found: dict[str, Any] = {}
    frame = sys._getframe().f_back
    while frame:
        if frame.f_globals.get("__name__") == module and frame.f_locals is not frame.f_globals:
            for name, value in frame.f_locals.items():
                if isinstance(value, type | types.ModuleType) or type(value).__module__ in ("typing", "types"):
                    found.setdefault(name, value)
        frame = frame.f_back
    return found


def resolve(annotation: Any, names: Names) -> Any:
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing_extensions.get_type_hints(holder, {"ToolContext": ToolContext, **names}, include_extras=True)[
            "it"
        ]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return Unresolved(str(getattr(annotation, "__forward_arg__", annotation)))


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (typing.Union, types.UnionType)


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, or the one type, without `Annotated`."""
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    return [each for member in get_args(hint) for each in alternatives(member)] if is_union(hint) else [hint]


def is_checkable(hint: Any) -> bool:
    if hint is inspect.Parameter.empty or isinstance(hint, Unresolved):
        return False
    return not any(map(typing_extensions.is_protocol, alternatives(hint)))


def contents(hint: Any) -> Any:
    """What a plan sees in place of a NewType, a root model or a named tuple. Any other hint stays as it is."""
    if hasattr(hint, "__supertype__"):
        return contents(hint.__supertype__)
    if isinstance(hint, type) and issubclass(hint, pydantic.RootModel):
        return hint.model_fields["root"].annotation
    if isinstance(hint, type) and hasattr(hint, "_fields"):
        scope = getattr(sys.modules.get(hint.__module__), "__dict__", {})
        written = inspect.get_annotations(hint)
        return types.GenericAlias(tuple, tuple(resolve(written.get(name, Any), scope) for name in hint._fields))
    return hint


def is_record(hint: Any) -> bool:
    """Whether a plan sees values of this type as dicts with known keys."""
    return (
        isinstance(hint, type)
        and get_origin(hint) is None
        and (dataclasses.is_dataclass(hint) or typing_extensions.is_typeddict(hint) or is_model(hint))
    )


def is_model(hint: Any) -> bool:
    return issubclass(hint, pydantic.BaseModel) and not issubclass(hint, pydantic.RootModel)


def field_hints(record: Any, names: Names) -> dict[str, Any]:
    if is_model(record):
        return {name: resolve(field.annotation, names) for name, field in record.model_fields.items()}
    scope = {**getattr(sys.modules.get(record.__module__), "__dict__", {}), **names, record.__name__: record}
    if dataclasses.is_dataclass(record):
        return {field.name: resolve(field.type, scope) for field in dataclasses.fields(record)}
    return {name: resolve(annotation, scope) for name, annotation in record.__annotations__.items()}


def records_in(hints: list[Any], names: Names) -> Iterator[Any]:
    """Every record type that the hints mention, at any depth, once each."""
    waiting, seen = list(hints), set()
    while waiting:
        hint = waiting.pop(0)
        if isinstance(hint, type):
            if hint in seen:
                continue
            seen.add(hint)
        origin = get_origin(hint)
        if (inner := contents(hint)) is not hint:
            waiting.append(inner)
        elif is_record(hint):
            yield hint
            waiting += field_hints(hint, names).values()
        elif origin is Annotated:
            waiting.append(get_args(hint)[0])
        elif origin not in (None, Literal):
            waiting += [origin, *get_args(hint)]


def validator(hint: Any, names: Names) -> pydantic.TypeAdapter[tuple[Any]]:
    """A validator of one-item tuples: pydantic takes no configuration for a record at the top level."""
    for record in records_in([hint], names):
        if sys.version_info < (3, 12) and typing.is_typeddict(record):
            _make_acceptable(record, names)
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    one_item: Any = types.GenericAlias(tuple, (hint,))
    adapter = pydantic.TypeAdapter[tuple[Any]](one_item, config=config)
    adapter.rebuild(_types_namespace=names)
    return adapter


def optional_keys(record: Any, names: Names) -> set[str]:
    """The keys that a TypedDict may lack. Its own list misses marks inside annotations in quotes."""
    marks = {name: get_origin(hint) for name, hint in field_hints(record, names).items()}
    return {
        name
        for name, mark in marks.items()
        if mark is typing.NotRequired or (name in record.__optional_keys__ and mark is not typing.Required)
    }


def _make_acceptable(record: Any, names: Names) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so the class is given a schema that it accepts."""
    optional = optional_keys(record, names)
    fields = {}
    for name, hint in field_hints(record, names).items():
        bare = get_args(hint)[0] if get_origin(hint) in (typing.Required, typing.NotRequired) else hint
        bare = Any if isinstance(bare, Unresolved) else bare
        fields[name] = typing.NotRequired[bare] if name in optional else bare
    make: Any = typing_extensions.TypedDict
    equivalent = make(record.__name__, fields)
    record.__get_pydantic_core_schema__ = staticmethod(lambda source, handler: handler.generate_schema(equivalent))
