"""An MCP server on standard input and output, through which an assistant is the planner."""
