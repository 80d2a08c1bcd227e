"""Answers one question of a client's conversation, in the thread that its history leads to."""

import json
from collections.abc import Callable, Sequence

from planloom import Answer, cancellation
from planloom.engine.internal import Options, commands, require_question
from planloom.errors import UsageError, without_advice
from planloom.interfaces.http.auth import KeyHolder
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.promptql import artifact_sync, threads
from planloom.interfaces.promptql.narration import Narrator, why_unfinished
from planloom.interfaces.promptql.schemas import (
    ArtifactChunk,
    Chunk,
    ClientArtifact,
    QueryRequest,
    ThreadChunk,
    invalid,
)
from planloom.interfaces.promptql.threads import Turn, earlier_turns


def answer_query(caller: KeyHolder, request: QueryRequest, limits: Limits, send: Callable[[Chunk], None]) -> None:
    """Whatever is wrong with the request is raised before the first chunk, and before anything is stored."""
    engine, question, turns = caller.engine, _question(request), earlier_turns(request.interactions)
    received = artifact_sync.receive(request.artifacts)
    caller.internals.models.planner()  # With no model, fail before a thread is made.
    thread, unseen = _continued(caller, turns, received) or _started(caller, turns, question, received)
    send(ThreadChunk(thread_id=threads.uuid_of(thread)))
    known = {each.identifier: each for each in engine.artifacts.list(thread=thread) if each.identifier not in unseen}
    narrator = Narrator(engine, send)
    # No run is made up for a plan that the client only reports, so the latest goes with the question.
    code = next((turn.last_program.code for turn in reversed(turns) if turn.last_program), None)
    options = Options.of({"timezone": request.timezone}, engine.settings)
    ask = commands.Ask(question, False, options, request.system_instructions or "", code or "", thread=thread)
    answer = caller.internals.run(ask, narrator.observe)
    cancellation.check()  # A client that has gone holds no reply to find the thread by.
    # An answer may point at one of the workspace's artifacts, which the client needs in order to show it.
    current = answer.artifacts | {each.identifier: each for each in reversed(engine.artifacts.list(thread=thread))}
    modified = [artifact_sync.for_client(each) for name, each in current.items() if each != known.get(name)]
    for artifact in modified:
        send(ArtifactChunk(artifact=artifact))
    held = {name: each.sent for name, each in received.items()} | {each.identifier: each for each in modified}
    warnings = [*map(without_advice, answer.warnings), *_size_warnings(list(held.values()), limits)]
    message = "\n\n".join([_text(answer, caller.owner), *(f"Warning: {warning}" for warning in warnings)])
    threads.leave_bookmark(caller.internals, answer.id, [*turns, Turn(question, narrator.conclude(message))])


def _question(request: QueryRequest) -> str:
    last, where = request.interactions[-1], ("interactions", len(request.interactions) - 1)
    if last.assistant_actions:
        raise invalid([*where, "assistant_actions"], "The last interaction is the new question, so it has no actions.")
    try:
        require_question(last.user_message.text)
    except UsageError as error:
        raise invalid([*where, "user_message", "text"], error) from None
    return last.user_message.text


def _continued(
    caller: KeyHolder, turns: Sequence[Turn], received: dict[str, artifact_sync.Received]
) -> tuple[str, list[str]] | None:
    """The conversation's own thread, brought in line with the client, and the artifacts that the client lacks."""
    if not turns or (bookmark := threads.take_bookmark(caller.internals, turns)) is None:
        return None
    difference = artifact_sync.compare(caller.engine, bookmark.thread, bookmark.replied, received)
    # With no run's id in it, a history may be another conversation's word for word. Other data suggests that it is.
    if difference.dropped or (difference.edited and not caller.internals.runs.last_plan_run(bookmark.thread)):
        return None
    difference.apply(caller.engine, bookmark.thread)
    return bookmark.thread, difference.unseen


def _started(
    caller: KeyHolder, turns: Sequence[Turn], question: str, received: dict[str, artifact_sync.Received]
) -> tuple[str, list[str]]:
    thread = threads.start_thread(caller.internals, turns[0].question if turns else question, turns)
    artifact_sync.store(caller.engine, thread, list(received.values()))
    return thread, []


def _text(answer: Answer, owner: str) -> str:
    if answer.status != "needs_approval" or not answer.runs:
        return answer.text
    return f"{why_unfinished(answer.runs[-1], owner)} Another message in this conversation, sent first, cancels it."


def _size_warnings(held: Sequence[ClientArtifact], limits: Limits) -> list[str]:
    text = json.dumps([each.data for each in held], separators=(",", ":"), ensure_ascii=False)
    megabytes = len(text.encode(errors="replace")) / 2**20
    if megabytes <= limits.max_body_mb:
        return []
    return [
        f"This conversation's artifacts come to {megabytes:,.1f} MB, and a request may have {limits.max_body_mb:g} MB. "
        "They are whole. Leave the largest out of the next request, or have the server's limit raised."
    ]
