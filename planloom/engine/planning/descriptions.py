"""How plans, runs, artifacts and sources are described to a model: the planner, the baseline or an assistant."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from planloom import sandbox
from planloom.artifacts import Artifact
from planloom.artifacts.preview import heading, preview
from planloom.data.databases.base import DatabaseBackend
from planloom.data.doubts import warning_lines
from planloom.data.search import describe_documents
from planloom.engine.execution.functions import FUNCTIONS
from planloom.engine.execution.rules import Rules
from planloom.engine.planning.progress import Attempt
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import without_advice
from planloom.primitives import planner_guide
from planloom.sandbox.allowed import STANDARD_MODULES
from planloom.text_budget import clip, leading, most_relevant
from planloom.values import to_json

_PREVIEWS = 8


class WorkspaceDescription:
    """What a model is told of the things that one caller's plans can use."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def guide_terms(self) -> dict[str, Any]:
        """What the guide's templates ask, so that they leave out what this workspace lacks."""
        sources, allowed = self._session.sources, sandbox.allowed_imports(self._session.settings.imports)
        kinds = {source.name: source.kind for source in sources.catalog().sources}
        databases = {name for name in sources.names if isinstance(sources.backend(name), DatabaseBackend)}
        present = {
            "sources": kinds,
            "databases": databases,
            "sqlite": "sqlite" in kinds.values(),
            "files": {kind for name, kind in kinds.items() if name not in databases} - {"frame", "views"},
            "documents": describe_documents(sources),
            "views": "views" in kinds.values(),
            "stats": sandbox.has_stats(),
            "actions": self.can_act(),
            "alert": FUNCTIONS["alert"].is_offered(self._session),
        }
        return {
            "imports": clip(", ".join(name for name in allowed if name not in STANDARD_MODULES), 1_000),
            "can_write": self.can_write(),
            "primitives": planner_guide(self._session.tools.at_hand()),
            "lacks": {name for name, found in present.items() if not found},
        }

    def folders(self, topic: str, budget: int) -> str:
        return most_relevant(describe_documents(self._session.sources), topic, budget, "folders")

    def tools(self, *, with_actions: bool = True) -> dict[str, str]:
        """Each one's stub, by name."""
        tools = sorted(self._session.tools.items())
        return {name: tool.describe() for name, tool in tools if with_actions or not tool.is_action}

    def notes(self) -> str:
        """The Engine's notes, then the kept ones from the oldest. Only a kept note's first line is unindented."""
        kept = ["\n  ".join(note.text.splitlines()) for note in reversed(self._session.repos.notes.all())]
        return "\n".join([self._session.services.notes.strip(), *kept]).strip()

    def approval_rules(self) -> str:
        """It is empty without the setting `approvals`."""
        usable = {*self._session.tools.at_hand(), *["write_sql"] * self.can_write()}
        return clip(Rules(self._session.settings.approvals).in_words(usable), 2_000)

    def can_write(self) -> bool:
        return bool(self._session.sources.writable)

    def can_act(self) -> bool:
        """It asks no server, which may be down: one that has not listed its tools may have an action."""
        tools = self._session.tools
        return self.can_write() or not tools.is_whole or any(tool.is_action for tool in tools.values())


def outcome(attempt: Attempt, run: Run | None) -> str:
    """What came of a plan, in a line."""
    goal = Plan(attempt.source).goal.partition("\n")[0] or "A plan with no stated goal"
    if attempt.problems:
        result = f"did not pass the check, {attempt.problems[0]}"
    elif run is None:
        result = "has no record of a run"
    else:
        result = f"{run.status}, {run.error}" if run.error else run.status
    return " ".join(f"{clip(goal, 160).rstrip('.')}: {clip(without_advice(result), 400)}".split())


def trouble(run: Run) -> list[str]:
    failure = [str(run.error), run.error.traceback] if run.error else []
    return [without_advice(line) for line in (*failure, *(f"Warning: {each}" for each in run.warnings)) if line]


def merged_warnings(runs: Sequence[Run]) -> list[str]:
    """The warnings of several runs, still with one line for each kind of doubt."""
    warned = [run for run in runs if run.warnings]
    warnings = list(dict.fromkeys(warning for run in warned for warning in run.warnings))
    if all(run.warnings == warnings for run in warned):
        return warnings  # No journal need be read.
    doubts = [run._load_doubts() for run in warned]
    replaced = {line for each in doubts for line in warning_lines(each)}
    return warning_lines(doubt for each in doubts for doubt in each) + [w for w in warnings if w not in replaced]


def calls(made: Sequence[tuple[str, str]], each: int, budget: int) -> str:
    """Of names with their arguments. The totals come first, so that they are there however many are left out."""
    totals = [f"{name}: {count:,} in all" for name, count in Counter(name for name, _ in made).items()]
    return leading([*totals, *(clip(" ".join(call), each) for call in made)], budget, "calls")


def is_empty(run: Run) -> bool:
    """Whether it stored a table with no rows, or printed nothing but an empty collection."""
    return run.output.strip() in ("[]", "{}") or any(each.row_count == 0 for each in run.artifacts.values())


def offer(plan: Plan) -> str:
    """What a saved plan is for, and what it takes."""
    lines = [f"{plan.name}: {clip(' '.join(plan.goal.split()), 400) or 'No stated goal.'}"]
    for param in plan.params.values():
        default = "no default" if param.required else f"default {to_json(param.default)}"
        default += f", one of {to_json(param.choices)}" if param.choices else ""
        lines.append(clip(f"  {param.name} ({param.type.__name__}, {default}) {param.description or ''}".rstrip(), 300))
    return "\n".join(lines)


def previews(artifacts: Sequence[Artifact], budget: int) -> str:
    shown = []
    for artifact in artifacts[:_PREVIEWS]:
        shown.append(preview(artifact, budget // 2 if len(artifacts) > 1 else budget - 1) + "\n")
        budget -= len(shown[-1]) + 1
        if budget < 600:
            break
    named = leading([heading(artifact) for artifact in artifacts[len(shown) :]], budget, "artifacts")
    return "\n".join([*shown, named]).rstrip()
