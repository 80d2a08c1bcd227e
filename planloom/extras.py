"""Other people's packages: the command that adds an extra, and keeping a library's log off the terminal.

The command names the extra's own packages. Naming Planloom would send an installer to PyPI, where it is not, and
naming where this copy came from would show a private path or URL to whoever reads the error: a client, or a model.
"""

import logging
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def needs_extra(what: str, extra: str) -> str:
    """The sentence that tells a user how to get `what`, which is the subject of "needs"."""
    return f'{what} needs the "{extra}" extra (planloom[{extra}]). Add it with `{_command(extra)}`.'


def _command(extra: str) -> str:
    from importlib import metadata

    installed = next(iter(metadata.distributions(name="planloom")), None)
    pattern = re.compile(rf"""(.+?)\s*;\s*extra == ["']{extra}["']""")
    packages = [found[1] for line in (installed and installed.requires) or () if (found := pattern.fullmatch(line))]
    if not (installed and packages):  # It was imported from a clone, or its install is older than the extra.
        return f"cd PLANLOOM_CLONE && pip install '.[{extra}]'"
    if (Path(sys.prefix) / "uv-receipt.toml").exists():  # The environment of `uv tool install` is never the active one.
        return f'uv pip install --python "$(uv tool dir)/{Path(sys.prefix).name}" {shlex.join(packages)}'
    pip = "uv pip" if (installed.read_text("INSTALLER") or "").strip() == "uv" else "pip"
    return f"{pip} install {shlex.join(packages)}"


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Keeps Python from printing a library's log where the host has set up no logging. Nothing is left changed."""
    logger, handler = logging.getLogger(library), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
