"""What each case may reach: its own sources, tools and notes on top of the Engine's."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from planloom.engine.execution.runner import checked_params
from planloom.engine.session import LocalRunner, Scope
from planloom.engine.wiring import extended_tools
from planloom.errors import UsageError
from planloom.evals.suite import Case


def scopes_of(base: Scope, suite: Path, cases: Sequence[Case], cleanup: ExitStack) -> dict[str, Scope]:
    """By case id. Cases that name the same sources share their connections, and a set of tools is loaded once."""
    # A trial records its model calls, and a case may bring sources of its own, so no cluster could run it.
    base = replace(base, runner=LocalRunner())
    sources, tools = {"{}": base.sources}, {"[]": base.tools}
    scopes = {}
    for case in cases:
        own_sources, own_tools = repr(dict(case.sources)), repr(list(case.tools))
        try:
            if (case.sources and base.only_sources is not None) or (case.tools and base.only_tools is not None):
                raise UsageError("A case can't add sources or tools to a view that narrows them. Use the Engine.")
            if own_sources not in sources:
                sources[own_sources] = base.sources.extended(case.sources)
                cleanup.callback(sources[own_sources].close)
            if own_tools not in tools:
                tools[own_tools] = extended_tools(base.tools, case.tools)
            if case.plan is not None:
                checked_params(case.plan, case.params)
        except UsageError as error:
            raise UsageError(f"{suite}, line {case.line}: {error}") from error
        notes = "\n\n".join(filter(None, [base.notes, case.notes]))
        scopes[case.id] = replace(base, sources=sources[own_sources], tools=tools[own_tools], notes=notes)
    return scopes
