"""Turns a plan's arguments into a validated call, or into an error that says how to write the call."""

import functools
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any, Literal, get_origin

import pydantic

from planloom.errors import ToolError, UsageError, redact, suggest
from planloom.tools import hints
from planloom.tools.conversion import SCALARS, LossyConversion, Path, is_public, record
from planloom.tools.parameters import Interface
from planloom.tools.stubs import signature_text, type_text
from planloom.values import Shape, Table
from planloom.values.codec import is_tabular

_MOST_PROBLEMS = 5
_WRONG_KIND = re.compile(r"_type$|^(int|float|bool)_(parsing|from)|^is_instance")
_SHAPES: dict[tuple[str, str], Shape] = {("pandas", "DataFrame"): "frame", ("pyarrow", "Table"): "arrow"}
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


@dataclass(frozen=True, slots=True)
class Bound:
    """A valid call. `arguments` identifies it, in plain values; `values` is what the function is given."""

    arguments: dict[str, Any]
    values: dict[str, Any] = field(repr=False, compare=False)


class _BadCall(Exception):
    """What is wrong with a call, as a sentence."""


class _CheckedParameter:
    """One parameter, with its validator."""

    def __init__(self, parameter: Parameter, names: hints.Names) -> None:
        self.name, self.kind, self.default = parameter.name, parameter.kind, parameter.default
        self._hint = parameter.annotation if hints.is_checkable(parameter.annotation) else Any
        self._names = names
        self._validate = hints.validator(self._hint, names).validator.validate_python
        self._shapes = [shape for member in hints.alternatives(self._hint) if (shape := _shape_of(member))]
        # Empty for a default that may not be recorded. No plan could pass its like, so its absence says enough.
        self.recorded_default: tuple[Any, ...] = ()
        if self.default is not Parameter.empty and is_public(self.default):
            try:
                self.recorded_default = (self.check(self.default, self.name)[1],)
            except _BadCall:
                self.recorded_default = (record(self.default, self.default),)

    def check(self, given: Any, label: str) -> tuple[Any, Any]:
        """The value for the function, and its record."""
        if given is None and self.default is None:
            return None, None
        try:
            if self._shapes:
                given = self._reshaped(given)
            (value,) = self._validate((given,), extra=self._extra, by_name=True)
            if type(value) is type(given) and type(value) in SCALARS:
                return value, value
            # pydantic checks an Iterable's items only as they are read, which would be inside the tool.
            if isinstance(value, Iterator) and get_origin(self._hint) is Iterable:
                value = list(value)
            return value, record(given, value)
        except pydantic.ValidationError as error:
            raise _BadCall(self._explain(error, given, label)) from None
        except LossyConversion as loss:
            expected = type_text(type(loss.got) if loss.path else self._hint)
            raise _BadCall(f"{_place(label, loss.path)} must be {expected}, not {_show(loss.given)}.") from None
        except Exception as error:
            # A validator of the tool's author may raise anything.
            raise _BadCall(redact(f"{_place(label, ())} was refused: {str(error).rstrip('.')}.")) from error

    @functools.cached_property
    def _extra(self) -> Literal["forbid"] | None:
        """A key that a record lacks would be dropped in silence, unless the record keeps such keys."""
        records = hints.records_in([self._hint], self._names)
        return None if any(getattr(each, "model_config", {}).get("extra") == "allow" for each in records) else "forbid"

    def _reshaped(self, given: Any) -> Any:
        """A table in the shape that the parameter asks for."""
        shape = _shape_of(type(given))
        if shape in self._shapes or not (is_tabular(given) or type(given) is list):
            return given
        return Table.of(given).shaped(self._shapes[0]).open()

    def _explain(self, error: pydantic.ValidationError, given: Any, label: str) -> str:
        sentences: dict[str, str] = {}
        for problem in error.errors(include_url=False):
            path = _path_in(given, problem["loc"][1:])
            place, found = _place(label, path), problem["input"]
            if problem["type"] in ("missing", "missing_argument") and isinstance(found, dict):
                sentence = f'{place} lacks the key "{problem["loc"][-1]}".'
            elif problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
                records = hints.records_in([self._hint], self._names)
                keys = [key for each in records for key in hints.field_hints(each, self._names)]
                sentence = f"{place} is not a known key.{suggest(str(problem['loc'][-1]), keys)}"
            else:
                choices = re.findall(r"'([^']*)'", str(problem.get("ctx", {}).get("expected", "")))
                meant = suggest(found, choices) if isinstance(found, str) else ""
                if not path and (choices or _WRONG_KIND.search(problem["type"])):
                    sentence = f"{place} must be {type_text(self._hint)}, not {_show(found)}.{meant}"
                else:
                    sentence = f"{place} is {_show(found)}: {problem['msg'].rstrip('.')}.{meant}"
            # Each member of a union reports the same value.
            sentences.setdefault(sentence if "missing" in problem["type"] else place, sentence)
        more = len(sentences) - _MOST_PROBLEMS
        return " ".join(list(sentences.values())[:_MOST_PROBLEMS]) + (f" There are {more:,} more." if more > 0 else "")


class Binder:
    """Binds calls of one function. Its tables are built once, because `Signature.bind` alone takes microseconds."""

    def __init__(self, name: str, interface: Interface) -> None:
        self._name, self._interface = name, interface
        try:
            self._slots = [
                _CheckedParameter(parameter, interface.names) for parameter in interface.visible.parameters.values()
            ]
        except Exception as error:
            reason = " ".join(str(error).split())
            raise UsageError(f'The annotations of tool "{name}" can\'t be used to check calls: {reason}') from error
        by_position = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        by_keyword = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        self._positional = [slot.name for slot in self._slots if slot.kind in by_position]
        self._keywords = {slot.name for slot in self._slots if slot.kind in by_keyword}
        self._takes_args = any(slot.kind is Parameter.VAR_POSITIONAL for slot in self._slots)
        self._takes_kwargs = any(slot.kind is Parameter.VAR_KEYWORD for slot in self._slots)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Bound:
        try:
            return self._bind(args, kwargs)
        except _BadCall as problem:
            signature = signature_text(self._name, self._interface.visible)
            raise ToolError(f"Bad call of {self._name}: {problem} The signature is {signature}.") from None

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Bound:
        given, extra = self._match(args, kwargs)
        values: dict[str, Any] = {}
        arguments: dict[str, Any] = {}
        for slot in self._slots:
            name = slot.name
            if name in given:
                values[name], arguments[name] = slot.check(given[name], name)
            elif slot.default is not Parameter.empty:
                values[name] = slot.default
                for default in slot.recorded_default:
                    arguments[name] = default
            elif slot.kind is Parameter.VAR_POSITIONAL:
                rest = [slot.check(item, f"{name}[{at}]") for at, item in enumerate(args[len(self._positional) :])]
                values[name], arguments[name] = [value for value, _ in rest], [kept for _, kept in rest]
            elif slot.kind is Parameter.VAR_KEYWORD:
                checked = {key: slot.check(item, key) for key, item in extra.items()}
                values[name] = {key: value for key, (value, _) in checked.items()}
                arguments[name] = {key: checked[key][1] for key in sorted(checked)}
            else:
                raise _BadCall(f'Argument "{name}" is missing.')
        return Bound(arguments, values)

    def _match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments by parameter, and the keywords that are left for `**kwargs`."""
        most = len(self._positional)
        if len(args) > most and not self._takes_args:
            raise _BadCall(f"It takes at most {most} positional argument{'s' * (most != 1)}, and got {len(args)}.")
        given, extra = dict(zip(self._positional, args, strict=False)), {}
        for key, item in kwargs.items():
            if key in self._keywords:
                if key in given:
                    raise _BadCall(f'Argument "{key}" is given twice.')
                given[key] = item
            elif self._takes_kwargs and key not in self._interface.hidden:
                extra[key] = item
            elif key in self._positional:
                raise _BadCall(f'Argument "{key}" must be given by position.')
            else:
                raise _BadCall(f'There is no argument "{key}".{suggest(key, self._keywords)}')
        return given, extra


def _shape_of(hint: Any) -> Shape | None:
    if (get_origin(hint) or hint) in (list, Sequence, Iterable):
        return "rows"
    return _SHAPES.get((str(getattr(hint, "__module__", "")).partition(".")[0], getattr(hint, "__name__", "")))


def _path_in(value: Any, location: Path) -> Path:
    """Pydantic's location without the names of union members, which are no part of the value."""
    path = []
    for step in location:
        in_list = isinstance(value, list | tuple) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, dict) and step in value):
            path.append(step)
            value = value[step]
    return tuple(path)


def _place(label: str, path: Path) -> str:
    return f'Argument "{label}"' + (" at " + "".join(f"[{step!r}]" for step in path) if path else "")


def _show(value: Any) -> str:
    if value is None or is_tabular(value):
        return "None" if value is None else "a table"
    return f"the {type(value).__name__} {_brief.repr(value)}"
