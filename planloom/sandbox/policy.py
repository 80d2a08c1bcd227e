"""Finds what is wrong with a plan's source without running it.

The policy only refuses. RestrictedPython's guards on attributes, items, iteration and assignment are all off,
because they change results and cost two to five times CPython's time. What remains of it is the rule that
syntax which nobody has reviewed is refused.
"""

import ast
import os
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType

from RestrictedPython import RestrictingNodeTransformer

from planloom.errors import PlanloomError
from planloom.sandbox.allowed import (
    REFUSED_ATTRIBUTES,
    REFUSED_BUILTINS,
    allowed_imports,
    attribute_refusal,
    import_refusal,
)
from planloom.sandbox.records import KB, Limits, limit_message

FILENAME = "<plan>"
# Levels of the syntax tree, where each `elif` and each operator in a chain is one. CPython fails at about 1,000.
MAX_NESTING = 500
# CPython compares each keyword of a call with every other.
MAX_KEYWORDS = 2000

_TOO_DEEP = f"The plan is nested more than {MAX_NESTING} levels deep. Split the longest expression or chain of elifs."

# Ordinary Python that RestrictedPython rewrites, refuses or doesn't know.
_ORDINARY = frozenset(
    {
        *("Module", "Assign", "AugAssign", "AnnAssign", "Subscript", "For", "comprehension", "With", "Nonlocal"),
        *("FunctionDef", "Lambda", "ClassDef", "ExceptHandler", "TryStar"),
        *("AsyncFunctionDef", "AsyncFor", "AsyncWith", "Await", "TypeAlias", "TypeVar", "TypeVarTuple", "ParamSpec"),
        *("Match", "match_case", "MatchValue", "MatchSingleton", "MatchSequence", "MatchMapping", "MatchStar"),
        *("MatchAs", "MatchOr"),
    }
)
_changing_filters = threading.Lock()
# Not `forks.lock`, because the warm parent imports this module, and its forks must stay quick.
os.register_at_fork(after_in_child=_changing_filters._at_fork_reinit)  # type: ignore[attr-defined]


@dataclass(frozen=True, order=True)
class Problem:
    line: int
    type: str
    message: str


class RefusedError(PlanloomError):
    """The source can't be run."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = sorted(set(problems))


def check(source: str, imports: Iterable[str] = (), *, limits: Limits | None = None) -> list[tuple[int, str]]:
    """Each syntax error and refusal in `source`, as (line, message). Nothing is run."""
    try:
        check_size(source, limits or Limits())
        tree = parse(source, allowed_imports(imports))
        _flatten_finally(tree)
        compile_tree(tree)
    except RefusedError as refusal:
        return [
            (problem.line, f"SyntaxError: {problem.message}" if problem.type == "SyntaxError" else problem.message)
            for problem in refusal.problems
        ]
    return []


def check_size(source: str, limits: Limits) -> None:
    if len(source.encode(errors="replace")) > limits.max_source_kb * KB:
        raise RefusedError(Problem(1, "LimitError", limit_message(limits, "max_source_kb")))


def parse(source: str, allowed: list[str]) -> ast.Module:
    """The syntax tree of a source that the policy accepts."""
    tree = _syntax_tree(source)
    if problems := _Policy(allowed).review(tree):
        raise RefusedError(*problems)
    return tree


def imports_any(source: str, packages: Collection[str]) -> bool:
    """Whether the plan has a statement that imports from one of these. One that can't be parsed has none."""
    if not any(name in source for name in packages):
        return False
    try:
        nodes = list(ast.walk(_syntax_tree(source)))
    except RefusedError:
        return False
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return any(module.partition(".")[0] in packages for module in modules)


def _syntax_tree(source: str) -> ast.Module:
    tree = _compiled(lambda: ast.parse(source.removeprefix("\ufeff"), FILENAME))
    assert isinstance(tree, ast.Module)
    return tree


def compile_tree(tree: ast.Module) -> CodeType:
    code = _compiled(lambda: compile(tree, FILENAME, "exec", dont_inherit=True))
    assert isinstance(code, CodeType)
    return code


@contextmanager
def quiet_compiler() -> Iterator[None]:
    """A doubtful escape such as "\\d" works, and a warning about it belongs on nobody's terminal."""
    # Two threads that changed the filters at once could leave each other's in place.
    with _changing_filters, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=FILENAME)
        yield


def _compiled(stage: Callable[[], object]) -> object:
    try:
        with quiet_compiler():
            return stage()
    except SyntaxError as error:
        raise RefusedError(Problem(max(error.lineno or 1, 1), "SyntaxError", error.msg)) from None
    except ValueError as error:
        raise RefusedError(Problem(1, "SyntaxError", str(error))) from None
    except (RecursionError, MemoryError):
        # The parser reports the overflow of its own stack as MemoryError.
        raise RefusedError(Problem(1, "LimitError", _TOO_DEEP)) from None


def _flatten_finally(tree: ast.Module) -> None:
    """The compiler copies a `finally` block for each way out of it, which is exponential when they nest."""
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Try | ast.TryStar) and node.finalbody:
            (node.orelse if node.handlers else node.body).extend(node.finalbody)
            node.finalbody = [ast.copy_location(ast.Pass(), node)]


class _Policy(RestrictingNodeTransformer):  # type: ignore[misc]
    def __init__(self, allowed: list[str]) -> None:
        super().__init__()
        self._allowed = allowed
        self._problems: list[Problem] = []
        self._refused_names: list[ast.Name] = []

    def review(self, tree: ast.Module) -> list[Problem]:
        # A loop, because the inherited recursion would overflow on a chain of 300 elifs.
        pending: list[tuple[ast.AST, int, int]] = [(tree, 0, 1)]
        while pending:
            node, depth, line = pending.pop()
            line = getattr(node, "lineno", line)
            if depth > MAX_NESTING:
                return [Problem(line, "LimitError", _TOO_DEEP)]
            if type(node).__name__ not in _ORDINARY:
                self.visit(node)
            pending.extend((child, depth + 1, line) for child in ast.iter_child_nodes(node))
        # `open = row["open"]` is the plan's own variable.
        own = set(_bound_names(tree)) if self._refused_names else set()
        for name in self._refused_names:
            if name.id not in own:
                self.error(name, f"A plan can't use {name.id}. {REFUSED_BUILTINS[name.id]}")
        return self._problems

    def node_contents_visit(self, node: ast.AST) -> ast.AST:
        return node

    def error(self, node: ast.AST, info: str) -> None:
        self._problems.append(Problem(getattr(node, "lineno", 1), "PolicyError", info))

    def visit_Name(self, node: ast.Name) -> None:
        if node.id in REFUSED_BUILTINS:
            self._refused_names.append(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self._check_attributes(node, [node.attr])

    def visit_MatchClass(self, node: ast.MatchClass) -> None:
        self._check_attributes(node, node.kwd_attrs)

    def visit_Call(self, node: ast.Call) -> None:
        if len(node.keywords) > MAX_KEYWORDS:
            self.error(node, f"A call has more than {MAX_KEYWORDS:,} keywords. Pass a dict.")

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            if refusal := import_refusal(alias.name, (), self._allowed):
                self.error(node, refusal)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        names = [alias.name for alias in node.names]
        if refusal := import_refusal("." * node.level + (node.module or ""), names, self._allowed):
            self.error(node, refusal)
        self._check_attributes(node, names)

    def _check_attributes(self, node: ast.AST, names: list[str]) -> None:
        for name in REFUSED_ATTRIBUTES.intersection(names):
            self.error(node, attribute_refusal(name))


def _bound_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.alias(asname=str(name)):
                yield name
            case ast.ImportFrom(module="re", names=[ast.alias(name="*")]):
                yield "compile"
            case _ if isinstance(bound := getattr(node, "name", None), str):
                yield bound
