"""Tools and actions: the host's functions that a plan may call."""

from planloom.tools.binding import Bound
from planloom.tools.context import ToolContext
from planloom.tools.definition import Tool, action, tool
from planloom.tools.toolbox import Toolbox, collect_tools, load_tools

__all__ = ["Bound", "Tool", "ToolContext", "Toolbox", "action", "collect_tools", "load_tools", "tool"]
