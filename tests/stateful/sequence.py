"""Plays one sequence: some operations, then whatever finishes the work that is left, then a replay of every run."""

from functools import partial
from random import Random
from typing import NamedTuple

from tests.stateful import operations, team  # noqa: F401 (it adds operations)
from tests.stateful.disturbances import WEIGHTS, Disturbance
from tests.stateful.model import TEAM_RULES, Broken, Model, require
from tests.stateful.operations import OPERATIONS

_MOST_STEPS_TO_FINISH = 40


class Move(NamedTuple):
    """An operation, the seed of its details, and its disturbance. It can be played after any other moves."""

    name: str
    seed: int
    disturbance: str = "plain"


def play(site, owner, seed, moves, without, tell):
    """With `moves` of None they are drawn from the seed, but for the names in `without`. Every third is in a team.

    `tell` hears of each `move`, of its `step` in words before it is taken, and of its `outcome`.
    """
    chance = Random(seed)
    model = Model(site, owner, chance.choices(["ask", "allow", "deny"], [55, 42, 3])[0])
    if seed % 3 == 0:
        model.rules = chance.choice(TEAM_RULES)
    tell("step", f"open an Engine whose actions are {model.mode!r}, and whose rules are {model.rules}")
    for move in _drawn(model, chance, without) if moves is None else moves:
        tell("move", move)
        _make(model, move, tell)
    if model.mode == "deny":
        model.mode = "allow"
        tell("step", "go on with an Engine whose actions are 'allow'")
    for _ in range(_MOST_STEPS_TO_FINISH):
        if not (name := _next_to_finish(model)):
            break
        _make(model, Move(name, 0), tell)
    _release(model, tell)
    require(not name, "never finishes", f"it still needs {name}")
    for run in model.runs:
        model.check_replay(run)
    tell("counts", {"runs": len(model.runs), "effects": len(model.effects)})


def _drawn(model, chance, without):
    disturbances = {name: weight for name, weight in WEIGHTS.items() if name not in without}
    for _ in range(chance.randint(3, 7)):
        weights = {name: each.weight for name, each in OPERATIONS.items() if name not in without and each.among(model)}
        name, disturbance = (chance.choices([*each], each.values())[0] for each in (weights, disturbances))
        yield Move(name, chance.getrandbits(32), disturbance)


def _next_to_finish(model):
    wanted = {
        "resolve": model.having("in_doubt"),
        "approve": operations.approvable(model),
        "reject": model.having("needs_approval"),
        "resume": model.having("interrupted"),
        "continue_answer": operations.unfinished(model),
    }
    return next((name for name, targets in wanted.items() if targets), None)


def _make(model, move, tell):
    # An action that hangs is still going at the next move only if that is to resolve it.
    if move.name != "resolve":
        _release(model, tell)
    chance, operation = Random(move.seed), OPERATIONS[move.name]
    if not (targets := operation.among(model)):
        return
    was_hanging = bool(model.world.hanging)
    step, outcome = operation.step(model, chance, chance.choice(targets)), None
    if step.call is None:
        tell("step", step.text)
    else:
        disturbance = Disturbance.drawn(move.disturbance, chance, step.has_events)
        tell("step", f"{step.text}{disturbance}")
        outcome = disturbance.apply(partial(step.call, model.engine), model.world, model.site.close)
        tell("outcome", outcome.kind)
        if outcome.kind == "raised" or (outcome.kind == "refused" and not step.may_be_refused):
            raise Broken(f"{outcome.kind} {outcome.detail.strip().splitlines()[-1][:12]}", outcome.detail)
        if outcome.kind == "returned":
            model.known.add(outcome.detail)
    model.observe(reads_afresh=step.reads_afresh)
    tell("state", ", ".join(run.status for run in model.runs))
    forked = outcome and outcome.kind != "kill" and move.disturbance in ("fork", "kill")
    blow = [outcome.kind] if outcome and outcome.kind in ("ctrl-c", "kill") else []
    tell("counts", dict.fromkeys([move.name, *blow, *["fork"] * bool(forked)], 1))
    step.then(outcome)
    if was_hanging:
        _release(model, tell)


def _release(model, tell):
    if model.world.release():
        tell("step", "the action that timed out takes effect")
        model.observe()
