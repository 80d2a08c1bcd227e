"""The operations that only a team has. Its approvals and rejections are among those of `operations.py`."""

from planloom import NotFoundError, UsageError
from tests.stateful.model import ROLES, TEAM_RULES, require
from tests.stateful.operations import Step, named, operation


@operation(2, lambda model: model.runs[:1] if model.rules else [])
def change_rules(model, chance, _):
    model.rules = chance.choice([rules for rules in TEAM_RULES if rules != model.rules])
    return Step(f"go on with an Engine whose rules are {model.rules}")


def _without_the_right(model):
    """Each waiting run with each role, or None for its requester, that has no action of it to approve."""
    waiting = model.having("needs_approval") if model.rules else []
    pairs = ((run, role) for run in waiting for role in (None, *ROLES))
    return [(run, role) for run, role in pairs if all(model.approver(call.name) != role for call in run.pending)]


@operation(2, _without_the_right)
def approve_without_the_right(model, chance, target):
    run, role = target
    view = model.second_person(role) if role else model.engine

    def approve(*_):
        try:
            return view.approve(run.id, by="a manager", further=5)
        except NotFoundError as error:
            raise UsageError(error) from None

    def is_refused(outcome):
        require(outcome.kind != "returned", "approved without the right", run.id)

    text = f"approve {named(model, run)} as {role or 'its requester'}, who may not"
    return Step(text, approve, is_refused, has_events=False, may_be_refused=True)
