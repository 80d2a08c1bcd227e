"""The schema keywords that we validate ourselves. A plan's schema is run in the host, so none may take unbounded time.

jsonschema matches patterns with `re`, which can't be stopped, so every keyword that reads a pattern is replaced.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

import jsonschema
import regex
from jsonschema import ValidationError
from referencing.jsonschema import lookup_recursive_ref

from planloom.text import shorten

_SECONDS = 1.0
_MOST_COPIES = 100_000
_TOKEN = regex.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\{(?P<least>[0-9]+)(?:,[0-9]*)?\}|.", regex.DOTALL)
_deadline: ContextVar[float] = ContextVar("deadline")

_Errors = Iterator[ValidationError]


class ValidationTimeout(Exception):
    """What was being checked when the time ran out."""


@contextlib.contextmanager
def time_limit() -> Iterator[None]:
    """Every validation runs inside this. It counts the thread's own CPU time, so a busy machine fails no row."""
    token = _deadline.set(time.thread_time() + _SECONDS)
    try:
        yield
    finally:
        _deadline.reset(token)


@functools.cache
def bounded(dialect: Any) -> Any:
    """The dialect's validator class, with our keywords, which raises ValidationTimeout when the time limit passes."""
    keywords = {name: _timed(_OURS.get(name, stock)) for name, stock in dialect.VALIDATORS.items()}
    extend: Any = jsonschema.validators.extend
    return extend(dialect, keywords)


@functools.lru_cache(maxsize=256)
def compiled(pattern: str) -> regex.Pattern[str]:
    """Raises ValueError."""
    if _copies(pattern) > _MOST_COPIES:
        raise ValueError("its counted repeats are too large")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, KeyError, OverflowError) as error:
        raise ValueError(str(error)) from None


def _copies(pattern: str) -> int:
    """About how large the pattern is once compiled, which writes `x{1000}` out a thousand times."""
    groups, last = [0], 1
    for token in _TOKEN.finditer(pattern):
        if token["least"] or token[0] == "+":
            more = last * int(token["least"] or 1)
            groups[-1] += more
            last += more
        elif token[0] == "(":
            groups.append(0)
        else:
            last = groups.pop() + 1 if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


def _timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def check(*arguments: Any) -> Any:
        if time.thread_time() > _deadline.get():
            raise ValidationTimeout("the schema")
        return keyword(*arguments)

    return check


def _matches(pattern: str, text: str) -> bool:
    # The timeout counts other threads' time too, so it may pass before ours has.
    while (left := _deadline.get() - time.thread_time()) > 0:
        with contextlib.suppress(TimeoutError):
            return compiled(pattern).search(text, timeout=left, concurrent=True) is not None
    raise ValidationTimeout(f"the pattern {shorten(pattern, 80)!r}")


def _pattern(validator: Any, pattern: str, value: Any, part: Any) -> _Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, part: Any) -> _Errors:
    if isinstance(value, dict):
        for pattern, each in patterns.items():
            for name in filter(functools.partial(_matches, pattern), value):
                yield from validator.descend(value[name], each, path=name, schema_path=pattern)


def _additional_properties(validator: Any, rest: Any, value: Any, part: Any) -> _Errors:
    if isinstance(value, dict):
        yield from _others(validator, rest, value, _declared(value, part))


def _unevaluated_properties(validator: Any, rest: Any, value: Any, part: Any) -> _Errors:
    if isinstance(value, dict):
        siblings = {key: each for key, each in part.items() if key != "unevaluatedProperties"}
        yield from _others(validator, rest, value, _evaluated(validator, value, siblings))


def _others(validator: Any, rest: Any, value: dict[str, Any], known: set[str]) -> _Errors:
    for name in (name for name in value if name not in known):
        if rest is False:
            yield ValidationError(f"the property {name!r} is not allowed")
        else:
            yield from validator.descend(value[name], rest, path=name)


def _declared(value: dict[str, Any], part: Any) -> set[str]:
    names, patterns = part.get("properties", {}), part.get("patternProperties", {})
    return {name for name in value if name in names or any(_matches(pattern, name) for pattern in patterns)}


def _evaluated(validator: Any, value: dict[str, Any], part: Any) -> set[str]:
    """The properties that `part` speaks of, itself or through the parts of it that the value fits."""
    if not isinstance(part, dict):
        return set()
    if part.keys() & {"additionalProperties", "unevaluatedProperties"}:
        return set(value)

    def fits(each: Any) -> bool:
        return next(validator.descend(value, each), None) is None

    cases = [*part.get("allOf", []), *part.get("anyOf", []), *part.get("oneOf", [])]
    cases += [each for name, each in part.get("dependentSchemas", {}).items() if name in value]
    if "if" in part:
        cases += [part["if"], part.get("then" if fits(part["if"]) else "else", True)]
    names = _declared(value, part).union(*(_evaluated(validator, value, each) for each in cases if fits(each)))
    # jsonschema has no public way for a keyword to follow a reference.
    targets = [validator._resolver.lookup(part[key]) for key in ("$ref", "$dynamicRef") if key in part]
    if "$recursiveRef" in part:
        targets.append(lookup_recursive_ref(validator._resolver))
    for target in targets:
        there = validator.evolve(schema=target.contents, _resolver=target.resolver)
        if there.is_valid(value):
            names |= _evaluated(there, value, target.contents)
    return names


def _multiple_of(validator: Any, step: Any, value: Any, part: Any) -> _Errors:
    """In decimal, as the numbers were written: in binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


_OURS: dict[str, Callable[..., _Errors]] = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "multipleOf": _multiple_of,
}
