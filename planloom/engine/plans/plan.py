"""A plan: one Python file whose docstring is its goal and whose `# %%` lines open its steps.

Everything about a plan is read from its source without running it, so prose and code can't drift apart.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from planloom.engine.plans.params import Param, declared_params
from planloom.errors import UsageError
from planloom.sandbox.policy import FILENAME, quiet_compiler
from planloom.values import jsonable

_STEP = re.compile(r"# ?%%(?:\s+(.*))?")
_LINE_END = re.compile(r"\r\n|\r|\n")
_FILE_NAME = re.compile(r"[\w./~-]{1,1000}\.py")
_READS = ("get_table_artifact", "get_text_artifact", "executor.get_artifact")
STORES = ("store_table_artifact", "store_text_artifact", "store_chart_artifact", "executor.store_artifact")
QUERIES = ("run_sql", "executor.run_sql")
_ARTIFACT_IN_SQL = re.compile(r"""(?i)'(?:[^']|'')*'|--.*|\bartifacts"?\s*\.\s*(?:"([^"]+)"|(\w+))""")
# Parsing takes some hundred times the source's size in memory. The sandbox refuses a plan long before this.
_MAX_PARSED_CHARACTERS = 8_000_000


@dataclass(frozen=True)
class Plan:
    """A Python program, with its goal and steps in prose. A saved plan also has a `name` and a `version`.

    `shared_by` is the owner of a saved plan that is someone else's. It is empty for the workspace's own.
    """

    source: str
    name: str | None = field(default=None, compare=False, kw_only=True)
    version: int | None = field(default=None, compare=False, kw_only=True)
    shared_by: str | None = field(default=None, compare=False, kw_only=True, repr=False)

    @cached_property
    def goal(self) -> str:
        """The docstring: the goal, then any assumptions."""
        return ast.get_docstring(self._tree) or ""

    @property
    def steps(self) -> list[str]:
        return list(self._steps.values())

    @property
    def params(self) -> dict[str, Param]:
        return declared_params(self._tree)[0]

    @property
    def reads(self) -> list[str]:
        """The artifacts that it names by a literal and doesn't make first."""
        return list(artifact_reads(self))

    def to_dict(self) -> dict[str, Any]:
        described = {"source": self.source, "goal": self.goal, "steps": self.steps, "reads": self.reads}
        params = {name: jsonable({**vars(param), "type": param.type.__name__}) for name, param in self.params.items()}
        shared = {} if self.shared_by is None else {"shared_by": self.shared_by}
        return {**described, "params": params, "name": self.name, "version": self.version, **shared}

    def __str__(self) -> str:
        return self.source

    def _repr_html_(self) -> str:
        from planloom.display import notebook

        return notebook.html("plan", plan=self)

    @cached_property
    def _tree(self) -> ast.Module:
        """Empty for a source that doesn't parse: saying why is the sandbox's job."""
        try:
            with quiet_compiler():
                return ast.parse(self.source if len(self.source) < _MAX_PARSED_CHARACTERS else "", FILENAME)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.Module([], [])

    @cached_property
    def _steps(self) -> dict[int, str]:
        inside = {line for node in self._tree.body for line in range(node.lineno, (node.end_lineno or 0) + 1)}
        steps: dict[int, str] = {}
        for number, line in enumerate(_LINE_END.split(self.source), 1):
            if number not in inside and (marker := _STEP.fullmatch(line.rstrip())):
                steps[number] = marker[1] or f"Step {len(steps) + 1}"
        return steps


@dataclass(frozen=True)
class Problem:
    """Something that would stop a plan, found without running it."""

    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


def as_plan(plan: "Plan | str | Path") -> Plan:
    if isinstance(plan, Plan):
        return plan
    if isinstance(plan, str):
        # By its look alone: text may come from a client, and must never make a file be read.
        if _FILE_NAME.fullmatch(plan):
            raise UsageError(f'"{plan}" names a file, but text is taken as source. Give its contents, or a Path.')
        return Plan(plan.removeprefix("\ufeff"))
    if not isinstance(plan, Path):
        raise UsageError(f"A plan is a Plan, source text or a Path, not {type(plan).__name__}.")
    try:
        return Plan(plan.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"The plan {plan} can't be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise UsageError(f"The plan {plan} is not UTF-8 text. Save it as UTF-8.") from None


def syntax_tree(plan: Plan) -> ast.Module:
    return plan._tree


def step_lines(plan: Plan) -> tuple[int, ...]:
    return tuple(plan._steps)


def step_title(plan: Plan, index: int | None) -> str | None:
    return plan.steps[index] if index is not None and 0 <= index < len(plan._steps) else None


def named_calls(plan: Plan) -> Iterator[tuple[str, ast.Call]]:
    """Each call of `name(...)` or `name.attribute(...)`, in the order in which the calls end in the source."""
    calls = [node for node in ast.walk(plan._tree) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda node: (node.end_lineno, node.end_col_offset)):
        match call.func:
            case ast.Name(name):
                yield name, call
            case ast.Attribute(ast.Name(name), attribute):
                yield f"{name}.{attribute}", call


def literal_text(plan: Plan, call: ast.Call, position: int | None, keyword: str) -> str | None:
    """An argument that is literal text, or a name that the plan binds once, to literal text."""
    node = next((word.value for word in call.keywords if word.arg == keyword), None)
    if node is None and position is not None and position < len(call.args):
        node = call.args[position]
    if isinstance(node, ast.Name):
        node = _only_value(plan._tree, node.id)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _only_value(tree: ast.Module, name: str) -> ast.expr | None:
    stores = [
        node
        for node in ast.walk(tree)
        if (isinstance(node, ast.Name) and node.id == name and not isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.arg) and node.arg == name)
    ]
    assignments = (node for node in tree.body if isinstance(node, ast.Assign) and node.targets == stores)
    return next((node.value for node in assignments), None)


def inside_functions(plan: Plan) -> set[ast.AST]:
    """A function's body runs when it is called, so its place in the source says nothing of the order."""
    functions = (node for node in ast.walk(plan._tree) if isinstance(node, ast.FunctionDef | ast.Lambda))
    return {inner for function in functions for inner in ast.walk(function)}


def artifact_reads(plan: Plan) -> dict[str, int]:
    """The artifacts that the plan needs and doesn't make, each with the line that first reads it."""
    deferred, calls = inside_functions(plan), list(named_calls(plan))
    stores = [(literal_text(plan, call, 0, "identifier"), call) for name, call in calls if name in STORES]
    made = {identifier for identifier, call in stores if call in deferred}
    ever_made = {identifier for identifier, _ in stores}
    reads: dict[str, int] = {}
    for name, call in calls:
        if name in STORES:
            made.add(literal_text(plan, call, 0, "identifier"))
        for identifier in _identifiers_read(plan, name, call):
            if identifier and identifier not in (ever_made if call in deferred else made):
                reads.setdefault(identifier, call.lineno)
    return reads


def _identifiers_read(plan: Plan, name: str, call: ast.Call) -> list[str | None]:
    if name in _READS:
        return [literal_text(plan, call, 0, "identifier")]
    if name in QUERIES and not any(word.arg == "source" for word in call.keywords):
        return [quoted or bare for quoted, bare in _ARTIFACT_IN_SQL.findall(literal_text(plan, call, 0, "sql") or "")]
    return []
