"""The modules, builtins and attributes that a plan may use.

These lists give early, readable errors. They are not the boundary: with pandas in reach, no list could be.
"""

import builtins
from collections.abc import Collection, Iterable

from RestrictedPython.transformer import INSPECT_ATTRIBUTES

from planloom.extras import needs_extra
from planloom.sandbox.stats import STATS_MODULES, stats_modules

STANDARD_MODULES = (
    *("__future__", "abc", "array", "ast", "base64", "binascii", "bisect", "bz2", "calendar", "cmath", "codecs"),
    *("collections", "colorsys", "configparser", "contextlib", "contextvars", "copy", "csv", "dataclasses"),
    *("datetime", "decimal", "difflib", "email", "encodings", "enum", "errno", "fnmatch", "fractions", "functools"),
    *("graphlib", "gzip", "hashlib", "heapq", "hmac", "html", "io", "ipaddress", "itertools", "json", "keyword"),
    *("locale", "logging", "lzma", "math", "mimetypes", "numbers", "operator", "pathlib", "pprint", "queue"),
    *("quopri", "random", "re", "reprlib", "secrets", "shlex", "statistics", "string", "struct", "sys"),
    *("tarfile", "textwrap", "time", "tomllib"),
    *("traceback", "types", "typing", "unicodedata", "urllib.parse", "uuid", "warnings", "weakref", "xml"),
    *("zipfile", "zlib", "zoneinfo"),
)
DATA_MODULES = ("dateutil", "numpy", "pandas", "pyarrow")

_NO_CODE = "Write the code out; ast.literal_eval and json.loads read values from text."
REFUSED_BUILTINS = {
    "open": "Read data with run_sql or a tool, and keep results as artifacts.",
    "input": "Take a value with param(name).",
    "eval": _NO_CODE,
    "exec": _NO_CODE,
    "compile": _NO_CODE,
    "__import__": "Use an import statement.",
    "__builtins__": "Use a builtin by its own name.",
    "breakpoint": "Use print.",
}

# These lead from any object to the interpreter's frames, or to modules that a plan may not import.
REFUSED_ATTRIBUTES: frozenset[str] = (INSPECT_ATTRIBUTES - {"tb_next"}) | {
    "__builtins__",
    "__closure__",
    "__code__",
    "__globals__",
    "__import__",
    "__loader__",
    "__spec__",
    "__subclasses__",
}

# The interactive helpers, and the `_` that gettext or a shell adds, depend on how the host was started.
_HOST_DEPENDENT = {"_", "copyright", "credits", "exit", "help", "license", "quit"}
PYTHON_BUILTINS = frozenset(
    name
    for name, value in vars(builtins).items()
    if not name.startswith("__") and getattr(value, "__module__", "builtins") == "builtins"
).difference(REFUSED_BUILTINS, _HOST_DEPENDENT)

PLAN_BUILTINS = PYTHON_BUILTINS | {
    *("exit", "quit", "param", "ToolError", "PrimitiveError"),
    *("__annotations__", "__debug__", "__doc__", "__name__"),
}


def allowed_imports(imports: Iterable[str] = ()) -> list[str]:
    """The modules that a plan may import, each with its submodules, given the setting `imports`."""
    return sorted({*STANDARD_MODULES, *DATA_MODULES, *stats_modules(), *imports})


def import_refusal(module: str, names: Collection[str], allowed: Collection[str]) -> str | None:
    """Why `from module import names` (or, with no names, `import module`) is refused, if it is."""

    def admitted(name: str) -> bool:
        return any(f"{name}.".startswith(f"{root}.") for root in allowed)

    if admitted(module) or (names and all(admitted(f"{module}.{name}") for name in names)):
        return None
    if module.partition(".")[0] in STATS_MODULES:
        return needs_extra(f'A plan can\'t import "{module}", which', "stats")
    return (
        f'A plan can\'t import "{module}". It can import: {", ".join(name for name in allowed if name[0] != "_")}. '
        'The setting "imports" admits other installed packages.'
    )


def attribute_refusal(name: str) -> str:
    return f'A plan can\'t use the attribute "{name}", which reaches into the interpreter.'
