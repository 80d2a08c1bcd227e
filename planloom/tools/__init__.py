"""Tools and actions: the host's functions that a plan may call."""

from planloom.tools.binding import Bound
from planloom.tools.collection import collect_tools, load_tools
from planloom.tools.context import ToolContext
from planloom.tools.definition import Tool, action, tool

__all__ = ["Bound", "Tool", "ToolContext", "action", "collect_tools", "load_tools", "tool"]
