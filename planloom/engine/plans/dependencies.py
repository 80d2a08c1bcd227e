"""Reads from a sound plan what it needs of its workspace: the record that drift is measured against."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from planloom.data.names import in_quotes
from planloom.engine.plans.check import exposed_calls, literal_cell_reads, literal_queries
from planloom.engine.plans.drift import (
    ArtifactDependency,
    CellsDependency,
    Dependencies,
    QueryDependency,
    ToolDependency,
    ViewDependency,
)
from planloom.engine.plans.environment import Environment, bound_names, tools_for
from planloom.engine.plans.plan import Plan, artifact_reads, literal_text, named_calls, syntax_tree
from planloom.errors import ToolError

_STAR = re.compile(r"(?i)(\b(select|distinct|all)|[,.])\s*\*|^\s*from\b")
_CHANGES_SCHEMA = re.compile(r"(?i)\b(create|alter)\b")


def dependencies_of(env: Environment, plan: Plan) -> Dependencies:
    needs = Dependencies(
        tools=list(_tools(env, plan)), queries=list(_queries(env, plan)), artifacts=list(_artifacts(env, plan))
    )
    if views := _views(env, plan):
        needs["views"] = views
    if cells := list(literal_cell_reads(env, plan, exposed_calls(plan))):
        needs["cells"] = [CellsDependency(line=line, table=table) for line, table in cells]
    if files := dict(_files(env, plan)):
        needs["files"] = files
    return needs


def _files(env: Environment, plan: Plan) -> Iterator[tuple[str, list[str]]]:
    for folder in env.sources.folders:
        with suppress(ToolError):
            files = folder.files()
            if _has_word(plan.source, folder.name) or any(Path(file).stem in plan.source for file in files):
                yield folder.name, files


def _views(env: Environment, plan: Plan) -> list[ViewDependency]:
    """From any text in the code, since a query may be built from parts."""
    nodes = list(ast.walk(syntax_tree(plan)))
    prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
    found: dict[str, ViewDependency] = {}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in prose:
            for view in env.sources.views_in(node.value):
                new = ViewDependency(line=node.lineno, name=view.name, digest=view.digest, columns=[])
                needed = found.setdefault(view.name, new)
                if _has_word(node.value, view.label):
                    rest = re.sub(rf"(?i){re.escape(view.label)}\b", "", node.value)
                    named = [name for name in env.sources.view_columns(view.name) if _has_word(rest, name)]
                    needed["columns"] = sorted({*needed["columns"], *named})
    return list(found.values())


def _tools(env: Environment, plan: Plan) -> Iterator[ToolDependency]:
    tree, tools = syntax_tree(plan), tools_for(env.tools, plan)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for name in sorted({node.id for node in names}.intersection(tools) - bound_names(tree)):
        parameters = tools[name].signature.parameters
        yield ToolDependency(
            line=min(node.lineno for node in names if node.id == name),
            name=name,
            fingerprint=tools[name].fingerprint,
            parameters=list(parameters),
            required=[each.name for each in parameters.values() if each.default is each.empty],
        )


def _queries(env: Environment, plan: Plan) -> Iterator[QueryDependency]:
    writes = [literal_text(plan, call, 0, "sql") for name, call in named_calls(plan) if name == "write_sql"]
    if any(sql is None or _CHANGES_SCHEMA.search(sql) for sql in writes):
        return
    for line, sql, source in literal_queries(plan, exposed_calls(plan)):
        for query, where in [(sql, source), *((probe, None) for probe in _star_probes(env, plan, sql, source))]:
            if not env.sources.problems(query, source=where):
                yield QueryDependency(line=line, sql=query, source=where)


def _star_probes(env: Environment, plan: Plan, sql: str, source: str | None) -> Iterator[str]:
    """`SELECT *` names no column, so each one that the Python goes on to name gets a query of its own."""
    if not _STAR.search(sql):
        return
    mentioned = _mentioned(plan)
    for described in env.sources.catalog().sources:
        if source is None or source.casefold() == described.name.casefold():
            for table in described.tables:
                if _has_word(sql, table.name):
                    used = [column.name for column in table.columns if column.name in mentioned]
                    yield from (f"SELECT {in_quotes(column)} FROM {table.sql_name}" for column in sorted(used))


def _artifacts(env: Environment, plan: Plan) -> Iterator[ArtifactDependency]:
    calls, mentioned = exposed_calls(plan), _mentioned(plan)
    lines = {call.lineno for _, call in calls}
    present = {artifact.identifier: artifact for artifact in env.artifacts.list()}
    for identifier, line in artifact_reads(plan).items():
        if line in lines and (artifact := present.get(identifier)):
            sql = " ".join(sql for _, sql, _ in literal_queries(plan, calls) if _has_word(sql, identifier))
            columns = sorted(column for column in artifact.columns if column in mentioned or _has_word(sql, column))
            yield ArtifactDependency(line=line, identifier=identifier, kind=artifact.kind, columns=columns)


def _mentioned(plan: Plan) -> set[object]:
    """What may name a column in Python: `row["total"]` or `frame.total`."""
    nodes = list(ast.walk(syntax_tree(plan)))
    literals = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return {*literals, *(node.attr for node in nodes if isinstance(node, ast.Attribute))}


def _has_word(sql: str, word: str) -> bool:
    return re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", sql) is not None
