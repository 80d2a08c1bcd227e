"""A plan as text: its steps and parameters, the static check, and drift. Nothing here runs a plan."""
