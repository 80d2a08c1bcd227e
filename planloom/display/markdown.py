"""Markdown, by markdown-it: as HTML for notebooks, and as a tree for the console. HTML in the text stays text."""

from collections.abc import Iterable
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from planloom.display.text import ARTIFACT_TAG

# Text, or an element: its `tag`, its `children` and its attributes.
Node = str | dict[str, Any]

_MAX_BLOCK_DEPTH = 12
_MAX_ELEMENT_DEPTH = 40


def to_html(text: str) -> str:
    """Links and images stay text too, since a model may repeat an address that was planted in the data."""
    html: str = _FOR_HTML.render(text)
    return html


def to_tree(text: str) -> list[Node]:
    """An `<artifact>` tag is an element here. Addresses are as written, so the caller must check them."""
    return _nodes(_FOR_TREE.parse(text))


def _nodes(tokens: Iterable[Token]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    for token in tokens:
        siblings = stack[-1]
        if token.nesting < 0:
            stack.pop()
        elif token.nesting == 0:
            siblings += _leaf(token)
        elif len(stack) > _MAX_ELEMENT_DEPTH:
            stack.append(siblings)
        else:
            stack.append([])
            siblings.append({"tag": token.tag, **token.attrs, "children": stack[-1]})
    return stack[0]


def _leaf(token: Token) -> list[Node]:
    match token.type:
        case "inline":
            return _nodes(token.children or ())
        case "text":
            return [token.content] if token.content else []
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "fence" | "code_block":
            return [{"tag": "pre", "children": [{"tag": "code", "children": [token.content.removesuffix("\n")]}]}]
        case _:  # Inline code, a rule, an image or an artifact.
            return [{"tag": token.tag, **token.attrs, "children": [token.content]}]


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Past its own limit on nesting, markdown-it drops the text. This rule makes a paragraph of it first."""
    return state.level > _MAX_BLOCK_DEPTH and paragraph(state, start, end, silent)


def _artifact(state: StateInline, silent: bool) -> bool:
    if not (tag := ARTIFACT_TAG.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("artifact", "artifact", 0).content = tag[1]
    state.pos = tag.end()
    return True


def _parser() -> MarkdownIt:
    # A link's definition is never drawn, so that rule would hide a line of the text.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable("reference")
    parser.block.ruler.before("table", "too_deep", _too_deep)
    return parser


_FOR_HTML = _parser().disable(["image", "link", "autolink"])
_FOR_TREE = _parser()
_FOR_TREE.inline.ruler.before("autolink", "artifact", _artifact)
