"""Running a plan: every call leaves the sandbox through one gate, and is kept in a journal."""
