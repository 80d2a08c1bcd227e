"""The generated references: every command's --help, and every setting. `make docs` runs this to rewrite them."""

import json
from pathlib import Path

from typer.main import get_command

from planloom.engine.settings import Settings
from planloom.interfaces.cli.app import app

DOCS = Path(__file__).parents[2] / "docs" / "reference"
HEADING = "## Reference\n"


def contexts(command=None, name="planloom", parent=None):
    """A context for every command and group, in the order of --help."""
    command = command or get_command(app)
    context = command.context_class(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    for child_name, child in getattr(command, "commands", {}).items():
        yield from contexts(child, child_name, context)


def commands():
    return "".join(f"\n### {each.command_path}\n\n```text\n{each.get_help()}\n```\n" for each in contexts())


def settings():
    def shown(default):
        return "" if default in (None, (), {}) else f"`{json.dumps(default)}`"

    fields = Settings.model_fields.items()
    rows = [f"| `{name}` | {shown(field.default)} | {field.description} |\n" for name, field in fields]
    return "\n| setting | default | meaning |\n|---|---|---|\n" + "".join(rows)


def current_pages():
    return {
        page: page.read_text(encoding="utf-8").partition(HEADING)[0] + HEADING + reference()
        for page, reference in [(DOCS / "cli.md", commands), (DOCS / "settings.md", settings)]
    }


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text, encoding="utf-8")
