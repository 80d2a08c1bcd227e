"""The generated references: every command's --help, every setting, and the Python API. `make docs` rewrites them.

Each page is written by hand down to its "Reference" heading, and generated from there on.
"""

import dataclasses
import inspect
import json
import re
import typing
from functools import cached_property
from pathlib import Path

import planloom
from planloom.engine.settings import Settings
from tests.compatibility import surface

DOCS = Path(__file__).parents[2] / "docs" / "reference"
HEADING = "## Reference\n"
WIDTH = 110
LIBRARIES = ("pandas", "pyarrow", "anthropic", "httpx2")


def commands():
    return "".join(f"\n### {each.command_path}\n\n```text\n{each.get_help()}\n```\n" for each in surface.contexts())


def settings():
    def shown(default):
        return "" if default in (None, (), {}) else f"`{json.dumps(default)}`"

    fields = Settings.model_fields.items()
    rows = [f"| `{name}` | {shown(field.default)} | {field.description} |\n" for name, field in fields]
    return "\n| setting | default | meaning |\n|---|---|---|\n" + "".join(rows)


def python():
    exported = [getattr(planloom, name) for name in planloom.__all__]
    errors = [each for each in exported if inspect.isclass(each) and issubclass(each, Exception)]
    others = sorted(set(exported) - set(errors), key=lambda each: (each is not planloom.Engine, each.__name__.lower()))
    returned = sorted(surface.classes() - {*exported, Settings}, key=lambda kind: kind.__name__)
    sections = {
        "Classes and functions to import": [*map(entry, others)],
        "Exceptions": [exceptions(errors)],
        "Objects that calls return": [*map(entry, returned)],
        "Functions that a plan can call": [plan_functions()],
    }
    return "".join(f"\n### {title}\n\n" + "\n\n".join(parts) + "\n" for title, parts in sections.items())


def entry(thing):
    """A function or a class: its signature and docstring, then its attributes and methods."""
    name = thing.__name__
    is_made_by_users = name in planloom.__all__ and name not in {*surface.RECORDS, "Model"}
    parts = [f"#### {name}", is_made_by_users and block(declaration(name, thing)), docstring(thing)]
    if inspect.isclass(thing):
        members = dict(surface.members(thing))
        methods = {name: member for name, member in members.items() if inspect.isfunction(member)}
        parts.append(attributes(thing, {name: member for name, member in members.items() if name not in methods}))
        for method, function in methods.items():
            if method.removesuffix("_async") == method:
                also = f"Async version: `{method}_async`." if f"{method}_async" in methods else ""
                parts += [block(declaration(f"{name}.{method}", function)), f"{docstring(function)} {also}".strip()]
    return "\n\n".join(filter(None, parts))


def attributes(kind, members):
    rows = []
    for name, member in sorted(members.items()):
        getter = member.func if isinstance(member, cached_property) else getattr(member, "fget", None)
        annotation = getter.__annotations__.get("return") if getter else member
        meaning = f": {' '.join(docstring(getter).split())}" if getter and getter.__doc__ else ""
        rows.append(f"- `{name}: {type_name(annotation)}`{meaning}")
    return "\n".join(rows)


def exceptions(errors):
    rows = ["| exception | base classes | meaning |", "|---|---|---|"]
    for each in errors:
        bases = ", ".join(f"`{base.__name__}`" for base in each.__bases__)
        rows.append(f"| `{each.__name__}` | {bases} | {' '.join(docstring(each).split())} |")
    return "\n".join(rows)


def plan_functions():
    """Without annotations, which describe the host's side of a call."""
    lines = []
    for name, function in sorted(surface.FUNCTIONS.items(), key=lambda item: ("." in item[0], item[0])):
        parameters = [each.replace(annotation=each.empty) for each in function.signature.parameters.values()]
        lines.append(declaration(name, inspect.Signature(parameters)))
    guide = "[Writing plans](../plans.md#what-a-plan-can-call) says what each does, and describes `param`."
    return guide + "\n\n" + block("\n".join(lines))


def declaration(name, callable_or_signature):
    is_signature = isinstance(callable_or_signature, inspect.Signature)
    signature = callable_or_signature if is_signature else inspect.signature(callable_or_signature)
    parameters, is_after_star = [], False
    for each in signature.parameters.values():
        keywords = unpacked(each.annotation)
        if (each.kind is each.KEYWORD_ONLY or keywords) and not is_after_star:
            parameters.append("*")
        is_after_star = each.kind >= each.VAR_POSITIONAL
        if keywords:
            parameters += [f"{keyword}: {type_name(annotation)} = ..." for keyword, annotation in keywords.items()]
        elif each.name not in ("self", "cls"):
            parameters.append(parameter(each))
    has_result = signature.return_annotation is not signature.empty and not inspect.isclass(callable_or_signature)
    result = f" -> {type_name(signature.return_annotation)}" if has_result else ""
    line = f"{name}({', '.join(parameters)}){result}"
    return (
        line if len(line) <= WIDTH else f"{name}(\n" + "".join(f"    {each},\n" for each in parameters) + f"){result}"
    )


def unpacked(annotation):
    """The keywords of `**options: Unpack[Keywords]`."""
    return typing.get_args(annotation)[0].__annotations__ if typing.get_origin(annotation) is typing.Unpack else {}


def parameter(each):
    stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
    annotation = "" if each.annotation is each.empty else f": {type_name(each.annotation)}"
    default = repr(each.default) if isinstance(each.default, str | int | float | tuple | None) else "..."
    return (
        stars
        + each.name
        + annotation
        + ("" if each.default is each.empty else (" = " if annotation else "=") + default)
    )


def type_name(annotation):
    """Spelled the same on every version of Python, and without the private modules that classes are defined in."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, type(int | str)):
        return " | ".join(map(type_name, arguments))
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is typing.Annotated:
        return type_name(arguments[0])
    if origin:
        return f"{type_name(origin)}[{', '.join(map(type_name, arguments))}]"
    if isinstance(annotation, list):
        return f"[{', '.join(map(type_name, annotation))}]"
    if isinstance(annotation, str | typing.ForwardRef):
        return re.sub(r"\b(planloom|builtins)\.(\w+\.)*", "", getattr(annotation, "__forward_arg__", annotation))
    if annotation in (None, type(None), ...):
        return "..." if annotation is ... else "None"
    library = annotation.__module__.partition(".")[0]
    return f"{library}.{annotation.__name__}" if library in LIBRARIES else annotation.__name__


def docstring(thing):
    # A dataclass with no docstring is given its own signature as one.
    is_generated = dataclasses.is_dataclass(thing) and thing.__doc__.startswith(f"{thing.__name__}(")
    return "" if is_generated else inspect.cleandoc(thing.__doc__ or "")


def block(code):
    return f"```text\n{code}\n```"


def current_pages():
    references = {"cli.md": commands, "settings.md": settings, "python.md": python}
    return {
        DOCS / name: (DOCS / name).read_text(encoding="utf-8").partition(HEADING)[0] + HEADING + reference()
        for name, reference in references.items()
    }


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text, encoding="utf-8")
