"""The files of a new workspace. Its settings are listed from the `Settings` model, so that none is missed."""

import json
import textwrap
from importlib.resources import files
from pathlib import Path

from planloom.engine.internal import FILE_NAME, Settings
from planloom.errors import UsageError

TOOLS_FILE = "tools.py"

_WIDTH = 100
_SETTINGS = """\
## A Planloom workspace. To use a line that starts with one "#", remove the "#". Paths are relative to this file.

## Files of @tool and @action functions that plans may call.
{tools}

## What the planner should know of your business.
# notes = "Revenue means invoice totals, before refunds."

## Joins that no database declares.
# relationships = ["shop.invoices.customer_id -> crm.customers.id"]

## ---- Settings ----
## Each shows its default, unless it says otherwise. PLANLOOM_<NAME> in the environment overrides it.

{settings}

## ---- Sources ----
## Databases, files and folders that plans query with SQL. ${{NAME}} in a URL is read from the environment.
## Settings belong above this table.
[sources]
# shop = "shop.sqlite"
# orders = "orders.csv"
# crm = {{ url = "postgresql://reader:${{CRM_PASSWORD}}@localhost/crm", tables = ["customers"] }}

## A definition, written once as a DuckDB query, which plans read as views.paid_orders.
# [views.paid_orders]
# sql = "SELECT * FROM orders WHERE status = 'paid'"
# description = "The orders that count as revenue"

## An MCP server, whose tools plans may call.
# [mcp.tracker]
# command = "python"
# args = ["tracker_server.py"]
"""


def write_workspace(folder: Path) -> dict[Path, bool]:
    """Writes the files that `folder` lacks, and says of each whether it was written. Nothing is overwritten."""
    tools, settings = folder / TOOLS_FILE, folder / FILE_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True)
        has_new_tools = _create(tools, (files(__package__) / TOOLS_FILE).read_text(encoding="utf-8"))
        # A tools.py that was already there may be anything, and declaring it would have it imported.
        declaration = f'{"" if has_new_tools else "# "}tools = ["{TOOLS_FILE}"]'
        text = _SETTINGS.format(tools=declaration, settings="\n\n".join(map(_setting, Settings.model_fields)))
        return {settings: _create(settings, text), tools: has_new_tools}
    except OSError as error:
        raise UsageError(f"A workspace can't be made in {folder}: {error.strerror}. Name another folder.") from None


def _create(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _setting(name: str) -> str:
    """TOML has no null, so a setting that is unset by default shows its field's example."""
    field = Settings.model_fields[name]
    value, remark = (field.examples[0], " For example:") if field.examples else (field.default, "")
    about = textwrap.fill(f"{field.description}{remark}", _WIDTH, initial_indent="## ", subsequent_indent="## ")
    return f"{about}\n# {name} = {_toml(value)}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{json.dumps(key)} = {_toml(item)}' for key, item in value.items())} }}"
    return json.dumps(value)
