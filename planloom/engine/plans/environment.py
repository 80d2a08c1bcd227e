"""What the names in a plan can refer to: those that it binds itself, and those that its workspace offers."""

import ast
import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from planloom.artifacts import Artifacts
from planloom.data import Sources
from planloom.engine.plans.plan import Plan, syntax_tree
from planloom.engine.plans.saved import SavedPlans
from planloom.errors import SettingsError
from planloom.sandbox import PLAN_BUILTINS
from planloom.storage import Repositories
from planloom.tools import Tool, Toolbox


@dataclass(frozen=True)
class Environment:
    """All that the static check may look at. `functions` are the built-in ones."""

    functions: Mapping[str, inspect.Signature]
    tools: Toolbox
    sources: Sources
    artifacts: Artifacts
    repos: Repositories
    saved_plans: SavedPlans
    imports: tuple[str, ...]
    max_source_kb: float


def tools_for(toolbox: Toolbox, plan: Plan) -> dict[str, Tool]:
    """At least the tools that the plan names. A server that is down is an error only if the plan may need it."""
    if not toolbox.is_whole:
        tree = syntax_tree(plan)
        nodes = list(ast.walk(tree))
        used = {node.id for node in nodes if isinstance(node, ast.Name)} - PLAN_BUILTINS
        has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
        unbound = set() if has_star else used - bound_names(tree)
        for name in sorted(unbound):
            try:
                toolbox.get(name)
            except SettingsError as error:
                raise SettingsError(f'{error} The plan uses "{name}", which may be one of its tools.') from None
        # Any of these is most likely the plan's own, but in `orders = orders()` it is a tool too.
        with suppress(SettingsError):
            for name in used if has_star else _called_variables(nodes):
                toolbox.get(name)
    return toolbox.at_hand()


def _called_variables(nodes: list[ast.AST]) -> set[str]:
    called = {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return called & (assigned | {node.arg for node in nodes if isinstance(node, ast.arg)})


def bound_names(tree: ast.Module) -> set[str]:
    """Every name that the plan binds, in any scope."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                names.add(name)
            case _ if isinstance(defined := getattr(node, "name", None), str):
                # Functions, classes, `except ... as`, patterns and type parameters.
                names.add(defined)
    return names
