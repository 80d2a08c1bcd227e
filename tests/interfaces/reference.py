"""The reference in docs/cli.md, which is every command's --help. `make docs` runs this to rewrite it."""

from pathlib import Path

from typer.main import get_command

from planloom.interfaces.cli.app import app

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
HEADING = "## Reference\n"


def contexts(command=None, name="planloom", parent=None):
    """A context for every command and group, in the order of --help."""
    command = command or get_command(app)
    context = command.context_class(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    for child_name, child in getattr(command, "commands", {}).items():
        yield from contexts(child, child_name, context)


def current_page():
    sections = [f"\n### {each.command_path}\n\n```text\n{each.get_help()}\n```\n" for each in contexts()]
    return PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + HEADING + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
