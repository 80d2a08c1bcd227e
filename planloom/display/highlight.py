"""Syntax highlighting for Python, by Pygments. Each screen chooses its own colour for each kind of span."""

import time
from itertools import groupby

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

_KINDS = [
    (Comment, "comment"),
    (String, "string"),
    (Number, "constant"),
    (Keyword.Constant, "constant"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
]
# The lexer is quadratic on some inputs, such as thousands of indented blank lines.
_MAX_CPU_SECONDS = 1.0


def spans(source: str) -> list[tuple[str, str]]:
    """`source` as `(text, kind)` pairs, whose texts join to exactly `source`. Plain text has the kind ""."""
    deadline = time.thread_time() + _MAX_CPU_SECONDS
    kinds = [""] * len(source)
    # Unlike `get_tokens`, this leaves line ends and tabs as they are.
    for start, token, text in PythonLexer().get_tokens_unprocessed(source):
        if time.thread_time() > deadline:
            break
        end = start + len(text)
        default = "callee" if token in Name and source.startswith("(", end) else ""
        kinds[start:end] = [next((kind for family, kind in _KINDS if token in family), default)] * len(text)
    runs = groupby(zip(source, kinds, strict=True), key=lambda pair: pair[1])
    return [("".join(character for character, _ in run), kind) for kind, run in runs]
