"""What a person, or the world, may do next.

To add an operation, write a function under `@operation`. It takes the model, a `Random`, and one of the targets that
`among` gives, and it is skipped while there is none. It tells the model what the person now allows, and returns a
`Step`. The sequence makes the step's call, perhaps under Ctrl-C, a fork or a kill, and then checks every promise.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from planloom import Engine
from tests.stateful.model import MODES, ROLES, exactly, require
from tests.stateful.plans import WRITTEN, Script
from tests.stateful.world import INVOICES, receipt

MISHAPS = ("is refused", "loses its reply", "breaks off before", "breaks off after")


@dataclass(frozen=True)
class Step:
    """`call` takes an Engine and `on_event`, and gives a record. `then` checks the outcome afterwards."""

    text: str
    call: Callable | None = None
    then: Callable = lambda outcome: None
    has_events: bool = True
    may_be_refused: bool = False
    reads_afresh: bool = False


class Operation(NamedTuple):
    weight: float
    among: Callable
    step: Callable


OPERATIONS: dict[str, Operation] = {}


def operation(weight, among=lambda model: [None], *, exists=True):
    """`exists` is False for a release that lacks it, so that these tests can be pointed at an old one."""

    def add(step):
        if exists:
            OPERATIONS[step.__name__] = Operation(weight, among, step)
        return step

    return add


def takes(method, argument):
    return argument in inspect.signature(method).parameters


def named(model, run):
    return f"{model.intent_of(run).name}, draft {model.script_of(run).draft}"


def is_idle(model):
    """New work starts mostly when there is none to go on with, so that a sequence goes deep."""
    return [None] * (len(model.intents) < 3 and not model.having("needs_approval", "interrupted", "in_doubt"))


def _new_intent(model, chance, **chosen):
    intent = model.new_intent()
    chosen["notifies"] = bool(model.rules) and chance.random() < 0.5
    intent.scripts.append(script := replace(Script.drawn(intent.name, chance), **chosen))
    text = f"{intent.name} {script}"
    if chance.random() < 0.25:
        to, mishap = chance.choice(script.people if script.loop == "people" else "12"), chance.choice(MISHAPS)
        model.world.mishaps[intent.name] = to, mishap
        text += f", whose action for {to} {mishap}"
    return intent, {"key": intent.name, "cache": script.text != WRITTEN, "actions": intent.mode}, text


def _start(intent, text):
    def is_the_first(outcome):
        if outcome.kind == "returned":
            require(intent.first_id in (None, outcome.detail), "a key started work twice", outcome.detail)
            intent.first_id = outcome.detail

    return Step(text, intent.start, is_the_first)


@operation(2, is_idle)
def run(model, chance, _):
    intent, options, text = _new_intent(model, chance)
    intent.start = lambda engine, on_event: engine.run(intent.scripts[0].source, on_event=on_event, **options)
    return _start(intent, f"run {text}")


@operation(1.5, is_idle)
def ask(model, chance, _):
    """Its first plan is repaired if it fails."""
    intent, options, text = _new_intent(model, chance, bug=chance.choice([None, 1, 1, 2]))
    intent.scripts.append(intent.scripts[0].edited(chance, 2))
    model.world.drafts[intent.name] = [script.source for script in intent.scripts]
    review = chance.random() < 0.1
    intent.start = lambda engine, on_event: engine.ask(f"Do {intent.name}", review=review, on_event=on_event, **options)
    return _start(intent, f"ask {text}{', with review' * review}; a repair would be {intent.scripts[1]}")


@operation(0.4, lambda model: [] if is_idle(model) or len(model.intents) > 2 else [None])
def run_beside(model, chance, _):
    return run(model, chance, _)


@operation(0.8, lambda model: [each for each in model.intents.values() if each.first_id or each.mode == model.mode])
def retry(model, chance, intent):
    return _start(intent, f"send {intent.name} again with its key")


def goes_smoothly(model, run):
    return model.intent_of(run).name not in model.world.mishaps and model.script_of(run).action != "wire"


def approvable(model):
    """The person looks before they repeat a call that may have happened."""
    return [run for run in model.having("needs_approval") if not any(map(model.is_unsure, run.pending))]


def decider_of(model, chance, run):
    """The role of someone for whom the run waits, or None for its requester; their view; and their actions."""
    roles = list(dict.fromkeys(model.approver(call.name) for call in run.pending))
    role = chance.choice(roles) if len(roles) > 1 else roles[0]
    theirs = [call for call in run.pending if model.approver(call.name) == role]
    if role is None:
        return None, model.engine, theirs
    second = model.second_person(role)
    shown = [each.pending for each in second.runs.list(status="needs_approval", limit=None) if each.id == run.id]
    require(shown == [theirs], "wrong inbox", shown)
    return role, second, theirs


@operation(6, approvable)
def approve(model, chance, run):
    role, decider, shown = decider_of(model, chance, run)
    calls, options = {exactly(run.id, call.name, call.arguments) for call in shown}, {}
    model.approved |= calls
    model.seconded |= {(call, role) for call in calls}
    if chance.random() < 0.2 and takes(Engine.approve, "further") and goes_smoothly(model, run):
        options["further"] = chance.randint(1, 2)
        for name in {call.name for call in shown}:
            model.further[run.id, name] += options["further"]
            model.further_seconded[run.id, name, role] += options["further"]

    # Only then may a pause say that its queries can't be repeated.
    has_acted = any(call.kind == "action" and call.status in ("succeeded", "failed") for call in run.calls)

    listed_under = model.paused_under[run.id]

    def all_were_made(outcome):
        [after] = [each for each in model.runs if each.id == run.id]
        went_on = after.status in ("succeeded", "needs_approval") and outcome.kind == "returned"
        # Under a new mode or rules, an action that was not listed may have to wait, and hold up those after it.
        is_new = after.status == "needs_approval" and after.pending[0].id not in [call.id for call in run.pending]
        went_on &= not (is_new and (model.mode, model.rules) != listed_under)
        if went_on and model.mode != "deny" and model.script_of(run).loop == "people" and goes_smoothly(model, run):
            # One that comes after someone else's has to wait for that.
            for call in takewhile(lambda call: call.id in [each.id for each in shown], run.pending):
                require(model.has_happened(call), "approved and not made", call.arguments)

    return Step(
        f"approve {named(model, run)} for {[call.arguments['to'] for call in shown]} {options or ''}".strip()
        + f", as a {role}" * bool(role),
        lambda _, on_event: decider.approve(run.id, calls=[c.id for c in shown], on_event=on_event, **options),
        all_were_made,
        may_be_refused=model.mode == "deny",
        reads_afresh=not (has_acted and any("not repeated on approval" in each for each in run.warnings)),
    )


def _ending(model, verb, run, call):
    def has_ended(outcome):
        if outcome.kind == "returned":
            require(run.id in model.ended, f"{verb} did nothing", run.id)

    return Step(f"{verb} {named(model, run)}", call, has_ended, has_events=False)


@operation(0.8, lambda model: model.having("needs_approval"))
def reject(model, chance, run):
    _, decider, shown = decider_of(model, chance, run)
    options = {"calls": [call.id for call in shown]} if takes(Engine.reject, "calls") else {}
    return _ending(model, "reject", run, lambda *_: decider.reject(run.id, **options))


@operation(0.7, lambda model: model.having("needs_approval", "interrupted", "in_doubt"))
def cancel(model, chance, run):
    return _ending(model, "cancel", run, lambda engine, _: engine.cancel(run.id))


@operation(4, lambda model: model.having("interrupted"))
def resume(model, chance, run):
    return Step(
        f"resume {named(model, run)} ({run.status})",
        lambda engine, on_event: engine.resume(run.id, on_event=on_event),
        may_be_refused=model.mode == "deny" or run.status == "failed",
    )


@operation(1.5, lambda model: model.having("failed"))
def resume_failed(model, chance, run):
    return resume(model, chance, run)


@operation(5, lambda model: model.having("in_doubt"))
def resolve(model, chance, run):
    [call] = [call for call in run.calls if call.status == "started"]
    happened = model.has_happened(call)
    result = receipt(call.arguments) if happened and call.name == "mail" else None
    if not happened:
        model.approved.add(again := exactly(run.id, call.name, call.arguments))
        for role in ROLES:
            model.seconded.discard((again, role))
            model.further_seconded[run.id, call.name, role] = 0
    return Step(
        f"resolve {named(model, run)} for {call.arguments['to']}, happened={happened}",
        lambda engine, on_event: engine.resolve(run.id, happened=happened, result=result, on_event=on_event),
        may_be_refused=model.mode == "deny" or call.name == "wire",
    )


def unfinished(model):
    return [each for each in model.answers if each.status.startswith("needs_") or "was interrupted" in each.text]


@operation(3, unfinished)
def continue_answer(model, chance, answer):
    return Step(
        f"continue {model.intent_of(answer).name} ({answer.status})",
        lambda engine, on_event: engine.continue_answer(answer.id, on_event=on_event),
        may_be_refused=model.mode == "deny",
    )


@operation(0.3, unfinished)
def cancel_answer(model, chance, answer):
    text = f"cancel the question {model.intent_of(answer).name}"
    return Step(text, lambda engine, _: engine.cancel(answer.id), has_events=False)


@operation(2.5, lambda model: model.runs + model.answers, exists=hasattr(Engine, "amend"))
def amend(model, chance, record):
    intent = model.intent_of(record)
    waiting = [run for run in model.having("needs_approval", "interrupted") if model.intent_of(run) is intent]
    script = model.script_of(record) if record.plan else intent.scripts[0]
    if chance.random() < 0.85:
        intent.scripts.append(script := script.edited(chance, max(3, len(intent.scripts) + 2)))

    def is_withdrawn(outcome):
        if outcome.kind == "returned":
            for run in waiting:
                require(run.id in model.ended, "an amendment left the original waiting", run.id)

    what = named(model, record) if record in model.runs else f"the answer of {intent.name}"
    return Step(
        f"amend {what} ({record.status}) to draft {script.draft} {script}",
        lambda engine, on_event: engine.amend(record.id, plan=script.source, on_event=on_event),
        is_withdrawn,
        may_be_refused=any(model.intent_of(run) is intent for run in model.having("in_doubt")),
    )


@operation(0.3, lambda model: [run for run in model.runs if run.status != "needs_approval"])
def approve_too_late(model, chance, run):
    def is_refused(outcome):
        require(outcome.kind != "returned", "approved what did not wait", run.id)

    text = f"approve {named(model, run)} ({run.status})"
    return Step(text, lambda engine, _: engine.approve(run.id), is_refused, has_events=False, may_be_refused=True)


def reads_invoices(model):
    return [None] * any(intent.scripts[0].loop != "people" for intent in model.intents.values())


@operation(5, reads_invoices)
def change_data(model, chance, _):
    invoice = chance.choice(INVOICES)
    model.world.set_paid(invoice, paid := invoice in model.world.due())
    return Step(f"invoice {invoice} is {'paid' if paid else 'unpaid'} now")


@operation(1.5, lambda model: model.runs[:1])
def change_mode(model, chance, _):
    model.mode = chance.choice([mode for mode in MODES if mode != model.mode])
    return Step(f"go on with an Engine whose actions are {model.mode!r}")


@operation(0.1, lambda model: model.runs[:1])
def restart(model, chance, _):
    model.site.close()
    return Step("close the Engines, and open them again")


@operation(0.5, lambda model: model.having("needs_approval", "interrupted", "in_doubt"))
def replay(model, chance, run):
    return Step(f"replay {named(model, run)} ({run.status})", then=lambda _: model.check_replay(run))


@operation(0.3, lambda model: model.runs[:1], exists=takes(Engine.gc, "older_than"))
def gc(model, chance, _):
    model.expired |= {run.id for run in model.having("succeeded", "failed", "rejected", "cancelled")}
    return Step(f"gc(older_than=0) drops {model.engine.gc(older_than=0)['runs']} runs' data")
