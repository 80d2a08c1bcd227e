"""Runs a client's program in a thread of its own, which holds the artifacts that came with it."""

from planloom import Engine, Plan, Run
from planloom.errors import UsageError
from planloom.interfaces.http.access import Caller
from planloom.interfaces.promptql import exchange, threads
from planloom.interfaces.promptql.narration import why_unfinished
from planloom.interfaces.promptql.relay import Line
from planloom.interfaces.promptql.wire import LlmUsage, ProgramRequest, ProgramResponse


def run_program(caller: Caller, request: ProgramRequest, line: Line[ProgramResponse]) -> None:
    engine, received = caller.engine, exchange.receive(request.artifacts)
    thread = threads.start_thread(engine, Plan(request.code).goal or "A PromptQL program")
    exchange.store(engine, thread, list(received.values()))
    try:
        run = engine.run(request.code, thread=thread, on_event=line.observe)
    except UsageError as error:  # It has a parameter with no default, and this route takes no values.
        engine.threads.delete(thread)
        line.send(ProgramResponse(error=str(error)))
        return
    succeeded = run.status == "succeeded"
    response = ProgramResponse(
        output=run.output,
        error=None if succeeded else why_unfinished(run, caller.owner),
        accessed_artifact_ids=threads.artifacts_read(engine, run.id),
        modified_artifacts=[exchange.for_client(each) for each in run.artifacts.values() if succeeded],
        llm_usages=_usages(engine, run),
        warnings=run.warnings,
        run_id=run.id,
    )
    line.send(response)


def _usages(engine: Engine, run: Run) -> list[LlmUsage]:
    """A program reaches only the primitives' model, so there is one entry at most."""
    if not run.usage.model_calls:
        return []
    name, usage = threads.primitives_model(engine), run.usage
    provider, model = name.split(":", 1) if ":" in name else ("planloom", name)
    return [
        LlmUsage(provider=provider, model=model, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    ]
