"""Builds a planner's request afresh from the state of its question, never from a history of messages.

A request is at most `CEILING` characters, whatever the data, the catalog, the tools or the thread. The system part
depends only on the Engine, and the catalog's part, which opens the brief, only on what was known when the question was
asked, so a provider can cache both. The other sections take their shares in order of need, and what one leaves unused
goes to those after it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

from planloom.artifacts import Artifact
from planloom.data.catalog import Description, description, further_tables, overview
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.late_actions import NO_ANSWER
from planloom.engine.planning import descriptions
from planloom.engine.planning.answers import text_of
from planloom.engine.planning.descriptions import WorkspaceDescription
from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.planning.route import CONFIRMATION, SCHEMA
from planloom.engine.planning.templates import render
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import without_advice
from planloom.models import Request
from planloom.models.protocol import PrefixedRequest
from planloom.text import words
from planloom.text_budget import by_relevance, clip, leading, most_relevant, relevant_rules
from planloom.values import to_json

CEILING = 60_000
MAX_QUESTION = 12_000
MAX_INSTRUCTIONS = 12_000
MAX_SOURCE = 16_000
# More tools than this are chosen by relevance, and so move from the stable part to the brief.
_STABLE_TOOLS = 12_000
_RECENT_QUESTIONS = 30
_SIMILAR_PLANS = 3
# Every question pays for its routing, so that request gets only this much beside the question itself.
_ROUTE_ROOM = 20_000
# With less room than this a brief is useless, so a model whose window is smaller still gets this much.
_LEAST_ROOM = 2_500


@dataclass(frozen=True)
class Situation:
    """What a request is about. `task` is `answer`, `plan` (write one, and stop), `explore` or `route`.

    `runs` are those of the attempts in `progress`. `findings` are the artifacts that exploring made. `fault` says what
    was wrong with the previous reply. `catalogs` keeps the catalog's part by its budget, as a plan may change a source.
    """

    task: str
    question: str
    thread: str | None
    answer_id: str | None
    progress: Progress
    plans_left: int
    runs: Mapping[str, Run] = field(default_factory=dict)
    explorations_left: int = 0
    findings: Mapping[str, Artifact] = field(default_factory=dict)
    goal: str = ""
    fault: str = ""
    catalogs: dict[int, Description] = field(default_factory=dict)


def build_request(session: Session, situation: Situation, ceiling: int) -> Request:
    purpose = "explore" if situation.task == "explore" else "plan"
    workspace = WorkspaceDescription(session)
    tools = list(workspace.tools(with_actions=purpose == "plan").values())
    are_stable = sum(len(tool) + 2 for tool in tools) <= min(_STABLE_TOOLS, ceiling // 4)
    terms = workspace.guide_terms() | ({"can_write": False} if purpose == "explore" else {})
    system = render(f"{purpose}.jinja", tools=tools if are_stable else [], **terms)
    brief = _Brief(session, situation, [] if are_stable else tools)
    room = min(ceiling, CEILING) - len(situation.question)
    catalog = brief.catalog(max(min(room // 3, (room - len(system)) // 2), _LEAST_ROOM // 2))
    opening = _opening(catalog.text)
    rest = brief.render(min(ceiling, CEILING) - len(system) - len(opening), catalog.in_full)
    return PrefixedRequest(purpose, system, opening + rest, prefix=len(opening))


def build_route_request(session: Session, situation: Situation, ceiling: int) -> Request:
    system = render("route.jinja", confirmation=CONFIRMATION)
    tools = list(WorkspaceDescription(session).tools().values())
    brief = _Brief(session, replace(situation, task="route"), tools)
    budget = min(ceiling, _ROUTE_ROOM + len(situation.question)) - len(system)
    opening = _opening(brief.overview(max((budget - len(situation.question)) // 2, _LEAST_ROOM // 2)))
    return Request("route", system, opening + brief.render(budget - len(opening), None), SCHEMA)


def _opening(catalog: str) -> str:
    return render("sources.jinja", catalog=catalog) + "\n\n" if catalog else ""


class _Brief:
    def __init__(self, session: Session, situation: Situation, tools: list[str]) -> None:
        self._session, self._situation, self._tools = session, situation, tools
        thread, attempts = situation.thread, situation.progress.attempts
        self._runs, self._workspace = situation.runs, WorkspaceDescription(session)
        # One more may be this question, and another shows that there are older ones.
        records = session.repos.answers.latest(thread, _RECENT_QUESTIONS + 2) if thread else []
        self._earlier = [record for record in records if record.id != situation.answer_id]
        self._last = attempts[-1] if attempts else None
        self._run = self._runs.get(self._last.run or "") if self._last else None
        if thread and not attempts and situation.task not in ("explore", "route"):
            if run := RunHistory(session.repos).last_plan_run(thread):
                self._last, self._run = Attempt(run.plan.source, run=run.id), run
            elif source := situation.progress.earlier_plan:
                self._last = Attempt(source)
        # A follow-up such as "and by month?" names no table, so what came just before it counts too.
        recent = [record.question for record in self._earlier[:2]]
        goals = [finding.goal for finding in situation.progress.findings]
        involved = " ".join(situation.progress.involved or ())
        parts = [involved, situation.goal, *goals, self._last.source if self._last else ""]
        self._asked = "\n".join([situation.question, *(clip(question, 2_000) for question in recent)])
        self._topic = "\n".join([self._asked, *(clip(part, 2_000) for part in parts if part)])

    def catalog(self, budget: int) -> Description:
        """It draws on nothing that this question's own plans or explorations have done."""
        situation, known = self._situation, self._situation.catalogs
        if budget not in known:
            thread, own = situation.thread, situation.answer_id
            rows = self._session.repos.runs.find(thread=thread, limit=50, with_output=False) if thread else []
            plans = (row.source for row in rows if not row.terms["probe"] and (own is None or row.answer_id != own))
            code = "\n".join([*(situation.progress.involved or ()), next(plans, situation.progress.earlier_plan)])
            folders = self._workspace.folders(self._asked, budget // 4)
            room = budget - len(folders) - 2
            tables = description(self._session.sources.catalog(), self._asked, room, clip(code, 4_000))
            known[budget] = tables._replace(text=f"{tables.text.strip()}\n\n{folders}".strip())
        return known[budget]

    def overview(self, budget: int) -> str:
        folders = self._workspace.folders(self._asked, budget // 4)
        tables = overview(self._session.sources.catalog(), self._asked, budget - len(folders) - 2)
        return f"{tables}\n\n{folders}".strip()

    def render(self, budget: int, described: Collection[str] | None) -> str:
        """All but the catalog's part, which has the tables `described` in full. With None, no table is added."""
        last, run = self._last, self._run
        reasons = [decision.reason for decision in run.decisions if decision.reason] if run else []
        # Each section: its greatest share of the room that is left, its greatest size, and what writes it.
        sections: dict[str, tuple[float, int, Callable[[int], str]]] = {
            "instructions": (0.45, MAX_INSTRUCTIONS, self._instructions),
            "source": (0.4, MAX_SOURCE, partial(clip, last.source.rstrip() if last else "")),
            "params": (0.05, 1_000, partial(clip, to_json(run.params) if run and run.params else "")),
            "trouble": (0.1, 3_000, self._trouble),
            "reason": (0.05, 2_000, partial(clip, reasons[-1] if reasons else "")),
            "output": (0.15, 4_000, partial(clip, run.output.rstrip() if run else "")),
            "acted": (0.06, 2_000, self._acted),
            "attempts": (0.1, 3_000, self._attempts),
            "findings": (0.12, 4_000, self._findings),
            "artifacts": (0.3, 10_000, self._artifacts),
            "history": (0.25, 8_000, self._history),
            "tools": (0.35, 12_000, self._chosen_tools),
            "notes": (0.55, 16_000, lambda room: relevant_rules(self._workspace.notes(), self._topic, room, "notes")),
            "saved": (0.5, 6_000, self._saved_plans),
            "tables": (1.0, 6_000, partial(self._further_tables, described)),
        }
        progress = self._situation.progress
        now = datetime.fromisoformat(progress.now) if progress.now else datetime.now(UTC)
        now = now.astimezone(ZoneInfo(progress.timezone))
        is_empty = run is not None and descriptions.is_empty(run)
        frame = partial(render, "brief.jinja", it=self._situation, last=last, run=run, now=now, is_empty=is_empty)
        frame = partial(frame, approval_rules=self._workspace.approval_rules())
        room = max(budget - len(frame(**dict.fromkeys(sections, "-"))), _LEAST_ROOM)
        texts = {}
        for name, (share, most, write) in sections.items():
            allowed = min(int(room * share), most)
            texts[name] = clip(write(allowed), allowed)
            room -= len(texts[name])
        return frame(**texts)

    def _instructions(self, budget: int) -> str:
        return relevant_rules(self._situation.progress.instructions, self._topic, budget, "instructions")

    def _trouble(self, budget: int) -> str:
        lines = [*(self._last.problems if self._last else ()), *(descriptions.trouble(self._run) if self._run else ())]
        return leading([clip(without_advice(line), budget // 3) for line in lines], budget, "problems")

    def _acted(self, budget: int) -> str:
        if not self._workspace.can_act():
            return ""
        # A repair inherits its predecessors' actions, so the same call can be in several journals.
        done: Counter[tuple[str, str]] = Counter()
        for run in self._runs.values():
            actions = (call for call in run.calls if call.kind == "action" and call.status == "succeeded")
            done |= Counter((call.name, to_json(call.arguments)) for call in actions)
            unknown = (call for call in run.calls if call.error and call.error.endswith(NO_ANSWER))
            done |= Counter(
                (f"{call.name}, which had no answer and may have happened", to_json(call.arguments)) for call in unknown
            )
        return descriptions.calls(list(done.elements()), 200, budget)

    def _attempts(self, budget: int) -> str:
        earlier = self._situation.progress.attempts[:-1]
        lines = []
        for number, attempt in enumerate(earlier, 1):
            run = self._runs.get(attempt.run or "")
            printed = f"\nIt printed:\n{run.output.rstrip()}" if run and run.output.strip() else ""
            lines.append(clip(f"{number}. {descriptions.outcome(attempt, run)}{printed}", budget // len(earlier) - 1))
        return "\n".join(lines)

    def _findings(self, budget: int) -> str:
        findings = self._situation.progress.findings
        entries = (
            f"Task: {clip(each.goal, 300)}\nReport: {each.report}\nArtifacts: {', '.join(each.artifacts) or 'none'}"
            for each in findings
        )
        return "\n\n".join(clip(entry, budget // len(findings) - 2) for entry in entries)

    def _artifacts(self, budget: int) -> str:
        """This question's own come first, then the thread's and the workspace's, by relevance."""
        thread, store = self._situation.thread, self._session.artifacts
        stored = {each.identifier: each for each in (*store.list(), *(store.list(thread=thread) if thread else ()))}
        made = dict(self._situation.findings)
        runs = [*self._runs.values(), *([self._run] if self._run else [])]
        for run in (run for run in runs if run.status == "succeeded"):
            for identifier, artifact in run.artifacts.items():
                made.pop(identifier, None)
                made[identifier] = artifact
        # A run keeps what it made, but only what the thread still holds under that name can be read.
        own = [stored[name] for name in made if name in stored] if thread else list(made.values())
        others = [each for name, each in stored.items() if name not in made]
        ranked = by_relevance([f"{each.identifier} {each.title}" for each in others], self._topic)
        return descriptions.previews([*reversed(own), *(others[position] for position in ranked)], budget)

    def _history(self, budget: int) -> str:
        """Newest first. The newest gets most room: it may be the question that a clarification was about."""
        entries = []
        for age, record in enumerate(self._earlier[:_RECENT_QUESTIONS]):
            share = budget // 4 if age == 0 else min(budget // 8, 400)
            # Quoted, so that nothing in a reply can pass for a line of the user's.
            question, reply = (clip(to_json(text), share) for text in (record.question, text_of(record)))
            question += ", with the plan or an assumption changed by them" * bool(record.state.get("amends"))
            entries.append(f"User: {question}\nYou ({record.status}): {reply}\n")
        older = "\n[still older questions not shown]" * (len(self._earlier) > _RECENT_QUESTIONS)
        return (leading(entries, budget - len(older), "questions") + older).rstrip()

    def _saved_plans(self, budget: int) -> str:
        """The router picks from what the plans are for. The planner learns from the code of the nearest few."""
        if self._situation.task == "explore":
            return ""
        plans = self._session.saved_plans.for_the_planner()
        if self._situation.task == "route":
            return most_relevant([descriptions.offer(plan) for plan in plans], self._topic, budget, "saved plans")
        shown, wanted = self._last.source if self._last else None, words(self._topic)
        about = {f"{plan.name} {plan.goal}": plan for plan in plans if plan.source != shown}
        related = [text for text in about if words(text) & wanted]
        nearest = [about[related[position]] for position in by_relevance(related, self._topic)[:_SIMILAR_PLANS]]
        entries = [f"Saved as {plan.name}:\n{plan.source.rstrip()}" for plan in nearest]
        return "\n\n".join(clip(entry, budget // len(entries) - 2) for entry in entries)

    def _chosen_tools(self, budget: int) -> str:
        return most_relevant(self._tools, self._topic, budget, "tools")

    def _further_tables(self, described: Collection[str] | None, budget: int) -> str:
        """Those that the work has turned to since the catalog's part was chosen."""
        situation, progress = self._situation, self._situation.progress
        found = (text for finding in progress.findings for text in (finding.goal, finding.report))
        code = "\n".join([situation.goal, *found, *(attempt.source for attempt in progress.attempts[-2:])]).strip()
        if described is None or not code:
            return ""
        return further_tables(self._session.sources.catalog(), code, described, budget)
