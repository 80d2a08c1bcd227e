"""The flags that commands share, each defined once."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from planloom.errors import UsageError, redact

if TYPE_CHECKING:
    from planloom import Plan

# Every command takes these, so that one set of flags serves a whole script. Help lists them where they matter.
GLOBAL_FLAGS = ("workspace", "owner", "role", "source", "tools", "model", "fast_model", "actions", "json")
SOURCES_AND_TOOLS = ("source", "tools")
MODELS = ("model", "fast_model")
THREAD = ("thread", "latest")

Limit = Annotated[int, Option("--limit", metavar="N", min=1, help="How many to list.")]


@dataclass(frozen=True)
class Flags:
    source: Annotated[
        list[str] | None,
        Option("--source", metavar="NAME=PATH_OR_URL", help="A database, file or folder to query. Repeatable."),
    ] = None
    tools: Annotated[
        list[Path] | None,
        Option("--tools", metavar="FILE.py", help="A file of @tool and @action functions. Repeatable."),
    ] = None
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="The planner: anthropic:ID, openai:ID or ollama:ID.")
    ] = None
    fast_model: Annotated[
        str | None, Option("--fast-model", metavar="MODEL", help="The model for primitives; may also be local.")
    ] = None
    actions: Annotated[
        str | None, Option("--actions", metavar="ask|allow|deny", help="Whether actions wait for approval.")
    ] = None
    thread: Annotated[str | None, Option("--thread", metavar="ID", help="Work in this thread.")] = None
    latest: Annotated[bool, Option("--continue", help="Work in the latest thread.")] = False
    by: Annotated[
        str | None, Option("--by", metavar="NAME", help="Who decides, for the record, if not your login name.")
    ] = None
    workspace: Annotated[
        Path | None, Option("--workspace", metavar="DIR", help="The workspace, if not the current folder.")
    ] = None
    owner: Annotated[str | None, Option("--owner", metavar="NAME", help="Work as this user, as `as_user` does.")] = None
    role: Annotated[str | None, Option("--role", metavar="NAME", help="The role of that user.")] = None
    json: Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")] = False

    def engine_arguments(self) -> dict[str, Any]:
        """Only what was given, so that the environment and `planloom.toml` supply the rest."""
        given = {
            "sources": pairs("--source", "NAME=PATH_OR_URL", self.source),
            "tools": self.tools,
            "model": self.model,
            "fast_model": self.fast_model,
            "actions": self.actions,
        }
        return {name: value for name, value in given.items() if value}

    def command(self, *words: str) -> str:
        """A command line with the same workspace, owner, sources, tools and models. Passwords are masked.

        It starts with `planloom`, which `runnable` replaces where it is printed.
        """
        repeated = [
            ("--workspace", self.workspace),
            ("--owner", self.owner),
            ("--role", self.role),
            *(("--source", source) for source in self.source or ()),
            *(("--tools", path) for path in self.tools or ()),
            ("--model", self.model),
            ("--fast-model", self.fast_model),
        ]
        flags = [word for flag, value in repeated if value for word in (flag, redact(str(value)))]
        return shlex.join(["planloom", *words, *flags])

    def run_command(self, name: str, plan: "Plan", *words: str) -> str:
        """A command line that runs a plan, with a placeholder for each required parameter."""
        required = (
            word for each in plan.params.values() if each.required for word in ("--param", f"{each.name}=VALUE")
        )
        return self.command("run", name, *required, *words)


def pairs(flag: str, form: str, given: list[str] | None) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE flag."""
    found: dict[str, str] = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        # A bare URL may hold an equals sign of its own.
        if not equals or not name or "://" in name:
            raise UsageError(f'{flag} takes {form}, and "{redact(pair)}" has no name. Put a name and "=" first.')
        if name in found:
            raise UsageError(f'{flag} names "{name}" twice. Give each name once.')
        found[name] = value
    return found
