"""The README and the docs are true: their examples run, their commands exist and their links lead somewhere."""

import ast
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.compatibility import surface
from tests.interfaces import reference

ROOT = Path(__file__).parents[1]
DOCS = sorted((ROOT / "docs").rglob("*.md"))
FENCE = re.compile(r"^( *)(`{3,})([^`\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "examples" / "README.md", *DOCS], ids=lambda page: str(page.relative_to(ROOT))
)


def blocks(page):
    """Each fenced block as (its label's words, the number of lines above it, its text)."""
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        yield block[3].split(), text.count("\n", 0, block.start(4)), textwrap.dedent(block[4])


@each_page
def test_the_python_examples_run_in_order_in_an_empty_folder(page, tmp_path):
    script = ""
    for label, lines_above, code in blocks(page):
        if label[:1] == ["python"]:
            assert label[1:] in ([], ["plan"], ["no-run"]), f"line {lines_above}: unknown label {label}"
            ast.parse("\n" * lines_above + code, page.name)
        if label == ["python"]:
            # Padded, so that a traceback's line numbers are the page's.
            script += "\n" * (lines_above - script.count("\n")) + code
    if script:
        (tmp_path / "page.py").write_text(script, encoding="utf-8")
        (tmp_path / "empty").mkdir()
        done = subprocess.run(
            [sys.executable, tmp_path / "page.py"], cwd=tmp_path / "empty", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@each_page
def test_the_commands_in_shell_examples_exist_with_their_flags(page):
    known = {context.command_path: context.command for context in surface.contexts()}
    shell = "".join(code for label, _, code in blocks(page) if label in (["sh"], ["bash"], ["console"]))
    for line in re.findall(r"^(?:\$ )?(planloom .*)", shell.replace("\\\n", " "), re.MULTILINE):
        words = shlex.split(line.partition(" | ")[0], comments=True)
        command = next(known[path] for size in (3, 2, 1) if (path := " ".join(words[:size])) in known)
        assert not hasattr(command, "commands") or words[-1] in ("--help", "--version"), line
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, line


@each_page
def test_links_within_the_project_lead_to_a_file(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in DOCS if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_generated_references_are_current():
    for page, text in reference.current_pages().items():
        assert page.read_text(encoding="utf-8") == text, "run `make docs`"


def test_every_dependency_is_pinned_by_name_and_version_alone():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", line)] == []
    pins = dict(line.split("==") for line in lines)
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = declared["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values(), declared["dependency-groups"]["dev"]]
    for wanted in (Requirement(text) for group in groups for text in group):
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"{wanted} is pinned to {pin}: run `make pins`"
