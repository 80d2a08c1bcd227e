"""Answers one question of a client's conversation, in the thread that its history leads to."""

import json
from collections.abc import Sequence

from planloom import Answer, Engine, Event
from planloom.engine.planning.planner import require_question
from planloom.errors import UsageError
from planloom.interfaces.http.access import Caller
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.promptql import exchange, threads
from planloom.interfaces.promptql.history import Turn, earlier_turns
from planloom.interfaces.promptql.narration import Narrator, why_unfinished
from planloom.interfaces.promptql.relay import Line
from planloom.interfaces.promptql.wire import ArtifactChunk, Chunk, ClientArtifact, QueryRequest, ThreadChunk, invalid


def answer_query(caller: Caller, request: QueryRequest, limits: Limits, line: Line[Chunk]) -> None:
    """Whatever is wrong with the request is raised before the first chunk, and before anything is stored."""
    engine, question, turns = caller.engine, _question(request), earlier_turns(request.interactions)
    received = exchange.receive(request.artifacts)
    threads.require_planner(engine)
    thread, unseen = _continued(engine, turns, received) or _started(engine, turns, question, received)
    line.send(ThreadChunk(thread_id=threads.uuid_of(thread)))
    known = {each.identifier: each for each in engine.artifacts.list(thread=thread) if each.identifier not in unseen}
    narrator = Narrator(engine, line.send)

    def observe(event: Event) -> None:
        line.observe(event)
        narrator.observe(event)

    instructions = request.system_instructions or ""
    answer = threads.ask(engine, question, thread, instructions, turns, timezone=request.timezone, on_event=observe)
    if line.is_abandoned:
        return
    # An answer may point at one of the workspace's artifacts, which the client needs in order to show it.
    current = answer.artifacts | {each.identifier: each for each in reversed(engine.artifacts.list(thread=thread))}
    modified = [exchange.for_client(each) for name, each in current.items() if each != known.get(name)]
    for artifact in modified:
        line.send(ArtifactChunk(artifact=artifact))
    held = {name: each.sent for name, each in received.items()} | {each.identifier: each for each in modified}
    warnings = [*answer.warnings, *_size_warnings(list(held.values()), limits)]
    message = "\n\n".join([_text(answer, caller.owner), *(f"Warning: {warning}" for warning in warnings)])
    threads.leave_bookmark(engine, answer.id, [*turns, Turn(question, narrator.conclude(message))])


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
    engine: Engine, turns: Sequence[Turn], received: dict[str, exchange.Received]
) -> tuple[str, list[str]] | None:
    """The conversation's own thread, brought in line with the client, and the artifacts that the client lacks."""
    if not turns or (bookmark := threads.take_bookmark(engine, turns)) is None:
        return None
    difference = exchange.compare(engine, bookmark.thread, bookmark.replied, received)
    # With no run's id in it, a history may be another conversation's word for word. Other data suggests that it is.
    if difference.dropped or (difference.edited and not threads.has_run_a_plan(engine, bookmark.thread)):
        return None
    difference.apply(engine, bookmark.thread)
    return bookmark.thread, difference.unseen


def _started(
    engine: Engine, turns: Sequence[Turn], question: str, received: dict[str, exchange.Received]
) -> tuple[str, list[str]]:
    thread = threads.start_thread(engine, turns[0].question if turns else question, turns)
    exchange.store(engine, thread, list(received.values()))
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
