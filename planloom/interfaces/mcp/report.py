"""A run's state, as the assistant reads it: what happened, and who must do what next."""

from collections.abc import Sequence

from planloom import Call, Run
from planloom.engine.internal import Problem, descriptions, render, second_person_notice
from planloom.interfaces.mcp.connection import Connection
from planloom.interfaces.mcp.text import data, joined, section
from planloom.text_budget import clip, leading
from planloom.values import to_json

_NEXT = {
    "running": "It is still going. Call get_run with wait_seconds to wait for it, or cancel_run to stop it.",
    "failed": "It published no artifact. Fix the cause, and send the whole plan again. A new run repeats any action "
    "that is listed below as having happened, so leave those out.",
    "rejected": "A person rejected its pending actions, so those did not happen and it published no artifact. "
    "Unless their reason asks for a change, tell the user what was not done, and don't try again.",
    "cancelled": "It was stopped, and published no artifact.",
}


def problems(found: Sequence[Problem]) -> str:
    return data(leading([clip(str(problem), 1_500) for problem in found], 8_000, "problems"), 8_000)


def report(connection: Connection, run: Run) -> str:
    may_have_acted = connection.internals.description.can_act() or run.status != "succeeded"
    # Reading the calls decodes them all, which is slow for a run over much data.
    acted = [call for call in run.calls if call.kind == "action"] if may_have_acted else []
    trouble = [clip(line, 1_200) for line in descriptions.trouble(run)]
    decisions = [
        f"{each.verdict} by {each.by or 'a person'}: {each.reason or 'no reason given'}" for each in run.decisions
    ]
    return joined(
        f"Run {run.id}: {run.status}.",
        _next_move(connection, run),
        section("Trouble", data(leading(trouble, 3_000, "problems"), 3_000)),
        section("Alerts", data(leading([clip(each, 600) for each in run.alerts], 1_500, "alerts"), 1_500)),
        section("Actions that wait for approval", _calls(run.pending)),
        section("Actions in doubt", _calls([call for call in acted if call.status == "started"])),
        section("Actions that have happened", _calls([call for call in acted if call.status == "succeeded"])),
        section("Actions that failed", _calls([call for call in acted if call.status == "failed"])),
        section(
            "Decisions, latest first", data(leading([clip(each, 600) for each in decisions[::-1]], 800, "more"), 800)
        ),
        section("It printed", data(run.output.rstrip(), 4_000)),
        _artifacts(connection, run),
    )


def _next_move(connection: Connection, run: Run) -> str:
    match run.status:
        case "succeeded":
            return render("empty.jinja") if descriptions.is_empty(run) else ""
        case "needs_approval" if run.pending and all(call.approver for call in run.pending):
            return (
                f"It has paused before the actions below. {second_person_notice(run.pending)} They find it in their "
                "console. Tell the user so. Afterwards, get_run gives the outcome. Don't run the plan again: that "
                "would be a second run."
            )
        case "needs_approval":
            about = "It has paused before the actions below. You can't approve them: a person does."
            about = f"{about} {second_person_notice(run.pending)}".strip()
            return _for_a_person(
                connection,
                run,
                about,
                {"Review": ["runs", "show", run.id], "Approve": ["approve", run.id], "Reject": ["reject", run.id]},
            )
        case "in_doubt":
            about = "It stopped inside an action, which may or may not have happened. A person must find out which."
            findings = {"If it happened": "--happened", "If not, to make it now": "--not-happened"}
            return _for_a_person(
                connection, run, about, {key: ["resolve", run.id, flag] for key, flag in findings.items()}
            )
        case "interrupted":
            about = "Its process ended in mid-run. A person can resume it, with no action repeated."
            return _for_a_person(connection, run, about, {"Resume": ["resume", run.id]})
    return _NEXT[run.status]


def _for_a_person(connection: Connection, run: Run, about: str, choices: dict[str, list[str]]) -> str:
    commands = "\n".join(f"{purpose}: {connection.command(*words)}" for purpose, words in choices.items())
    return joined(
        f"{about} Give the user these commands for their terminal, and don't run them yourself"
        + (" (they put the password in place of ***):" if "***" in commands else ":"),
        commands,
        f"Or they open the page #/runs/{run.id} in the console, which `planloom serve` gives with the same flags. "
        "Afterwards, get_run gives the outcome. Don't run the plan again: that would be a second run.",
    )


def _calls(calls: Sequence[Call]) -> str:
    return data(descriptions.calls([(call.name, to_json(call.arguments)) for call in calls], 400, 1_500), 1_500)


def _artifacts(connection: Connection, run: Run) -> str:
    if not run.artifacts:
        return ""
    # The last one stored is usually the result, and the first preview gets most room.
    previews = descriptions.previews(sorted(run.artifacts.values(), key=lambda each: each.created, reverse=True), 7_000)
    title = "Artifacts" if run.status == "succeeded" else "Artifacts so far, which no other plan can read"
    more = f'For what is not shown, call read_artifact with the identifier and run_id="{run.id}".'
    is_partial, has_chart = " more " in previews, any(each.kind == "chart" for each in run.artifacts.values())
    export = connection.command(
        "artifacts", "export", "IDENTIFIER", "FILE", *(["--thread", run.thread] if run.thread else [])
    )
    whole = f"The user gets a whole table (FILE.csv, .xlsx) or a drawn chart (FILE.png, .svg) with: {export}"
    can_export = run.status == "succeeded" and (is_partial or has_chart)
    return section(title, joined(data(previews, 7_000), more * is_partial, whole * can_export))
