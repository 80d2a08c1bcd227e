"""The Python programs in each release's README and docs keep working.

`programs/VERSION/PAGE.py.txt` holds a page's runnable blocks, in order. Never change one.
The suffix keeps formatters away from them.
"""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*/*.py.txt"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: f"{program.parent.name}/{program.name}")
def test_a_program_from_a_released_manual_runs_in_an_empty_folder(program, tmp_path):
    done = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
