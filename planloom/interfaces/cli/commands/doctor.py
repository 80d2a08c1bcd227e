"""What Planloom finds on this machine and in this workspace."""

from planloom.interfaces.cli.flags import MODELS, REACH
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_fields

HOW_TO_GET_A_PLANNER = "set ANTHROPIC_API_KEY, or pass --model (anthropic:ID, openai:ID or ollama:ID)"


@command(*REACH, *MODELS)
def doctor(cli: Invocation) -> None:
    """Show the isolation, models, sources and tools in use."""
    found = cli.engine.diagnose()
    cli.terminal.emit(found)
    draw_fields(
        cli.terminal.out,
        {
            "planloom": found["version"],
            "python": found["python"],
            "workspace": str(found["workspace"]),
            "database": found["database"],
            "blobs": found["blobs"],
            "isolation": "\n".join(filter(None, [found["isolation"], found["isolation_reason"]])),
            "model": found["model"]
            or f"none, so plans run but questions can't be asked\nTo ask, {HOW_TO_GET_A_PLANNER}.",
            "fast model": found["fast_model"],
            "sources": ", ".join(found["sources"]) or "none",
            "tools": ", ".join(found["tools"]) or "none",
        },
    )
