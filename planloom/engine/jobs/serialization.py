"""A command as its job stores it, and back. Jobs that an earlier release stored must still be read."""

from dataclasses import fields
from datetime import datetime
from typing import Any

from planloom.engine.jobs.commands import KINDS, AnyCommand, Command
from planloom.engine.options import Options, stricter
from planloom.engine.plans.plan import Plan
from planloom.engine.settings import Settings
from planloom.storage.jobs import JobRow

_COLUMNS = [each.name for each in fields(Command)]


def to_columns(command: AnyCommand) -> dict[str, Any]:
    """What a job stores of its command."""
    request = {name: value for name, value in vars(command).items() if name not in _COLUMNS}
    if plan := request.get("plan"):
        request["plan"] = {"source": plan.source, "name": plan.name, "version": plan.version}
    if options := request.get("options"):
        request["options"] = {**vars(options), "now": options.now and options.now.isoformat()}
    return {"kind": command.kind, "request": request, **{name: getattr(command, name) or None for name in _COLUMNS}}


def from_job(job: JobRow, settings: Settings) -> AnyCommand:
    request = dict(job.request or {})
    if plan := request.get("plan"):
        request["plan"] = Plan(**plan)
    if stored := request.get("options"):
        own = {
            "now": stored["now"] and datetime.fromisoformat(stored["now"]),
            # The server may have been made stricter since it accepted the job.
            "actions": stricter(stored["actions"], settings.actions),
            # The key is how a later attempt finds the run or the question.
            "key": stored["key"] or job.id,
        }
        request["options"] = Options.of(stored | own, settings)
    return KINDS[job.kind](**request, **{name: value for name in _COLUMNS if (value := getattr(job, name))})
