"""How the user starts Planloom, so that a suggested command works when it is pasted into the same shell."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

# A command starts a line, follows a colon, or is in backticks.
_COMMAND = re.compile(r"(?:^|(?<=: )|(?<=`))planloom(?= [a-z-])")


def runnable(text: str) -> str:
    """`text`, with `program()` at the start of each command in it."""
    return _COMMAND.sub(lambda _: program(), text)


def program() -> str:
    """`planloom` if the PATH finds this installation, or else the path or `python -m planloom` as it was typed."""
    started = Path(sys.argv[0])
    if started.name == "planloom":
        script, typed = started, [sys.argv[0]]
    elif started.parts[-2:] == ("planloom", "__main__.py"):
        script, typed = Path(sysconfig.get_path("scripts"), "planloom"), [sys.orig_argv[0], "-m", "planloom"]
    else:  # Another program has called `main`.
        return "planloom"
    found = shutil.which("planloom")
    return "planloom" if found and os.path.realpath(found) == os.path.realpath(script) else shlex.join(typed)
