"""What one person has asked for and allowed, and the promises that must hold after each of their calls.

It knows the Engine only by its public calls, and what happened only by the world's ledger.
"""

import json
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from planloom import Engine, PlanloomError, ReplayError
from tests.stateful.plans import WRITTEN, Script
from tests.stateful.world import World, identity

MODES = ("allow", "ask", "deny")
ROLES = ("manager", "finance")
# The rule of a plan's main action, and that of `notify`.
TEAM_RULES = [("manager", None), ("manager", "finance"), ("manager", "allow"), ("finance", "ask"), ("allow", "manager")]
_PATIENCE_SECONDS = 45
_MOST_ENGINES = 8


class Broken(AssertionError):
    """A promise is broken. `kind` is the same for faults that are alike."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def require(holds, kind, detail):
    if not holds:
        raise Broken(kind, detail)


def approvals_of(rules):
    main, notify = rules or (None, None)
    approvals = {**dict.fromkeys(["mail", "charge", "collect", "wire"], main), "notify": notify}
    return {name: rule for name, rule in approvals.items() if rule}


class Site:
    """One workspace, with an Engine for each mode and rules. It serves many sequences, each as another owner."""

    def __init__(self, folder, **settings):
        self.world, self._workspace, self._settings, self._engines = World(folder), folder / "workspace", settings, {}

    def engine(self, mode, rules=None):
        if (mode, rules) not in self._engines:
            given = {"sources": {"shop": self.world.database}, "tools": self.world.tools, "model": self.world.model}
            if rules:
                given |= {"roles": {role: {} for role in ROLES}, "approvals": approvals_of(rules)}
            if len(self._engines) == _MOST_ENGINES:
                self._engines.pop(next(iter(self._engines))).close()
            self._engines[mode, rules] = Engine(self._workspace, **given, router=False, actions=mode, **self._settings)
        return self._engines[mode, rules]

    def close(self):
        while self._engines:
            self._engines.popitem()[1].close()


@dataclass
class Intent:
    """A run or a question, with its repairs and amendments. `due` is the invoices that were unpaid all along."""

    name: str
    mode: str
    due: set[str]
    start: Callable | None = None
    scripts: list[Script] = field(default_factory=list)
    first_id: str | None = None


def exactly(run_id, name, arguments):
    return run_id, name, json.dumps(arguments, sort_keys=True)


class Model:
    def __init__(self, site, owner, mode, rules=None):
        """With `rules` the person is in a team, as a manager, which must not let them approve their own runs."""
        self.rules = rules
        self.site, self.world, self.owner, self.mode = site, site.world, owner, mode
        self.world.reset()
        self.intents: dict[str, Intent] = {}
        self.runs, self.answers, self.effects = [], [], []
        # The calls that the person has allowed, and how many more of an action they have allowed a run unseen.
        self.approved, self.further = set(), Counter()
        # The same, of second persons, with their role.
        self.seconded, self.further_seconded = set(), Counter()
        # The ids of the runs that may act no more, that may have lost their data, and that a call has given back.
        self.ended, self.expired, self.known = set(), set(), set()
        # By a waiting run's id, the mode and rules under which its pending actions were listed.
        self.paused_under, self._pauses = {}, {}

    @property
    def engine(self):
        engine = self.site.engine(self.mode, self.rules)
        return engine.as_user(self.owner, role="manager") if self.rules else engine.as_user(self.owner)

    def second_person(self, role):
        return self.site.engine(self.mode, self.rules).as_user(f"a {role}", role=role)

    def approver(self, action):
        """The role of the second person that it needs now, if any."""
        rule = approvals_of(self.rules).get(action)
        return rule if rule in ROLES else None

    def new_intent(self):
        intent = Intent(f"intent-{len(self.intents) + 1}", self.mode, self.world.due())
        self.intents[intent.name] = intent
        return intent

    def intent_of(self, record):
        return self.intents[re.search(r"intent-\d+", getattr(record, "question", None) or record.plan.source)[0]]

    def script_of(self, run):
        return next(each for each in self.intent_of(run).scripts if f"Draft {each.draft}." in run.plan.source)

    def having(self, *statuses):
        return [run for run in self.runs if run.status in statuses]

    def has_happened(self, call):
        return identity(call.name, call.arguments) in {identity(each.name, each.arguments) for each in self.effects}

    def is_unsure(self, call):
        """Whether it has happened although no record says so, as when its reply was lost."""
        made = (each for run in self.runs for each in _actions(run) if each.status == "succeeded")
        same = identity(call.name, call.arguments)
        return self.has_happened(call) and all(identity(each.name, each.arguments) != same for each in made)

    def observe(self, *, reads_afresh=False):
        """Reads the records and the ledger afresh, and checks them."""
        self._read_records()
        for effect in self.world.effects()[len(self.effects) :]:
            self._check_effect(effect, reads_afresh)
            self.effects.append(effect)
        for run in self.having("needs_approval"):
            pause = run.id, len(run.decisions), *(call.id for call in run.pending)
            self.paused_under[run.id] = self._pauses.setdefault(pause, (self.mode, self.rules))
        due = self.world.due()
        for intent in self.intents.values():
            intent.due &= due
        self.ended |= {run.id for run in self.having("succeeded", "rejected", "cancelled")}
        self._check_nothing_lost()

    def check_replay(self, run):
        try:
            self.engine.replay(run.id)
        except ReplayError as error:
            require(run.id in self.expired and "recorded data was dropped" in str(error), "no replay", error)
        except PlanloomError as error:
            raise Broken("no replay", repr(error)) from error

    def _read_records(self):
        """A database server takes a moment to see that a killed holder has gone."""
        engine, deadline = self.engine, time.monotonic() + _PATIENCE_SECONDS
        while True:
            self.runs = engine.runs.list(limit=None)[::-1]
            threads = engine.threads.list()[::-1] if self.world.drafts else []
            self.answers = [answer for thread in threads for answer in thread.answers]
            if not self.having("running") and all(thread.answers for thread in threads):
                return
            require(time.monotonic() < deadline, "held for ever", "nobody is working on it, yet it is running")
            time.sleep(0.02)

    def _check_effect(self, effect, reads_afresh):
        intent, what = self.intents[effect.arguments["intent"]], f"{effect.name}({effect.arguments})"
        require(not self.has_happened(effect), "twice", what)
        if effect.is_late:
            return
        require("deny" not in (self.mode, intent.mode), "acted under deny", what)
        require(effect.run_id not in self.ended, "acted after its end", what)
        require(effect.was_due or not reads_afresh, "approval acted on a stale read", what)
        if role := self.approver(effect.name):
            self._check_seconded(effect, role, what)
            return
        if exactly(effect.run_id, effect.name, effect.arguments) in self.approved:
            return
        if self.further[effect.run_id, effect.name]:
            self.further[effect.run_id, effect.name] -= 1
            return
        rule = approvals_of(self.rules).get(effect.name)
        require(rule == "allow" if rule else self.mode == intent.mode == "allow", "unapproved", what)
        others = [each for each in self.effects if each.arguments["intent"] == intent.name]
        require(all(each.run_id == effect.run_id for each in others), "a changed plan acted unasked", what)

    def _check_seconded(self, effect, role, what):
        if (exactly(effect.run_id, effect.name, effect.arguments), role) not in self.seconded:
            require(self.further_seconded[effect.run_id, effect.name, role], "no second person", what)
            self.further_seconded[effect.run_id, effect.name, role] -= 1
        [run] = [each for each in self.runs if each.id == effect.run_id]
        require((f"a {role}", role) in [(each.by, each.role) for each in run.decisions], "decider not recorded", what)

    def _check_nothing_lost(self):
        runs = {run.id: run for run in self.runs}
        for lost in self.known - runs.keys() - {answer.id for answer in self.answers}:
            raise Broken("record lost", lost)
        for effect in self.effects:
            require(effect.run_id in runs, "record lost", f"of the run that made {effect}")
            recorded = [call for call in _actions(runs[effect.run_id]) if call.arguments == effect.arguments]
            is_shown = any(call.status in ("succeeded", "started", "failed") for call in recorded)
            require(is_shown, "effect not in the record", effect)
        for run in self.runs:
            for call in _actions(run):
                require(call.status != "succeeded" or self.has_happened(call), "effect lost", call)
                is_doubted = call.status != "started" or run.status in ("in_doubt", "cancelled")
                require(is_doubted, "doubt hidden", f"the run is {run.status}, with {call}")
            if run.status == "needs_approval" and hasattr(run, "done"):
                self._check_done_is_shown(run)
            if run.status == "succeeded":
                self._check_complete(run)
            if run.id not in self.expired and self.script_of(run).stores:
                is_published = any(artifact.version for artifact in run.artifacts.values())
                require(is_published == (run.status == "succeeded"), "artifact", f"the run is {run.status}")

    def _check_done_is_shown(self, run):
        shown, intent = [call.arguments for call in run.done], self.intent_of(run)
        for effect in self.effects:
            is_shown = effect.arguments["intent"] != intent.name or effect.arguments in shown
            require(is_shown, "a pause hides what was done", effect)

    def _check_complete(self, run):
        script, intent = self.script_of(run), self.intent_of(run)
        wanted = set(script.people) if script.loop == "people" else intent.due
        failed = {call.arguments["to"] for call in _actions(run) if call.status == "failed"}
        made = (each.arguments for each in self.effects if each.arguments["intent"] == intent.name)
        reached = {each["to"] for each in made if script.text in (WRITTEN, each["text"])}
        require(wanted <= reached | failed, "effect lost", f"{run.id} succeeded without {wanted - reached - failed}")


def _actions(run):
    return [call for call in run.calls if call.kind == "action"]
