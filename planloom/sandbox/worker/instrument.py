"""The three changes made to a plan's syntax tree. Only the one to `datetime64` calls adds work to a loop.

Their helpers are builtins with dunder names, so they are neither mangled in a class nor among the plan's globals.
"""

import ast
from typing import TypeVar

STEP = "__step__"
MEMORY_ERROR = "__memory_error__"
OUT_OF_MEMORY = "__out_of_memory__"
RESOLVE_NOW = "__moment__"

Node = TypeVar("Node", bound=ast.AST)


def mark_steps(tree: ast.Module, step_lines: tuple[int, ...]) -> None:
    """Announces each step before the first top-level statement below its line."""
    # The docstring and `from __future__` imports only work where they are.
    preamble = 0 if ast.get_docstring(tree, clean=False) is None else 1
    for statement in tree.body[preamble:]:
        if not (isinstance(statement, ast.ImportFrom) and statement.module == "__future__"):
            break
        preamble += 1
    marks = [_at(line, _call(STEP)) for line in step_lines]
    tree.body[preamble:] = sorted([*marks, *tree.body[preamble:]], key=lambda statement: statement.lineno)


def guard_memory(tree: ast.Module) -> None:
    """Ends the run on a MemoryError before any `except`, `finally` or context manager can swallow it."""

    def handler(line: int) -> ast.ExceptHandler:
        return _at(line, ast.ExceptHandler(ast.Name(MEMORY_ERROR, ast.Load()), None, [_call(OUT_OF_MEMORY)]))

    def guarded(body: list[ast.stmt]) -> list[ast.stmt]:
        return [ast.copy_location(ast.Try(body, [handler(body[0].lineno)], [], []), body[0])]

    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Try) and not node.finalbody:
            node.handlers.insert(0, handler(node.lineno))
        elif isinstance(node, ast.Try | ast.TryStar | ast.With | ast.AsyncWith):
            node.body = guarded(node.body)
        if isinstance(node, ast.Try | ast.TryStar) and node.finalbody:
            for clause in node.handlers:
                clause.body = guarded(clause.body)
            node.orelse = node.orelse and guarded(node.orelse)


def freeze_numpy_clock(tree: ast.Module) -> None:
    """numpy reads the clock in C for `datetime64("now")` and `datetime64("today")`, so a helper sees the text first."""
    names = {"datetime64"} | {
        node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.name == "datetime64"
    }
    for node in list(ast.walk(tree)):
        match node:
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=[first, *_]) if (
                name in names and not isinstance(first, ast.Starred)
            ):
                helper = ast.copy_location(ast.Name(RESOLVE_NOW, ast.Load()), first)
                node.args[0] = ast.copy_location(ast.Call(helper, [first], []), first)


def _call(name: str) -> ast.stmt:
    return ast.Expr(ast.Call(ast.Name(name, ast.Load()), [], []))


def _at(line: int, node: Node) -> Node:
    for part in ast.walk(node):
        vars(part).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return node
