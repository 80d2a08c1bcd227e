"""The README and the docs are true: their examples run, their commands exist and their links lead somewhere."""

import ast
import os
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

from planloom.engine.execution.replay.bundle_format import FORMAT
from tests.compatibility import surface
from tests.interfaces import reference

ROOT = Path(__file__).parents[1]
DOCS = sorted((ROOT / "docs").rglob("*.md"))
FENCE = re.compile(r"^( *)(`{3,})([^`\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
RUN_ID = r"run_[0-9a-f]{16}"
PAGES = [ROOT / "README.md", *sorted((ROOT / "examples").glob("**/README.md")), *DOCS]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    """Each fenced block as (its label's words, the number of lines above it, its text)."""
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        yield block[3].split(), text.count("\n", 0, block.start(4)), textwrap.dedent(block[4])


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    page = ROOT / "docs" / "tutorial.md"
    lines = page.read_text(encoding="utf-8").splitlines()
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    real_ids = {}
    for label, lines_above, text in blocks(page):
        if saved := re.search(r"`([\w.]+)`:$", lines[lines_above - 3]):
            (tmp_path / saved[1]).write_text(text, encoding="utf-8")
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if label == ["console"] else ():
            command, _, shown = step.partition("\n")
            for shown_id, real_id in real_ids.items():
                command = command.replace(shown_id, real_id)
            printed = subprocess.run(
                f"{command} 2>&1 </dev/null", shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
            ).stdout
            match = re.fullmatch(output_pattern(shown), printed)
            assert match, f"$ {command}\n{printed}"
            real_ids |= zip(re.findall(RUN_ID, shown), match.groups(), strict=True)
    assert len(real_ids) == 2


def output_pattern(shown):
    """Ids and durations vary, and a line of `...` stands for any lines."""
    lines = [r"(?:.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in shown.splitlines()]
    return re.sub(r"\d+\\\.\d\\ s", lambda _: r"[\d.]+ m?s", re.sub(RUN_ID, f"({RUN_ID})", "".join(lines)))


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """Each link within the project, as (the file, the anchor)."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_within_the_project_lead_to_a_file(page):
    assert [target for target, _ in links(page) if not target.exists()] == []


@each_page
def test_links_to_a_section_lead_to_a_heading(page):
    assert [
        f"{target.name}#{anchor}" for target, anchor in links(page) if anchor and anchor not in anchors(target)
    ] == []


def test_the_readme_lists_every_page():
    linked = {target for target, _ in links(PAGES[0])}
    assert [page for page in PAGES[1:] if page.resolve() not in linked] == []


def test_the_python_reference_names_no_private_module():
    assert re.findall(r"planloom\.(?!toml)\w+", reference.python()) == []


def test_the_reference_gives_the_current_stored_formats():
    text = (ROOT / "docs/reference/file-formats.md").read_text(encoding="utf-8")
    latest = max((ROOT / "planloom/storage/migrations/versions").glob("0*.py")).name[:4]
    assert f"| a workspace | `{latest}` |" in text and f"| a bundle | `{FORMAT}` |" in text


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
