"""What a saved plan needed when it was saved, and how its workspace has moved away from that since."""

import inspect
from collections.abc import Iterator
from typing import NotRequired, TypedDict, cast

from planloom.engine.plans.environment import Environment
from planloom.engine.plans.plan import Plan, Problem
from planloom.errors import NotFoundError, suggest
from planloom.tools import Tool
from planloom.tools.stubs import signature_text

_AGAIN = "Review the plan, then save it again."


class ToolDependency(TypedDict):
    line: int
    name: str
    fingerprint: str
    parameters: list[str]
    required: list[str]


class QueryDependency(TypedDict):
    """A query whose sources, tables and columns must all exist."""

    line: int
    sql: str
    source: str | None


class ArtifactDependency(TypedDict):
    line: int
    identifier: str
    kind: str
    columns: list[str]


class ViewDependency(TypedDict):
    line: int
    name: str
    digest: str
    columns: list[str]


class CellsDependency(TypedDict):
    line: int
    table: str


class Dependencies(TypedDict):
    tools: list[ToolDependency]
    queries: list[QueryDependency]
    artifacts: list[ArtifactDependency]
    views: NotRequired[list[ViewDependency]]
    cells: NotRequired[list[CellsDependency]]
    files: NotRequired[dict[str, list[str]]]
    """The data files that each folder had, by which a later one is known to be new."""


def drift(env: Environment, plan: Plan) -> list[Problem]:
    """The changes that would break a saved plan or change its meaning, in line order."""
    needs = _recorded(env, plan)
    problems = [*_broken_tools(env, needs), *_broken_queries(env, needs), *_broken_artifacts(env, needs)]
    problems = problems or list(_lost_view_columns(env, needs))
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.line)


def harmless_changes(env: Environment, plan: Plan) -> Iterator[Problem]:
    """The tools whose signatures changed in a way that leaves every old call as it was."""
    for dependency in _recorded(env, plan)["tools"]:
        tool = env.tools.get(dependency["name"])
        if tool and tool.fingerprint != dependency["fingerprint"] and _still_fits(dependency, tool):
            yield Problem(
                dependency["line"], f"{_change(dependency, tool)} The plan still runs. Save it again to accept this."
            )


def redefined_views(env: Environment, plan: Plan) -> Iterator[Problem]:
    """These stop no plan, since a view is there to be changed in one place. But its figures change with them."""
    for dependency in _recorded(env, plan).get("views", ()):
        for view in env.sources.views_in(f"views.{dependency['name']}")[:1]:
            if view.digest != dependency["digest"]:
                yield Problem(
                    dependency["line"],
                    f"The definition of {view.label} has changed since the plan was saved. "
                    "The plan uses the new one. Save it again to accept this.",
                )


def _recorded(env: Environment, plan: Plan) -> Dependencies:
    if row := env.saved_plans.stored(plan):
        return cast(Dependencies, row.needs)
    return Dependencies(tools=[], queries=[], artifacts=[])


def _broken_tools(env: Environment, needs: Dependencies) -> Iterator[Problem]:
    for dependency in needs["tools"]:
        name = dependency["name"]
        if (tool := env.tools.get(name)) is None:
            fix = suggest(name, env.tools) or " Declare it again, or change the plan."
            yield Problem(dependency["line"], f'The tool "{name}" is gone. It was `{dependency["fingerprint"]}`.{fix}')
        elif tool.fingerprint != dependency["fingerprint"] and not _still_fits(dependency, tool):
            yield Problem(dependency["line"], f"{_change(dependency, tool)} {_AGAIN}")


def _change(dependency: ToolDependency, tool: Tool) -> str:
    return f'The signature of "{tool.name}" changed from `{dependency["fingerprint"]}` to `{tool.fingerprint}`.'


def _still_fits(dependency: ToolDependency, tool: Tool) -> bool:
    """Whether the tool only gained optional parameters that displace none, or defaults where it had none."""
    kept: list[inspect.Parameter] = []
    is_displaced = False
    for name, parameter in tool.signature.parameters.items():
        by_position = parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        if name in dependency["parameters"]:
            if by_position and is_displaced:
                return False
            kept.append(parameter.replace(default=parameter.empty) if name in dependency["required"] else parameter)
        elif parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            return False
        else:
            is_displaced |= by_position
    old = inspect.Signature(kept, return_annotation=tool.signature.return_annotation, __validate_parameters__=False)
    return dependency["fingerprint"] == f"{'action' if tool.is_action else 'tool'} {signature_text(tool.name, old)}"


def _broken_queries(env: Environment, needs: Dependencies) -> Iterator[Problem]:
    said = set()
    for dependency in needs["queries"]:
        for message in env.sources.problems(dependency["sql"], source=dependency["source"]):
            if message not in said:
                said.add(message)
                yield Problem(dependency["line"], message)
    for cells in needs.get("cells", ()):
        yield from (Problem(cells["line"], message) for message in env.sources.cell_problems(cells["table"]))


def _lost_view_columns(env: Environment, needs: Dependencies) -> Iterator[Problem]:
    """Those that no query shows: it may be built from parts, and a lost column named as its view means the row."""
    for dependency in needs.get("views", ()):
        present = [name.lower() for name in env.sources.view_columns(dependency["name"])]
        for column in dependency["columns"] if present else ():
            if column.lower() not in present:
                message = f'The view views.{dependency["name"]} no longer has the column "{column}". {_AGAIN}'
                yield Problem(dependency["line"], message)


def _broken_artifacts(env: Environment, needs: Dependencies) -> Iterator[Problem]:
    for dependency in needs["artifacts"]:
        line, identifier = dependency["line"], dependency["identifier"]
        try:
            artifact = env.artifacts.get(identifier)
        except NotFoundError as error:
            yield Problem(line, str(error))
            continue
        if artifact.kind != dependency["kind"]:
            yield Problem(
                line, f'The artifact "{identifier}" changed from {dependency["kind"]} to {artifact.kind}. {_AGAIN}'
            )
        # A table stored from no rows has no columns, and has lost none.
        elif artifact.columns:
            for column in dependency["columns"]:
                if column not in artifact.columns:
                    fix = suggest(column, artifact.columns) or f" {_AGAIN}"
                    yield Problem(line, f'The artifact "{identifier}" no longer has the column "{column}".{fix}')
