"""Reads a text, Markdown, HTML or PDF file into passages that know their page or heading."""

import re
from html.parser import HTMLParser
from importlib.util import find_spec
from io import BytesIO
from itertools import pairwise
from pathlib import Path

from planloom import cancellation
from planloom.data.backend import quiet
from planloom.data.search.corpus import Document, Passage, cut, storable
from planloom.extras import needs_extra
from planloom.text import decode, shorten

TYPES = {".txt": "text", ".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html", ".pdf": "pdf"}

_MOST_HEADING = 200
_NOT_TEXT = Document(problem="It is not text. Save it as UTF-8.")
_FRONT_MATTER = re.compile(r"---\n.*?\n---\n", re.DOTALL)
_HIDDEN_TAGS = {"script", "style", "template"}
_BLOCK_TAGS = {
    *("article", "aside", "blockquote", "br", "caption", "dd", "div", "dt", "figcaption", "footer", "header", "hr"),
    *("li", "main", "nav", "ol", "option", "p", "pre", "section", "table", "title", "tr", "ul"),
}


def read(path: Path) -> Document:
    kind = TYPES[path.suffix.lower()]
    try:
        data = path.read_bytes()
    except OSError as error:
        return Document(problem=f"It can't be read: {error.strerror}.", is_final=False)
    if kind == "pdf":
        with quiet("pypdf"):  # It logs each flaw without naming the file.
            return _pdf(data)
    try:
        text, guess = decode(data)
    except ValueError:
        return _NOT_TEXT
    if "\0" in text:
        return _NOT_TEXT
    passages = {"text": cut, "markdown": _markdown, "html": _html}[kind](re.sub(r"\r\n?", "\n", text))
    return Document(passages, guess and f"{guess} If that is wrong, save it as UTF-8.")


def _pdf(data: bytes) -> Document:
    if find_spec("pypdf") is None:
        return Document(problem=needs_extra("A PDF", "pdf"), is_final=False)
    from pypdf import PdfReader

    # A damaged file makes pypdf raise almost anything. The check stays outside, so that a cancellation gets through.
    try:
        pages = list(PdfReader(BytesIO(data)).pages)
    except Exception as error:
        return Document(problem=storable(f"It is damaged or needs a password ({error})."))
    passages, damaged = [], []
    for number, page in enumerate(pages, 1):
        cancellation.check()
        try:
            passages += cut(page.extract_text(), page=number)
        except Exception:
            damaged.append(number)
    if damaged:
        return Document(passages, f"{len(damaged):,} of its pages can't be read, the first being page {damaged[0]}.")
    return Document(passages, None if passages else "It holds no text. If it is a scan, run it through OCR.")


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


class _HtmlReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.outline = _Outline()
        self._hidden = 0
        self._level = 0
        self._text: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _HIDDEN_TAGS:
            self._hidden += 1
        elif re.fullmatch("h[1-6]", tag):
            self.end_block()
            self._level = int(tag[1])
        elif tag in ("td", "th") or (self._level and tag == "br"):
            self._text.append(" ")
        elif tag in _BLOCK_TAGS:
            self.end_block()

    def handle_endtag(self, tag: str) -> None:
        if tag in _HIDDEN_TAGS:
            self._hidden = max(self._hidden - 1, 0)
        elif (tag in _BLOCK_TAGS and tag != "br") or re.fullmatch("h[1-6]", tag):
            self.end_block()

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._text.append(data)

    def end_block(self) -> None:
        text = " ".join("".join(self._text).split())
        if self._level:
            self.outline.begin(self._level, text)
        elif text:
            self.outline.body.append(text + "\n")
        self._text, self._level = [], 0


def _html(text: str) -> list[Passage]:
    page = _HtmlReader()
    # Some versions of the parser raise on a marked section that they don't know. Browsers take it for a comment.
    page.feed(text.replace("<![", "<!-["))
    page.close()
    page.end_block()
    return page.outline.finish()
