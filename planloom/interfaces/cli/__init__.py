"""The `planloom` command. It imports the Engine only once a command needs it, so that `--help` is instant."""

from planloom.interfaces.cli.app import main

__all__ = ["main"]
