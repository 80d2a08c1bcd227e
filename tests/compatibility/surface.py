"""All that a program can be written against, as a sorted list of facts. `make snapshot` runs this to record them.

A fact is `subject: statement`. Adding to the product only adds facts, so comparing two releases is comparing sets.
"""

import inspect
import re
import sys
import tempfile
from functools import cached_property
from itertools import groupby
from pathlib import Path

from typer.main import get_command

import planloom
from planloom.artifacts.lineage import Lineage
from planloom.engine.execution.diff import RunDiff
from planloom.engine.execution.functions import FUNCTIONS
from planloom.engine.settings import DECLARATIONS, Settings
from planloom.engine.workspace.corrections import Correction, Corrections
from planloom.evals.scoring import Outcome
from planloom.evals.suite import Case
from planloom.interfaces.cli.app import create_cli
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.mcp.tools import Tools
from planloom.interfaces.server import create_app

SNAPSHOT = Path(__file__).with_name("surface.txt")
# Annotations name these without importing them.
LAZY = {each.__name__: each for each in (Correction, Corrections, Lineage, RunDiff)}
# Planloom makes these, so their fields are public and their constructors are not.
RECORDS = {"Answer", "Artifact", "Call", "Event", "Run"}


def facts():
    return sorted({*python(), *plans(), *settings(), *commands(), *routes(), *assistants_tools()})


def python():
    exported = [getattr(planloom, name) for name in planloom.__all__]
    for each in exported:
        name = each.__name__
        yield f"python planloom: has {name}"
        if not inspect.isclass(each):
            yield from arguments(f"python {name}()", each)
        elif issubclass(each, Exception):
            yield from (f"python {name}: is a {base.__name__}" for base in each.__mro__[1:-3])
        elif name not in RECORDS and name != "Model":
            yield from arguments(f"python {name}()", each)
    for kind in classes():
        for name, member in members(kind):
            yield f"python {kind.__name__}: has {name}"
            if inspect.isfunction(member):
                yield from arguments(f"python {kind.__name__}.{name}()", member)


def classes():
    """The exported classes, and every class of ours that they lead to."""
    exported = [getattr(planloom, name) for name in planloom.__all__]
    waiting, seen = [each for each in exported if inspect.isclass(each)] + named(planloom.evaluate), set()
    waiting += [Case, Outcome]  # What a scorer is given.
    while waiting:
        if (kind := waiting.pop()) not in seen:
            seen.add(kind)
            for _, member in members(kind):
                waiting += named(member, kind)
    return seen


def members(kind):
    """Each public name, with its function or its field. Pydantic's and Python's own are left out."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("planloom"):
            found |= {name: getattr(member, "__func__", member) for name, member in vars(base).items()}
            found |= inspect.get_annotations(base)
    return [(name, member) for name, member in found.items() if not name.startswith(("_", "model_config"))]


def named(member, kind=None):
    """Planloom's classes that a field holds, or that a function or a property gives."""
    member = member.fget if isinstance(member, property) else member
    member = member.func if isinstance(member, cached_property) else member
    home = inspect.unwrap(member) if inspect.isfunction(member) else kind
    annotation = member.__annotations__.get("return") if inspect.isfunction(member) else member
    known = LAZY | vars(sys.modules[home.__module__])
    # A name after a library's prefix is not ours, even where we have a class of that name, as with `pa.Table`.
    words = re.findall(r"\w+", re.sub(r"\b(pa|pd|pyarrow|pandas)\.[\w.]+", "", str(annotation)))
    classes = [known.get(word) for word in words]
    return [each for each in classes if inspect.isclass(each) and each.__module__.startswith("planloom.")]


def arguments(called, function, skip=("self", "cls")):
    signature = function if isinstance(function, inspect.Signature) else inspect.signature(function)
    yield f"{called}: can be called"
    for position, each in enumerate(each for each in signature.parameters.values() if each.name not in skip):
        if each.kind is each.VAR_KEYWORD:
            keywords = [getattr(inner, "__annotations__", {}) for inner in getattr(each.annotation, "__args__", ())]
            yield from (f"{called}: takes {name}=" for name in (keywords[0] if keywords else ["any keyword"]))
            continue
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{called}: takes {each.name} at {position}"
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{called}: takes {each.name}="
        if each.default is each.empty and each.kind is not each.VAR_POSITIONAL:
            yield f"{called}: requires {each.name}"
        elif isinstance(each.default, str | int | float | None):
            yield f"{called}: {each.name} defaults to {each.default!r}"


def plans():
    for name, function in FUNCTIONS.items():
        yield from arguments(f"plan {name}()", function.signature)


def settings():
    yield from (f"planloom.toml: has {name}" for name in (*DECLARATIONS, *Settings.model_fields))
    for name, field in Settings.model_fields.items():
        yield f"planloom.toml: {name} defaults to {field.default!r}"


def contexts(command=None, name="planloom", parent=None):
    """A context for every command and group, in the order of --help."""
    command = command or get_command(create_cli())
    context = command.context_class(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    for child_name, child in getattr(command, "commands", {}).items():
        yield from contexts(child, child_name, context)


def commands():
    for context in contexts():
        name = f"command {context.command_path}"
        yield f"{name}: can be called"
        positional = [each for each in context.command.params if each.param_type_name == "argument"]
        for each in context.command.params:
            spellings = (
                [f"argument {positional.index(each)}"] if each in positional else each.opts + each.secondary_opts
            )
            yield from (f"{name}: takes {spelling}" for spelling in spellings)
            if each.required:
                yield f"{name}: requires {spellings[0]}"


def routes():
    with tempfile.TemporaryDirectory() as folder, planloom.Engine(folder) as engine:
        document = create_app(engine, "unused", Limits()).openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield f"{route}: can be called"
            for each in operation.get("parameters", ()):
                yield f"{route}: takes {each['name']} in its {each['in']}"
                if each["required"]:
                    yield f"{route}: requires {each['name']}"
            yield from (f"{route}: takes {name}" for name in references(operation.get("requestBody")))
            for status, response in operation["responses"].items():
                if status.startswith("2"):
                    yield from (f"{route}: gives {name}" for name in references(response))
    bodies = [operation.get("requestBody") for each in document["paths"].values() for operation in each.values()]
    for name, schema in document["components"]["schemas"].items():
        yield from (f"json {name}: has {field}" for field in schema.get("properties", ()))
        if name in references(bodies):
            yield from (f"json {name}: requires {field}" for field in schema.get("required", ()))


def references(part):
    return re.findall(r"#/components/schemas/([\w.-]+)", str(part))


def assistants_tools():
    for name, member in members(Tools):
        if inspect.iscoroutinefunction(member):
            found = arguments(f"mcp {name}", member, skip=("self", "context"))
            yield from (fact for fact in found if not re.search(r" at \d+$", fact))


def subject(fact):
    return fact.partition(": ")[0]


def write(path, facts):
    """A line for each subject."""
    statements = {name: [fact.partition(": ")[2] for fact in own] for name, own in groupby(facts, subject)}
    path.write_text("".join(f"{name}: {'; '.join(own)}\n" for name, own in statements.items()), encoding="utf-8")


def read(path):
    lines = [line.partition(": ") for line in path.read_text(encoding="utf-8").splitlines()]
    return [f"{name}: {statement}" for name, _, own in lines for statement in own.split("; ")]


def breaks(released, current):
    """The facts by which a program written against `released` could fail on `current`."""
    subjects = set(map(subject, released))
    gone = [f"no longer {fact}" for fact in set(released) - set(current) if ": requires " not in fact]
    new = [
        f"now {fact}" for fact in set(current) - set(released) if ": requires " in fact and subject(fact) in subjects
    ]
    return sorted(gone + new)


if __name__ == "__main__":
    write(SNAPSHOT, facts())
