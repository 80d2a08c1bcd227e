"""The console's own routes, which parse Markdown, highlight Python and compare texts. They are not public API.

They read no record, so any key may call them. Being POST routes, they are refused without one.
"""

import json
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Response

from planloom.display import diff, highlight, markdown

# For each text. The console shows a longer one as it is: `static/lib/render.js` has the same number.
MAX_CHARACTERS = 100_000

Text = Annotated[str, Body(embed=True)]

router = APIRouter(prefix="/console/render", include_in_schema=False)


@router.post("/markdown")
def render_markdown(text: Text) -> Response:
    return _json(markdown.to_tree(_checked(text)))


@router.post("/python")
def render_python(text: Text) -> Response:
    return _json(highlight.spans(_checked(text)))


@router.post("/diff")
def render_diff(before: Text, after: Text) -> Response:
    return _json(diff.rows(_checked(before), _checked(after)))


def _checked(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise HTTPException(413, f"A text to render may have up to {MAX_CHARACTERS:,} characters.")
    return text


def _json(value: object) -> Response:
    # In ASCII, unlike `JSONResponse`, which fails on a lone surrogate.
    return Response(json.dumps(value), media_type="application/json")
