"""Reads the one move in a model's reply.

Models wrap, fence and indent what they write, and talk around it; all of that is forgiven. But what comes out as a
plan is always the whole of the only plan in the reply. Where that is in doubt the reply is `Unusable`, and the model
is asked again: a guess could run half a program.
"""

import ast
import html
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal, cast

from planloom.models import Reply

Kind = Literal["plan", "explore", "clarify", "answer", "give_up"]

_OPENER = re.compile(r"(?i)<(plan|explore|clarify|answer)(\s[^<>]{0,200})?>")
_THOUGHT = re.compile(r"(?is)\A\s*<(think|thinking|thought|reasoning|scratchpad)>.*?(</\1>|\Z)")
_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})[^`~\n]*")
_THOUGHT_END = re.compile(r"(?im)</think>[ \t]*$")
_WRAPPERS = (
    re.compile(r"(?s)\s*<!\[CDATA\[(?P<code>.*)\]\]>\s*"),
    re.compile(r"(?is)\s*<(code|python|pre|plan)(?:\s[^<>]*)?>(?P<code>(?:(?!</\1>).)*)</\1>\s*"),
    re.compile(r"\s*`(?P<code>[^`]+)`\s*"),
)
# With no tag, only the full form of a plan, and nothing around it, shows that code is meant to be run.
_UNTAGGED_PLAN = re.compile(r'(?s)\s*```(?:python|py|plan)?\n(?=\s*""".*\n# %%)(?:(?!```).)*\n```\s*')
_ELISION = re.compile(
    r"(?im)^[ \t]*#[ \t(\[]*(?:(?:\.\.\.|…).*\b(?:unchanged|as before|as above|existing code|previous code)"
    r"|(?:\.\.\.|…)?[ (]*(?:the )?rest of (?:the )?(?:code|plan)\b.*(?:same|unchanged|here|as before|\.\.\.))"
)
_CITATION = re.compile(r"""(?i)<artifact\s[^<>]*?\bidentifier\s*=\s*["']?([^"'<>\s/]+)""")


@dataclass(frozen=True)
class Move:
    """`give_up` is an answer that says why there is none."""

    kind: Kind
    text: str


@dataclass(frozen=True)
class Unusable:
    """`reason` completes "The reply ...", for the model and for the user."""

    reason: str


def read_reply(reply: Reply) -> Move | Unusable:
    if reply.stop_reason != "end_turn":
        return Unusable(f"was cut off before its end ({reply.stop_reason})")
    moves: list[Move] = []
    text = _without_thought(re.sub(r"\r\n?", "\n", reply.text))
    if _UNTAGGED_PLAN.fullmatch(text):
        return _plan(text, "")
    for found in _moves(text):
        if isinstance(found, Unusable):
            return found
        moves.append(found)
    match [move.kind for move in moves]:
        case []:
            return Unusable("had no <plan>, <explore>, <clarify> or <answer> tag")
        case [_]:
            pass
        # An answer written before its plan has run can only be made up. But a plan after prose may be a quotation.
        case ["plan" | "explore", "answer"] if _OPENER.match(text.lstrip()):
            pass
        case _:
            return Unusable("had more than one tag")
    return moves[0] if moves[0].text else Unusable("had nothing inside its tag")


def cited_artifacts(text: str) -> list[str]:
    return list(dict.fromkeys(_CITATION.findall(text)))


def _without_thought(text: str) -> str:
    if thought := _THOUGHT.match(text):
        return text[thought.end() :]
    # Some chat templates open the thought themselves, so that the reply holds only its end.
    if end := _THOUGHT_END.search(text):
        before = text[: end.start()].lower()
        if all(before.rfind(f"</{tag[1]}") > tag.start() for tag in _OPENER.finditer(before)):
            after = text[end.end() :]
            # Unless it was inside a tag that had quoted its own end.
            if all(after.lower().count(f"</{tag}") <= after.lower().count(f"<{tag}") for tag in ("plan", "answer")):
                return after
    return text


def _moves(text: str) -> Iterator[Move | Unusable]:
    """The outermost tags, in order. A tag inside another is only its text."""
    position = 0
    while opener := _OPENER.search(text, position):
        tag, position = opener[1].lower(), opener.end()
        closers = list(re.compile(rf"(?i)</{tag}\s*>").finditer(text, position))
        if _is_mention(text, opener, closers):
            continue
        if not closers:
            yield Unusable(f"opened <{tag}> and never closed it")
            return
        # A plan may spell its own closing tag in a string or a comment, so only the last one can be trusted.
        closer = closers[-1 if tag == "plan" else 0]
        body, position = text[position : closer.start()], closer.end()
        if tag == "plan":
            yield _plan(body, text[position:])
        else:
            gives_up = tag == "answer" and "failed" in (opener[2] or "").lower()
            yield Move("give_up" if gives_up else cast(Kind, tag), textwrap.dedent(body).strip())


def _is_mention(text: str, opener: re.Match[str], closers: list[re.Match[str]]) -> bool:
    """Whether the tag is only talked about, as in "I will write a <plan> for this"."""
    before = text[text.rfind("\n", 0, opener.start()) + 1 : opener.start()]
    after = text[opener.end() :].partition("\n")[0]
    if before.endswith("`") and after.startswith("`") and not after.startswith("```"):
        return True
    if not (before.strip() and after.strip()):
        return False
    if closers:
        return opener[0].lower() in text[opener.end() : closers[0].start()].lower()
    # An answer that was left open may quote a plan, which must not then be taken for the move.
    return not (opener[1].lower() == "answer" and "</plan" in after.lower())


def _plan(body: str, rest: str) -> Move | Unusable:
    last_line = body.rpartition("\n")[2]
    if rest.strip() and (last_line.lstrip().startswith("#") or ("#" in last_line and _parse(rest.strip()))):
        return Unusable("had </plan> only inside a comment")
    if _ELISION.search(body):
        return Unusable("left out part of its plan, where a comment stands for it")
    for wrapper in _WRAPPERS * 2:
        if wrapped := wrapper.fullmatch(body):
            body = wrapped["code"]
    layouts = list(_layouts(body))
    if _parse(layouts[0]) is None and (fenced := _fenced(body)) is not None:
        layouts = list(_layouts(fenced))
    repaired = (layout for code in _repaired(layouts[0]) for layout in _layouts(code))
    source = next((layout for layout in chain(layouts, repaired) if _parse(layout) is not None), None)
    if source is None:
        if re.search(r"(?is)</plan\s*>.*<plan[\s>]", body):
            return Unusable("had more than one plan")
        # The check reports its syntax error, with the line.
        source = textwrap.dedent(layouts[0])
    source = re.sub(r"\A\s*\n", "", source).rstrip()
    return Move("plan", source and source + "\n")


def _layouts(code: str) -> Iterator[str]:
    """The code as written, then with each margin that a model may have given it taken off."""
    block = _parse(f"if True:\n{code}")
    first, _, rest = code.partition("\n")
    if block is not None and len(block.body) == 1:
        # Python agrees that every statement is indented. Lines inside a string need not be.
        line = code.split("\n")[cast(ast.If, block.body[0]).body[0].lineno - 2]
        margin = line[: len(line) - len(line.lstrip())]
        yield "\n".join(each.removeprefix(margin) for each in code.split("\n"))
    yield code
    if first.strip():
        yield f"{first.lstrip()}\n{rest}"
        yield f"{first.lstrip()}\n{textwrap.dedent(rest)}"


def _repaired(code: str) -> Iterator[str]:
    """Code that doesn't parse, with what markup may have done to it undone."""
    yield re.sub(r"(?m)^[ \u00a0\u200b\ufeff]+", lambda margin: " " * len(re.findall(r"\s", margin[0])), code)
    if "<" not in code:
        yield re.sub(r"&(?:lt|gt|amp|quot|#39|#x27);", lambda entity: html.unescape(entity[0]), code)
    # A closing fence on the last line of code, or one whose opening stood outside the tag.
    yield re.sub(r"```\s*\Z", "", code)


def _fenced(body: str) -> str | None:
    """What is between the outermost fences, unless some of the code is outside them."""
    lines = body.split("\n")
    fences = [number for number, line in enumerate(lines) if _FENCE.fullmatch(line)]
    if not fences or (len(fences) == 1 and "".join(lines[: fences[0]]).strip()):
        return None
    start, end = fences[0], fences[-1] if len(fences) > 1 else len(lines)
    outside = [line.strip() for line in (*lines[:start], *lines[end + 1 :]) if line.strip()]
    return "\n".join(lines[start + 1 : end]) if all(map(_is_prose, outside)) else None


def _is_prose(line: str) -> bool:
    return not re.search(r'[=(\[{]|"""|\'\'\'', line) and _parse(line) is None and _parse(f"{line} pass") is None


def _parse(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
