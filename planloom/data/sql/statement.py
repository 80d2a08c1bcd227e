"""SQL as text: its tokens, and its `:name` marks. A value is never written into the text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from planloom import cancellation
from planloom.errors import ToolError, suggest

READ_ONLY = "run_sql only reads, with one SELECT statement. To change a writable source, use write_sql."
ONE_STATEMENT = "Only one statement can run at a time. Make a call for each."

_PLAIN, _ESCAPED = r"'[^']*(?:''[^']*)*'", r"'(?:[^'\\]|\\.|'')*'"
_ESCAPED_DOUBLE = r'"(?:[^"\\]|\\.|"")*"'
_BACKTICKS = r"|`[^`]*(?:``[^`]*)*`"


def _pattern(*, first: str = "", comment: str = "--", string: str = _PLAIN, quoted: str = "") -> str:
    return rf"""{first}
        (?P<space>\s+|(?:{comment})[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<string>{string})
      | (?P<quoted>"[^"]*(?:""[^"]*)*"{quoted})
      | (?P<mark>(?<![\w:'"\])]):[^\W\d]\w*)
      | (?P<word>\w[\w$]*)
      | (?P<symbol>.)
    """


_STANDARD = _pattern(string=rf"{_PLAIN}|[eE]{_ESCAPED}|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$")
# To MySQL, id--1 is a subtraction, and what is inside /*! */ is code.
_MYSQL = _pattern(
    first=rf"(?P<escaped>{_ESCAPED}|{_ESCAPED_DOUBLE})|(?P<conditional>/\*M?!)|",
    comment=r"--(?![^\x00-\x20\x7f])|\#",
    string="(?!)",
    quoted=_BACKTICKS,
)
_PATTERNS = {
    "sqlite": _pattern(quoted=rf"{_BACKTICKS}|\[[^\]]*\]"),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    # A number ends where its digits do, so 1delete is two tokens.
    "mssql": _pattern(
        first=r"(?P<number>0[xX][0-9a-fA-F]*|[0-9]+\.?[0-9]*(?:[eE][+-]?[0-9]*)?)|", quoted=r"|\[(?:[^\]]|\]\])*\]"
    ),
    "oracle": _pattern(string=rf"{_PLAIN}|[nN]?[qQ]'(?:\[.*?\]|\(.*?\)|<.*?>|\{{.*?\}}|(?P<tag>\S).*?(?P=tag))'"),
    "snowflake": _pattern(comment="--|//", string=rf"{_ESCAPED}|\$\$.*?\$\$"),
    "redshift": _pattern(string=rf"{_ESCAPED}|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"),
    "bigquery": _pattern(
        first=rf"""(?P<escaped>(?P<tag>'{{3}}|"{{3}})(?:[^\\]|\\.)*?(?P=tag)|{_ESCAPED}|{_ESCAPED_DOUBLE})|""",
        comment=r"--|\#",
        string="(?!)",
        quoted=r"|`(?:[^`\\]|\\.)*`",
    ),
    "databricks": _pattern(
        first=rf"""(?P<escaped>[rR]'[^']*'|[rR]"[^"]*"|{_ESCAPED}|{_ESCAPED_DOUBLE})|""",
        string="(?!)",
        quoted=_BACKTICKS,
    ),
    **dict.fromkeys(("trino", "presto", "awsathena"), _pattern()),
}
# Thousands of marks take seconds to compile, so a long list of keys is bound whole.
_MAX_MARKS = 1000
_NOTHING = {
    **dict.fromkeys(("mysql", "mariadb", "oracle"), "SELECT NULL FROM dual WHERE 1 = 0"),
    "bigquery": "SELECT NULL LIMIT 0",
}
_UNNEST = {"sqlite": "SELECT +value FROM json_each(${})", "duckdb": "SELECT unnest(${})"}


class SqlToken(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def name(self) -> str:
        """The text with no quotes, in lower case."""
        if self.kind not in ("quoted", "string", "escaped"):
            return self.text.lower()
        return self.text[1:-1].replace(self.text[0] * 2, self.text[0]).lower()


@dataclass(frozen=True)
class Statement:
    """One statement, whose marks are `$name`, and exactly the values that they need."""

    sql: str
    params: Mapping[str, Any]


class Batch:
    """One write, with each of its sets of values. Going through it notes the place, so that an error can name it."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self.statements = tuple(statements)
        self.position: int | None = None

    def __iter__(self) -> Iterator[Statement]:
        for self.position, statement in enumerate(self.statements):  # noqa: B020
            cancellation.check()
            yield statement
        self.position = None

    def checked(self, check: Callable[[Statement], str]) -> dict[str, str]:
        """What `check` makes of each different text. They differ only where a list follows IN."""
        return {sql: check(statement) for sql, statement in {each.sql: each for each in self.statements}.items()}


@lru_cache(maxsize=256)
def tokens(sql: str, dialect: str) -> tuple[SqlToken, ...]:
    """The tokens of `sql`, without spaces and comments."""
    matches = re.finditer(_PATTERNS.get(dialect, _STANDARD), sql, re.VERBOSE | re.DOTALL)
    return tuple(SqlToken(str(m.lastgroup), m.group(), m.start()) for m in matches if m.lastgroup != "space")


def replaced(sql: str, replacements: Mapping[SqlToken, str]) -> str:
    parts, position = [], 0
    for token in sorted(replacements, key=lambda token: token.start):
        parts += [sql[position : token.start], replacements[token]]
        position = token.start + len(token.text)
    return "".join(parts) + sql[position:]


def bind(sql: str, params: Mapping[str, Any] | None, dialect: str) -> Statement:
    """Pairs each mark with its value. A list after IN becomes a mark for each item."""
    if not isinstance(sql, str) or not (found := tokens(sql, dialect)):
        raise ToolError('The query must be SQL text, such as "SELECT * FROM orders", but it is empty or isn\'t text.')
    if re.search("[\0\ud800-\udfff]", sql):
        raise ToolError("The query holds a NUL or a broken character. Pass such text in `params`.")
    params = {} if params is None else params
    if not isinstance(params, Mapping):
        raise ToolError('`params` is a dict, for marks such as :id. Write "... WHERE id = :id", {"id": 7}.')
    texts = ["", "", *(token.text.upper() for token in found), ""]
    replacements: dict[SqlToken, str] = {}
    values: dict[str, Any] = {}
    for position, token in enumerate(found):
        # After a value, it is one of PostgreSQL's JSON operators.
        if token.text == "?" and (dialect != "postgresql" or texts[position + 1] in ("=", "<", ">", "(", ",")):
            raise ToolError('Marks have names here: write "... WHERE id = :id" with params={"id": 7}, not "?".')
        if token.kind != "mark":
            continue
        name = token.text[1:]
        if name not in params:
            hint = suggest(name, map(str, params)) or f' Pass params={{"{name}": ...}}.'
            raise ToolError(f"The query has the mark :{name}, but no value for it.{hint}")
        value, (earlier, previous, _, following) = params[name], texts[position : position + 4]
        enclosed = (earlier, previous, following) == ("IN", "(", ")")
        if isinstance(value, list | tuple) and (enclosed or previous == "IN"):
            if dialect == "postgresql" and not 0 < len(value) <= _MAX_MARKS:
                replacements |= _as_array(found, position - 1 - enclosed)
                replacements[token] = f"${name}" if enclosed else f"(${name})"
                values[name] = list(value)
                continue
            marks, items = _listed(name, value, dialect)
            replacements[token] = marks if enclosed else f"({marks})"
            values |= items
        else:
            replacements[token] = f"${name}"
            values[name] = value
    return Statement(replaced(sql, replacements), values)


def _as_array(found: Sequence[SqlToken], position: int) -> dict[SqlToken, str]:
    """Makes the IN at `position` take an array, which may be empty or longer than the protocol's limit on marks."""
    if found[position - 1].text.upper() == "NOT":
        return {found[position - 1]: "", found[position]: "<> ALL"}
    return {found[position]: "= ANY"}


def _listed(name: str, items: Sequence[Any], dialect: str) -> tuple[str, dict[str, Any]]:
    """What goes between the brackets of IN, and its values."""
    if len(items) > _MAX_MARKS and dialect in _UNNEST and set(map(type, items)) in ({int}, {str}):
        return _UNNEST[dialect].format(name), {name: list(items)}
    values = {f"{name}__{number}": item for number, item in enumerate(items)}
    return ", ".join(f"${key}" for key in values) or _NOTHING.get(dialect, "SELECT NULL WHERE 1 = 0"), values
