"""Everything that Planloom raises, sorted by who must act.

PlanloomError
├── UsageError            the caller: a bad argument, setting or input
│   ├── SettingsError
│   └── ForbiddenError    it is not this caller's to do
├── NotFoundError         the caller: no such thing, or it is another owner's
├── ConflictError         the caller: the state is not what the call assumed
├── ClarificationNeeded   the person who asked
├── ToolError             the plan: a tool, a query or an artifact call failed
├── PrimitiveError        the plan: a primitive could not answer
├── InDoubt               a person: did the action happen?
├── RunError              the plan: `Run.raise_for_status`
├── ReplayError           the plan: it did not repeat its record
├── LimitError            the operator: a budget or a limit is spent
├── ModelError            the operator: the provider, its key or its reply
├── SandboxError          the operator: the sandbox could not start
└── StorageError          the operator: the workspace can't be read or written

A message says what happened, to what, and what to do.
"""

import difflib
import os
import re
from collections.abc import Iterable


class PlanloomError(Exception):
    """The base of everything that Planloom raises."""


class UsageError(PlanloomError, ValueError):
    """An argument or an input is wrong."""


class SettingsError(UsageError):
    """A setting is unknown, invalid or missing."""


class ForbiddenError(UsageError):
    """The caller's role, or their part in the work, doesn't allow this. Nothing was changed."""


class NotFoundError(PlanloomError, LookupError):
    """There is no such run, thread, artifact or saved plan for this owner."""


class ConflictError(PlanloomError):
    """The call assumed a state that no longer holds. Nothing was changed."""


class ClarificationNeeded(PlanloomError):
    """The planner needs an answer to `question` before it can plan."""

    @property
    def question(self) -> str:
        return str(self)


class ToolError(PlanloomError):
    """A tool, an action, a query or an artifact call failed. A plan may catch it."""


class InDoubt(PlanloomError):
    """Nobody knows whether an action took effect. It ends the run as `in_doubt`, and a plan can't catch it."""


class PrimitiveError(PlanloomError):
    """A primitive was called wrongly or could not answer some rows. A plan may catch it."""


class RunError(PlanloomError):
    """A run did not succeed."""


class ReplayError(PlanloomError):
    """A replay differed from the run's record."""


class LimitError(PlanloomError):
    """A budget or a limit is spent. The message's advice names the setting."""


class ModelError(PlanloomError):
    """A model could not be reached, refused the request, or gave no usable reply."""


class SandboxError(PlanloomError):
    """The sandbox could not start."""


class StorageError(PlanloomError):
    """The workspace could not be read or written."""


def nearest(name: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    spellings = {option.casefold(): option for option in known}
    matches = difflib.get_close_matches(name.casefold(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """' Did you mean "x"?' for the nearest known name, or nothing when none is near."""
    meant = nearest(name, known)
    return f' Did you mean "{meant}"?' if meant else ""


_ADVICE = " Advice: "


def with_advice(text: str, advice: str | None) -> str:
    """`text`, then the option or setting that would settle it, marked so that `without_advice` can take it off."""
    return f"{text}{_ADVICE}{advice}" if advice else text


def with_setting(text: str, setting: str) -> str:
    """The message about a limit, with the setting that raises it as its advice."""
    return with_advice(text, f"If that is expected, raise the setting {setting}.")


def without_advice(text: str) -> str:
    """For a reader who can't set options, such as a model. Advice runs to the end of its line."""
    return re.sub(f"{_ADVICE}.*", "", text)


def for_a_client(error: PlanloomError) -> str:
    """A server's client can't raise its limits. Other advice, such as how to read an upload, is theirs to follow."""
    return without_advice(str(error)) if isinstance(error, LimitError) else str(error)


SECRET_NAME = re.compile(r"(?i)(api|access|private|secret)_?key|_key$|token|secret|passw|credential|authorization")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+(@)")
_NAMED_PASSWORD = re.compile(r"(?i)\b((?:password|passwd|pwd|api_?key|access_token)=)[^\s&;]+()")


def redact(text: str) -> str:
    """`text` without connection passwords or the values of secret environment variables.

    Other people's exceptions quote whatever they were given, and errors are stored and shown to models.
    """
    for name, value in os.environ.items():
        if len(value) >= 8 and SECRET_NAME.search(name):
            text = text.replace(value, "***")
    for pattern in (_URL_PASSWORD, _NAMED_PASSWORD):
        text = pattern.sub(r"\1***\2", text)
    return text
