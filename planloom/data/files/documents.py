"""The text of a text, Markdown, HTML or PDF file, page by page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

from planloom import cancellation
from planloom.extras import needs_extra, quiet
from planloom.text import decode

TYPES = {".txt": "text", ".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html", ".pdf": "pdf"}

_HIDDEN_TAGS = {"script", "style", "template"}
_BLOCK_TAGS = {
    *("article", "aside", "blockquote", "br", "caption", "dd", "div", "dt", "figcaption", "footer", "header", "hr"),
    *("li", "main", "nav", "ol", "option", "p", "pre", "section", "table", "title", "tr", "ul"),
}


@dataclass(frozen=True)
class Pages:
    """Each page's number and text, and what kept any of it from being read, or may have garbled it.

    Only a PDF has numbers. Any other file is one page, markup included.
    """

    pages: Sequence[tuple[int | None, str]] = ()
    problem: str | None = None
    is_final: bool = True
    """False where another try might go better, though the file is the same."""


_NOT_TEXT = Pages(problem="It is not text. Save it as UTF-8.")


def read(path: Path) -> Pages:
    try:
        data = path.read_bytes()
    except OSError as error:
        return Pages(problem=f"It can't be read: {error.strerror}.", is_final=False)
    if TYPES[path.suffix.lower()] == "pdf":
        with quiet("pypdf"):  # It logs each flaw without naming the file.
            return _pdf(data)
    try:
        text, guess = decode(data)
    except ValueError:
        return _NOT_TEXT
    if "\0" in text:
        return _NOT_TEXT
    return Pages([(None, re.sub(r"\r\n?", "\n", text))], guess and f"{guess} If that is wrong, save it as UTF-8.")


def storable(text: str) -> str:
    """Without lone surrogates, which SQLite and Arrow refuse."""
    return text.encode(errors="replace").decode()


def _pdf(data: bytes) -> Pages:
    if find_spec("pypdf") is None:
        return Pages(problem=needs_extra("A PDF", "pdf"), is_final=False)
    from pypdf import PdfReader

    # A damaged file makes pypdf raise almost anything. The check stays outside, so that a cancellation gets through.
    try:
        pages = list(PdfReader(BytesIO(data)).pages)
    except Exception as error:
        return Pages(problem=storable(f"It is damaged or needs a password ({error})."))
    texts, damaged = [], []
    for number, page in enumerate(pages, 1):
        cancellation.check()
        try:
            texts.append((number, page.extract_text()))
        except Exception:
            damaged.append(number)
    if damaged:
        return Pages(texts, f"{len(damaged):,} of its pages can't be read, the first being page {damaged[0]}.")
    has_text = any(text.strip() for _, text in texts)
    return Pages(texts, None if has_text else "It holds no text. If it is a scan, run it through OCR.")


def html_blocks(markup: str) -> list[tuple[int, str]]:
    """The text of each paragraph and heading, with the heading's level or else 0."""
    page = _HtmlReader()
    # Some versions of the parser raise on a marked section that they don't know. Browsers take it for a comment.
    page.feed(markup.replace("<![", "<!-["))
    page.close()
    page.end_block()
    return page.blocks


class _HtmlReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[tuple[int, str]] = []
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
        cancellation.check()
        text = " ".join("".join(self._text).split())
        if self._level or text:
            self.blocks.append((self._level, text))
        self._text, self._level = [], 0
