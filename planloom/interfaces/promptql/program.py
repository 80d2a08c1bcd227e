"""Runs a client's program in a thread of its own, which holds the artifacts that came with it."""

from collections.abc import Callable

from planloom import Plan, Usage
from planloom.errors import UsageError
from planloom.interfaces.http.auth import KeyHolder
from planloom.interfaces.promptql import artifact_sync, threads
from planloom.interfaces.promptql.narration import why_unfinished
from planloom.interfaces.promptql.schemas import LlmUsage, ProgramRequest, ProgramResponse


def run_program(caller: KeyHolder, request: ProgramRequest, send: Callable[[ProgramResponse], None]) -> None:
    engine, received = caller.engine, artifact_sync.receive(request.artifacts)
    thread = threads.start_thread(caller.internals, Plan(request.code).goal or "A PromptQL program")
    artifact_sync.store(engine, thread, list(received.values()))
    try:
        run = engine.run(request.code, thread=thread)
    except UsageError as error:  # It has a parameter with no default, and this route takes no values.
        engine.threads.delete(thread)
        send(ProgramResponse(error=str(error)))
        return
    succeeded = run.status == "succeeded"
    response = ProgramResponse(
        output=run.output,
        error=None if succeeded else why_unfinished(run, caller.owner),
        accessed_artifact_ids=list(
            dict.fromkeys(read["artifact"] for read in caller.internals.runs.artifacts_read(run.id))
        ),
        modified_artifacts=[artifact_sync.for_client(each) for each in run.artifacts.values() if succeeded],
        llm_usages=_usages(caller.internals.models.fast.id, run.usage),
        warnings=run.warnings,
        run_id=run.id,
    )
    send(response)


def _usages(name: str, usage: Usage) -> list[LlmUsage]:
    """A program reaches only the primitives' model, so there is one entry at most."""
    if not usage.model_calls:
        return []
    provider, model = name.split(":", 1) if ":" in name else ("planloom", name)
    return [
        LlmUsage(provider=provider, model=model, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    ]
