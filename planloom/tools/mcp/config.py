"""One `[mcp.NAME]` table. It is checked at once, and its `${VAR}`s are read only when the server is needed."""

import os
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from planloom.errors import SECRET_NAME, SettingsError, redact, suggest
from planloom.text import VARIABLE

# Masking shorter values would garble ordinary text.
_SHORTEST_IN_ERRORS, _SHORTEST_IN_DATA = 4, 8


class ServerConfig(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    timeout: float = Field(60, gt=0, le=86_400)
    tools: list[str] | None = None

    def settings(self) -> Iterator[tuple[str, str]]:
        """Each text that may hold a variable, with the name that it is set under."""
        yield from (("", text) for text in (self.command, self.url, *self.args))
        yield from (*self.env.items(), *self.headers.items())


def declared(name: str, table: Any) -> ServerConfig:
    """No message quotes a value, which may be a key."""
    where = f"In planloom.toml, [mcp.{name}]"
    if not isinstance(table, dict):
        raise SettingsError(f"{where} must be a table, with a command or a url.")
    for key in table.keys() - ServerConfig.model_fields.keys():
        raise SettingsError(f'{where} has no option "{key}".{suggest(key, ServerConfig.model_fields)}')
    try:
        config = ServerConfig(**table)
    except ValidationError as error:
        fault = error.errors()[0]
        raise SettingsError(f"{where} has a bad {'.'.join(map(str, fault['loc']))}. {fault['msg']}.") from None
    if bool(config.command) == bool(config.url):
        raise SettingsError(f"{where} needs either a command or a url, and not both.")
    kind, foreign = ("command", {"headers"}) if config.command else ("url", {"args", "env"})
    for key in table.keys() & foreign:
        raise SettingsError(f"{where} has a {kind}, so {key} would have no effect. Remove it.")
    return config


def expand(text: str) -> str:
    for variable in VARIABLE.findall(text):
        if variable not in os.environ:
            raise SettingsError(f"The environment variable {variable} is not set")
    return VARIABLE.sub(lambda match: os.environ[match[1]], text)


class Secrets:
    """What a server was given and may say back."""

    def __init__(self, config: ServerConfig) -> None:
        given, credentials = {config.url.partition("?")[2]}, set()
        for key, text in config.settings():
            for variable in VARIABLE.findall(text):
                given.add(value := os.environ.get(variable, ""))
                if SECRET_NAME.search(variable) or _is_secret(key):
                    credentials.add(value)
            if _is_secret(key) and not VARIABLE.search(text):
                credentials.add(text.rpartition(" ")[2])
        self._in_errors = _longest_first(given | credentials, _SHORTEST_IN_ERRORS)
        # A folder or an account's name may come from a variable too, and results are entitled to mention those.
        self._in_data = _longest_first(credentials, _SHORTEST_IN_DATA)

    def error(self, text: str) -> str:
        return redact(_masked(text, self._in_errors))

    def data(self, value: Any) -> Any:
        return _masked(value, self._in_data) if self._in_data else value


def _is_secret(key: str) -> bool:
    return bool(SECRET_NAME.search(key.replace("-", "_"))) or key.lower() == "cookie"


def _longest_first(values: set[str], shortest: int) -> list[str]:
    return sorted({value.strip() for value in values if len(value.strip()) >= shortest}, key=len, reverse=True)


def _masked(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {_masked(key, secrets): _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "***")
    return value
