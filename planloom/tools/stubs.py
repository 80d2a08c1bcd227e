"""A tool as a Python stub for the planner, with its types as a plan sees them: records are dicts, enums are values."""

import dataclasses
import functools
import textwrap
import typing
from enum import Enum
from inspect import Parameter, Signature
from pathlib import PurePath
from typing import Annotated, Any, Literal, get_args, get_origin

import pydantic
import typing_extensions
from pydantic.fields import FieldInfo

from planloom.tools import hints
from planloom.tools.conversion import is_public, record
from planloom.tools.parameters import Interface

_LISTS = {"set", "frozenset", "deque", "Set", "Sequence", "Collection", "Iterable", "Iterator", "AsyncIterator"}
_GENERATORS = {"Generator", "AsyncGenerator"}
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")
_LONGEST_DEFAULT = 80


class _Text(str):
    """Text that a Signature prints as it is."""

    __repr__ = str.__str__


def stub(name: str, interface: Interface, docstring: str) -> str:
    signature = interface.visible
    mentioned = [parameter.annotation for parameter in signature.parameters.values()] + [signature.return_annotation]
    classes = [_class_text(each, interface.names) for each in hints.records_in(mentioned, interface.names)]
    notes = [
        f"{parameter.name}: {note}"
        for parameter in signature.parameters.values()
        if (note := _note(getattr(parameter.annotation, "__metadata__", ())))
    ]
    text = "\n\n".join(filter(None, [docstring, "\n".join(notes)])).replace("\\", "\\\\").replace('"""', "'''")
    ending = "\n" if "\n" in text or text.endswith('"') else ""
    body = textwrap.indent(f'"""{text}{ending}"""' if text else "...", "    ")
    return "\n\n".join([*classes, f"def {signature_text(name, signature)}:\n{body}"])


def signature_text(name: str, signature: Signature) -> str:
    def shown(hint: Any) -> Any:
        return hint if hint is Parameter.empty else _Text(type_text(hint))

    parameters = [
        parameter.replace(annotation=shown(parameter.annotation), default=_default_text(parameter.default))
        for parameter in signature.parameters.values()
    ]
    returns = shown(signature.return_annotation)
    return f"{name}{Signature(parameters, return_annotation=returns, __validate_parameters__=False)}"


def type_text(hint: Any, within: tuple[Any, ...] = ()) -> str:
    if hint not in within and (inner := hints.contents(hint)) is not hint:
        return type_text(inner, (*within, hint))
    text = functools.partial(type_text, within=within)
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, hints.Unresolved):
        return hint.text
    if hint is None or hint is type(None):
        return "None"
    if origin in (Annotated, typing.Required, typing.NotRequired):
        return text(arguments[0])
    if hints.is_union(hint):
        return " | ".join(dict.fromkeys(map(text, arguments)))
    if origin is Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
        return f"Literal[{', '.join(repr(getattr(item, 'value', item)) for item in arguments or hint)}]"
    name = str(getattr(origin or hint, "__name__", "Any"))
    if name in _LISTS | _GENERATORS or (origin is tuple and arguments[-1:] == (...,)):
        return f"list[{text(arguments[0])}]" if arguments else "list"
    if origin and arguments:
        return f"{name}[{', '.join(map(text, arguments))}]"
    if isinstance(hint, type) and issubclass(hint, PurePath | pydantic.AnyUrl | pydantic.SecretStr):
        return "str"
    return name


def _default_text(default: Any) -> Any:
    if default is Parameter.empty:
        return default
    text = repr(record(default, default)).replace("datetime.", "") if is_public(default) else "..."
    return _Text(text if len(text) <= _LONGEST_DEFAULT and "\n" not in text else "...")


def _class_text(kind: Any, names: hints.Names) -> str:
    lines = [f"class {kind.__name__}(TypedDict):  # a plain dict"]
    optional = hints.optional_keys(kind, names) if typing_extensions.is_typeddict(kind) else set()
    for name, hint in hints.field_hints(kind, names).items():
        text = f"NotRequired[{type_text(hint)}]" if name in optional else type_text(hint)
        note = _field_note(kind, name, hint)
        lines.append(f"    {name}: {text}" + (f"  # {note}" if note else ""))
    for name, computed in getattr(kind, "model_computed_fields", {}).items():
        returns = getattr(getattr(computed.wrapped_property, "fget", None), "__annotations__", {}).get("return", Any)
        lines.append(f"    {name}: {type_text(hints.resolve(returns, names))}  # in results only")
    return "\n".join(lines if len(lines) > 1 else [*lines, "    ..."])


def _field_note(kind: Any, name: str, hint: Any) -> str:
    metadata = list(getattr(hint, "__metadata__", ()))
    default: Any = Parameter.empty
    if issubclass(kind, pydantic.BaseModel):
        info = kind.model_fields[name]
        metadata.append(info)
        if not info.is_required():
            default = ... if info.default_factory else info.default
    elif dataclasses.is_dataclass(kind):
        field = kind.__dataclass_fields__[name]
        if field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING:
            default = ... if field.default is dataclasses.MISSING else field.default
    absent = "" if default is Parameter.empty else f"default {_default_text(default)}"
    return "; ".join(filter(None, [_note(metadata), absent]))


def _note(metadata: Any) -> str:
    """The descriptions and bounds among an annotation's metadata."""
    parts = []
    for item in metadata:
        if isinstance(item, FieldInfo):
            parts += [item.description or "", _note(item.metadata)]
        elif isinstance(item, str):
            parts.append(item)
        else:
            parts += [
                f"{bound}={getattr(item, bound)!r}" for bound in _BOUNDS if getattr(item, bound, None) is not None
            ]
    return " ".join("; ".join(filter(None, parts)).split())
