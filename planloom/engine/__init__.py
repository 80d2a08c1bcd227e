"""The Engine, and the two halves of its work: planning and execution."""
