"""Cuts a document into passages that know their page or heading."""

import re
from itertools import pairwise
from pathlib import Path

from planloom.data.files import documents
from planloom.data.search.corpus import Document, Passage, cut
from planloom.text import shorten

_MOST_HEADING = 200
_FRONT_MATTER = re.compile(r"---\n.*?\n---\n", re.DOTALL)


def read(path: Path) -> Document:
    found, outlined = (
        documents.read(path),
        {"markdown": _markdown, "html": _html}.get(documents.TYPES[path.suffix.lower()]),
    )
    passages = [each for page, text in found.pages for each in (outlined(text) if outlined else cut(text, page=page))]
    return Document(passages, found.problem, found.is_final)


class _Outline:
    """Gathers text under the trail of headings that leads to it."""

    def __init__(self) -> None:
        self.body: list[str] = []
        self._trail: list[tuple[int, str]] = []
        self._passages: list[Passage] = []

    def begin(self, level: int, title: str) -> None:
        text = "".join(self.body).strip()
        if not text and self._trail and self._trail[-1][0] >= level:
            text = self._trail[-1][1]  # A heading with nothing under it would otherwise be lost.
        heading = " > ".join(shorten(name, _MOST_HEADING) for _, name in self._trail if name)
        self._passages += cut(text, heading=heading or None)
        self._trail = [*(each for each in self._trail if each[0] < level), (level, " ".join(title.split()))]
        self.body = [title, "\n"] if len(title) > _MOST_HEADING else []

    def finish(self) -> list[Passage]:
        self.begin(0, "")
        return self._passages


def _markdown(text: str) -> list[Passage]:
    """The text is kept as it is written. The parser only says which lines are headings."""
    from markdown_it import MarkdownIt

    outline, position = _Outline(), 0
    if front := _FRONT_MATTER.match(text):
        outline.body += [front[0], "\n"]
        text = text[front.end() :]
    lines = text.split("\n")
    for token, title in pairwise(MarkdownIt().disable(["inline", "html_block"]).parse(text)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            outline.body.append("\n".join(lines[position : token.map[0]]))
            outline.begin(int(token.tag[1]), title.content)
            position = token.map[1]
    outline.body.append("\n".join(lines[position:]))
    return outline.finish()


def _html(markup: str) -> list[Passage]:
    outline = _Outline()
    for level, text in documents.html_blocks(markup):
        if level:
            outline.begin(level, text)
        else:
            outline.body.append(text + "\n")
    return outline.finish()
