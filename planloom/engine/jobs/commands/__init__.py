"""The Engine's long calls, each as a command. A direct call runs one at once; a job stores it and runs it later.

`validate` holds a command's preconditions, and changes nothing. A job calls it when it is accepted, so that a bad
request is refused at once, and again when its turn comes. A job may be begun again at any point, so `complete` first
looks at what has been done. A command's fields are stored with the job, so a new one needs a default.
"""

from planloom.engine.jobs.commands.amend import Amend
from planloom.engine.jobs.commands.base import Command, Result
from planloom.engine.jobs.commands.questions import Ask, Continue, PlanFrom, Revise, WritePlan
from planloom.engine.jobs.commands.runs import Approve, Replay, Resolve, Resume, StartRun
from planloom.engine.jobs.commands.scheduled import RunSchedule
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Run

__all__ = [
    "KINDS",
    "Amend",
    "AnyCommand",
    "Approve",
    "Ask",
    "Command",
    "Continue",
    "PlanFrom",
    "Replay",
    "Resolve",
    "Result",
    "Resume",
    "Revise",
    "RunSchedule",
    "StartRun",
    "WritePlan",
]

AnyCommand = Command[Run | Answer | Plan]
KINDS: dict[str, type[AnyCommand]] = {
    each.kind: each
    for each in (
        StartRun,
        Approve,
        Resolve,
        Resume,
        Replay,
        Ask,
        Continue,
        Amend,
        WritePlan,
        Revise,
        PlanFrom,
        RunSchedule,
    )
}
