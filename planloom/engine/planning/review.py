"""The plan that waits for a person's review: their edit of it, and what it would cost."""

from planloom.engine.execution.estimate import asks_a_model, estimate
from planloom.engine.planning.progress import Attempt, Progress
from planloom.engine.plans.params import resolve_params
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Estimate
from planloom.engine.session import Session
from planloom.errors import ConflictError


def with_edit(shown: Attempt, edited: Plan | None) -> Attempt:
    if edited is None or edited.source == shown.source:
        return shown
    # The router's value for a parameter holds until the person changes how that parameter is declared.
    before, after = shown.plan.params, edited.params
    params = {name: value for name, value in shown.params.items() if after.get(name) == before[name]}
    resolve_params(after, params)
    return Attempt(edited.source, edited=True, params=params)


def estimate_review(session: Session, answer_id: str, edited: Plan | None) -> Estimate | None:
    """None for a plan that names no primitive, which is not rehearsed."""
    if (row := session.repos.answers.get(answer_id)).status != "needs_review":
        raise ConflictError(f"{row.id} is not waiting for a review.")
    progress = Progress.from_state(row.state)
    if not asks_a_model(session, (attempt := with_edit(progress.attempts[-1], edited)).plan):
        return None
    session = session.resuming(progress.access, row.id) if progress.access else session
    return estimate(session, attempt.plan, attempt.values, row.thread, progress.run_options(None))
