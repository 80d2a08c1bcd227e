"""What would stop a plan, found without running it.

A problem keeps the planner's plan from running, so a false alarm is worse than a miss: whatever depends on values
known only at run time is passed over, and so are code that can never run and any failure that the plan is
ready to catch.
"""

import ast
import inspect
import re
from collections.abc import Iterator, Mapping

from planloom import sandbox
from planloom.artifacts import Artifact
from planloom.engine.plans.arguments import argument_fault, bare
from planloom.engine.plans.drift import drift, harmless_changes, redefined_views
from planloom.engine.plans.environment import Environment, bound_names, tools_for
from planloom.engine.plans.params import declared_params
from planloom.engine.plans.plan import (
    QUERIES,
    STORES,
    Plan,
    Problem,
    artifact_reads,
    inside_functions,
    literal_text,
    named_calls,
    syntax_tree,
)
from planloom.engine.plans.reachability import last_word, reachable, reached
from planloom.errors import NotFoundError, UsageError, suggest

_CATCH_NAME_ERROR = {"NameError", "Exception", "BaseException"}
_CHANGES_ONLY_ROWS = re.compile(r"(?i)\s*(insert|update|delete)\b[^;]*;?\s*")

_Calls = list[tuple[str, ast.Call]]


def check(env: Environment, plan: Plan, *, thread: str | None = None) -> list[Problem]:
    """The problems and any drift, in line order. Artifacts are looked for in `thread`, then in the workspace."""
    env.repos.threads.require(thread)
    tree = syntax_tree(plan)
    functions = {**env.functions, **{name: tool.signature for name, tool in tools_for(env.tools, plan).items()}}
    limits = sandbox.Limits(max_source_kb=env.max_source_kb)
    faults = [*sandbox.check(plan.source, env.imports, limits=limits), *declared_params(tree)[1]]
    problems = [Problem(line, message) for line, message in faults] + drift(env, plan)
    if not any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree)):
        refused = {problem.line for problem in problems}
        # A wrong name or call is wrong in any branch. A table or an artifact may be just what the branch tests for.
        possible, sure, exposed = reachable(tree), reached(tree), exposed_calls(plan)
        calls = [(name, call) for name, call in exposed if call in sure]
        problems += (found for found in _unknown_names(tree, functions, possible) if found.line not in refused)
        problems += _wrong_arguments([(name, call) for name, call in exposed if call in possible], functions)
        problems += _wrong_queries(env, plan, _before_changes(env, plan, calls))
        problems += _wrong_artifacts(env, plan, calls, thread)
    problems += [*harmless_changes(env, plan), *redefined_views(env, plan)]
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.line)


def exposed_calls(plan: Plan) -> _Calls:
    """The calls of names that the plan doesn't define, and whose failure it doesn't catch."""
    guards = _guards(syntax_tree(plan))
    return [(name, call) for name, call in _host_calls(plan) if call not in guards]


def _host_calls(plan: Plan) -> _Calls:
    bound = bound_names(syntax_tree(plan))
    return [(name, call) for name, call in named_calls(plan) if name.partition(".")[0] not in bound]


def _guards(tree: ast.Module) -> dict[ast.AST, set[str]]:
    """For each node whose failure the plan may catch, the exceptions that it names there."""
    definitions: dict[str, list[ast.AST]] = {}
    pending: list[tuple[ast.AST, set[str]]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            definitions.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            definitions.setdefault(ast.unparse(node.targets[0]), []).append(node.value)
        elif isinstance(node, ast.Try | ast.TryStar | ast.With) and (caught := _caught(node)):
            pending += [(statement, caught) for statement in node.body]
    guards: dict[ast.AST, set[str]] = {}
    while pending:
        top, caught = pending.pop()
        if caught <= guards.get(top, set()):
            continue
        for node in ast.walk(top):
            guards.setdefault(node, set()).update(caught)
            # A function that is called under a guard runs under it.
            if isinstance(node, ast.Name | ast.Attribute):
                pending += [(definition, caught) for definition in definitions.get(last_word(node), [])]
    return guards


def _caught(node: ast.Try | ast.TryStar | ast.With) -> set[str]:
    if isinstance(node, ast.With):
        managers = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
        kinds = [kind for call in managers if last_word(call.func) == "suppress" for kind in call.args]
    else:
        kinds = [handler.type or ast.Name("BaseException") for handler in node.handlers]
    return {last_word(part) for kind in kinds for part in ast.walk(kind)} - {""}


def _unknown_names(tree: ast.Module, functions: Mapping[str, object], nodes: set[ast.AST]) -> Iterator[Problem]:
    guards = _guards(tree)
    known = {*bound_names(tree), *sandbox.PLAN_BUILTINS, *(name.partition(".")[0] for name in functions)}
    # Whether an annotation is evaluated depends on where it stands, and on the version of Python.
    hints = (getattr(node, field, None) for node in ast.walk(tree) for field in ("annotation", "returns"))
    annotations = {node for hint in hints if hint for node in ast.walk(hint)}
    names = [node for node in nodes - annotations if isinstance(node, ast.Name)]
    for node in sorted(names, key=lambda node: (node.lineno, node.col_offset)):
        if node.id in known or node.id.startswith("__") or guards.get(node, set()) & _CATCH_NAME_ERROR:
            continue
        yield Problem(node.lineno, f'The name "{node.id}" is not defined.{_fix(node.id, known)}')
        known.add(node.id)


def _fix(name: str, known: set[str]) -> str:
    if module := {"pd": "pandas", "np": "numpy", "pa": "pyarrow"}.get(name):
        return f" Add `import {module} as {name}`."
    if name in sandbox.allowed_imports(()):
        return f" Add `import {name}`."
    if name == "write_sql":
        return " It exists only where a source is declared writable."
    if name == "read_cells":
        return " It exists only where a source is a file or a folder."
    return suggest(name, sorted(known))


def _wrong_arguments(calls: _Calls, functions: Mapping[str, inspect.Signature]) -> Iterator[Problem]:
    for name, call in calls:
        if name in functions:
            if fault := argument_fault(functions[name], call):
                yield Problem(call.lineno, f"{name}: {fault} The signature is {name}{bare(functions[name])}.")
        # `executor.print` stays inside the sandbox, so the host has no signature for it.
        elif name.startswith("executor.") and name != "executor.print":
            yield Problem(call.lineno, f'There is no function "{name}".{suggest(name, functions)}')


def _before_changes(env: Environment, plan: Plan, calls: _Calls) -> _Calls:
    """The calls that come before any write or action, which may make the very tables that the plan then reads."""
    writes = [(call, literal_text(plan, call, 0, "sql")) for name, call in named_calls(plan) if name == "write_sql"]
    harmless = {call.func for call, sql in writes if _CHANGES_ONLY_ROWS.fullmatch(sql or "")}
    changers = {"write_sql", *(name for name, tool in env.tools.at_hand().items() if tool.is_action)}
    nodes = ast.walk(syntax_tree(plan))
    lines = [
        node.lineno for node in nodes if isinstance(node, ast.Name) and node.id in changers and node not in harmless
    ]
    if not lines:
        return calls
    deferred = inside_functions(plan)
    return [(name, call) for name, call in calls if call not in deferred and (call.end_lineno or 0) < min(lines)]


def _wrong_queries(env: Environment, plan: Plan, calls: _Calls) -> Iterator[Problem]:
    for line, sql, source in literal_queries(plan, calls):
        yield from (Problem(line, message) for message in env.sources.problems(sql, source=source))
    for line, table in literal_cell_reads(env, plan, calls):
        yield from (Problem(line, message) for message in env.sources.cell_problems(table))


def literal_cell_reads(env: Environment, plan: Plan, calls: _Calls) -> Iterator[tuple[int, str]]:
    """The line and table of each `read_cells` that is known before the plan runs."""
    for name, call in calls:
        if name == "read_cells" and name in env.functions and (table := literal_text(plan, call, 0, "table")):
            yield call.lineno, table


def literal_queries(plan: Plan, calls: _Calls) -> Iterator[tuple[int, str, str | None]]:
    """The line, SQL and source of each query that is known before the plan runs."""
    for name, call in calls:
        if name not in QUERIES or (sql := literal_text(plan, call, 0, "sql")) is None:
            continue
        source = literal_text(plan, call, None, "source")
        if source is not None or all(word.arg not in ("source", None) for word in call.keywords):
            yield call.lineno, sql, source


def _wrong_artifacts(env: Environment, plan: Plan, calls: _Calls, thread: str | None) -> Iterator[Problem]:
    host_calls = _host_calls(plan)
    stores = [call for name, call in host_calls if name in STORES]
    made = {literal_text(plan, call, 0, "identifier") for call in stores}
    words = {name.rpartition(".")[2] for name in STORES}
    # A computed identifier, or a store function that is passed around, may make any artifact.
    if None in made or sum(last_word(node) in words for node in ast.walk(syntax_tree(plan))) > len(stores):
        return
    # SQL names are not case-sensitive, so another spelling may yet be found.
    made_folded = {str(name).casefold() for name in made}
    lines = {call.lineno for _, call in calls} - {call.lineno for _, call in set(host_calls) - set(calls)}
    read: dict[str, Artifact] = {}
    for identifier, line in artifact_reads(plan).items():
        if identifier.casefold() in made_folded or line not in lines:
            continue
        try:
            read[identifier] = env.artifacts.get(identifier, thread=thread)
        except (NotFoundError, UsageError) as error:
            visible = [*env.artifacts.list(thread=thread), *env.artifacts.list()]
            if all(artifact.identifier.casefold() != identifier.casefold() for artifact in visible):
                hint = suggest(identifier, map(str, made))
                yield Problem(line, f'No artifact "{identifier}".{hint}' if hint else str(error))
    for line, sql, source in literal_queries(plan, calls):
        if read and source is None:
            yield from (Problem(line, message) for message in _wrong_columns(sql, read))


def _wrong_columns(sql: str, artifacts: Mapping[str, Artifact]) -> Iterator[str]:
    """Of a query that reads those artifacts and nothing else."""
    from sqlglot import exp

    from planloom.data.sql.analysis import analyse
    from planloom.data.sql.checking import unknown_columns

    query, tables = analyse(sql), {}
    for table in query.tree.find_all(exp.Table) if query.tree else ():
        artifact = artifacts.get(table.name) if table.db.casefold() == "artifacts" else None
        # A table stored from no rows has no columns to compare with.
        if artifact is None or not artifact.columns:
            return
        tables[table.name] = list(artifact.columns)
    columns = [column for names in tables.values() for column in names]
    for name in unknown_columns(query, tables) if tables else ():
        where = " or ".join(f"artifacts.{identifier}" for identifier in tables)
        yield f'No column "{name}" in {where}.{suggest(name.rpartition(".")[2], columns)}'
