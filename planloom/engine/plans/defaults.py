"""Rewrites the defaults in a plan's `param(...)` calls, and leaves every other character as it is."""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from planloom.engine.plans.plan import Plan, syntax_tree


def with_defaults(source: str, values: Mapping[str, Any]) -> str:
    """Only where a default is written already, and the new one is text, a whole number or the like."""
    plan, data = Plan(source), source.encode(errors="surrogatepass")
    # The syntax tree counts columns in bytes.
    starts = [0, *(line_end.end() for line_end in re.finditer(rb"\r\n?|\n", data))]
    edits = []
    for node in ast.walk(syntax_tree(plan)):
        match node:
            case ast.Call(ast.Name("param"), [ast.Constant(str(name)), *rest], keywords) if name in plan.params:
                value = values.get(name, plan.params[name].default)
                if value == plan.params[name].default or type(value) not in (str, int, float, bool):
                    continue
                text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
                for default in [*rest, *(word.value for word in keywords if word.arg == "default")][:1]:
                    end = starts[(default.end_lineno or 0) - 1] + (default.end_col_offset or 0)
                    edits.append((starts[default.lineno - 1] + default.col_offset, end, text))
    for start, end, text in sorted(edits, reverse=True):
        data = data[:start] + text.encode(errors="surrogatepass") + data[end:]
    return data.decode(errors="surrogatepass")
