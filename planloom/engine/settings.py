"""Settings. Each has one name: a keyword, `PLANLOOM_<NAME>` in the environment, a key in `planloom.toml`."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
)

from planloom.data.files.reader import ReadSettings
from planloom.engine.roles import Role, role_named, well_named
from planloom.errors import SettingsError, nearest, suggest

FILE_NAME = "planloom.toml"
# What `planloom.toml` may declare besides settings.
DECLARATIONS = ("sources", "views", "tools", "mcp", "notes", "relationships")

Actions = Literal["ask", "allow", "deny"]


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, TypeError, OSError):
        hint = suggest(str(name), available_timezones()) or ' Use an IANA name, such as "Europe/Paris".'
        raise SettingsError(f'There is no time zone "{name}".{hint}') from None
    return name


def _from_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _from_path(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _known_approvers(approvals: dict[str, str], info: ValidationInfo) -> dict[str, str]:
    for rule in approvals.values():
        if rule not in get_args(Actions):
            role_named(rule, info.data.get("roles", {}))
    return approvals


def _urls_by_name(value: Any) -> Any:
    """Each is a URL, or a table with only that, as a source may be. No message quotes one."""
    if not isinstance(value := _from_json(value), Mapping):
        return value
    urls = {
        name: each["url"] if isinstance(each, dict) and [*each] == ["url"] else each for name, each in value.items()
    }
    for name, url in urls.items():
        if not re.fullmatch(r"\w[\w-]{0,99}", str(name)):
            raise ValueError('A destination\'s name is up to 100 letters, digits, "_" and "-"')
        if not (isinstance(url, SecretStr) or (isinstance(url, str) and re.match(r"\w+://|\$\{\w+\}", url))):
            raise ValueError(f'Give the destination one URL, as in {name} = "mailtos://HOST?from=ADDRESS&to=ADDRESS"')
    return urls


Prices = dict[str, dict[str, Annotated[float, Field(ge=0)]]]


class Settings(BaseModel):
    """`planloom init` writes each field with its default, or its example if the default is empty."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: Any = Field(
        None,
        description="Plans and answers: `anthropic:ID`, `openai:ID`, `ollama:ID` or a `Model`. "
        "By default it follows the credentials present.",
        examples=["anthropic:claude-sonnet-5-6"],
    )
    fast_model: Any = Field(
        None,
        description="Primitives, routing and exploring. By default Anthropic's small model beside an Anthropic "
        "`model`, else `model` itself; with no provider at all, `local`.",
        examples=["anthropic:claude-haiku-5-5"],
    )
    encoder: Annotated[str | None, BeforeValidator(_from_path)] = Field(
        None,
        description="The sentence encoder for search and for `local`: an id on the Hugging Face hub, or a folder. "
        "By default the one that `fast_model` names as `local:FOLDER`, else `Xenova/all-MiniLM-L6-v2`.",
        examples=["Xenova/all-MiniLM-L6-v2"],
    )
    actions: Actions = Field("ask", description="Whether actions wait for approval: `ask`, `allow` or `deny`.")
    roles: Annotated[dict[str, Role], BeforeValidator(_from_json), AfterValidator(well_named)] = Field(
        {},
        description="What the people in each role may reach: `sources`, `tools`, columns to `hide`, and `rows`.",
        examples=[{"sales": {"hide": ["shop.employees.salary"]}, "manager": {}}],
    )
    approvals: Annotated[dict[str, str], BeforeValidator(_from_json), AfterValidator(_known_approvers)] = Field(
        {},
        description="For each action: `allow`, `ask`, `deny`, or the role in which a second person must approve it.",
        examples=[{"send_email": "ask"}],
    )
    sharing: bool = Field(
        True, description="Let owners share saved plans and threads. Turn it off where they are separate customers."
    )
    destinations: Annotated[dict[str, SecretStr], BeforeValidator(_urls_by_name)] = Field(
        {},
        repr=False,
        description="Where schedules may send: for each name, an Apprise URL or a webhook's. `${NAME}` in one is "
        "read from the server's environment.",
        examples=[{"sales-channel": "${SLACK_WEBHOOK}"}],
    )
    concurrency: int = Field(32, ge=1, description="Model calls in flight, over all of an Engine's runs.")
    prefetch: bool = Field(True, description="Run a plan's per-row primitive calls ahead of it.")
    router: bool = Field(True, description="Let the fast model route a question first.")
    isolation: Literal["auto", "kernel", "process"] = Field(
        "auto", description="The sandbox's level: `kernel`, `process`, or the best available."
    )
    imports: Annotated[tuple[str, ...], BeforeValidator(_from_commas)] = Field(
        (), description="More installed packages that plans may import, such as `sympy`.", examples=[["sympy"]]
    )
    timezone: Annotated[str, AfterValidator(known_zone)] = Field("UTC", description="The zone of the plan's clock.")
    tidy: bool = Field(
        True,
        description="Find the table in a file, without its titles, footnotes and totals, and read money as numbers. "
        "A workspace that 0.1.0 made keeps `false` until this is set.",
    )
    cpu_seconds: float = Field(120, gt=0, description="Processor time of one run. Waiting on a call is free.")
    wall_seconds: float = Field(3600, gt=0, description="Elapsed time of one run. Waiting for a person is free.")
    memory_mb: int = Field(4096, ge=1, description="Memory of one run, of each of its queries, and of reading a file.")
    max_output_mb: float = Field(16, gt=0, description="Text that one run may print.")
    max_value_mb: float = Field(1024, gt=0, description="Size of one call's arguments or result.")
    max_calls: int = Field(1_000_000, ge=0, description="Calls of any kind in one run.")
    max_source_kb: float = Field(1024, gt=0, description="Size of a plan's source.")
    max_model_calls: int | None = Field(
        10_000, ge=0, description="Model calls of one run or question. Cache hits are free."
    )
    max_cost: float | None = Field(
        None, ge=0, description="Dollars that one run or question may spend.", examples=[2.5]
    )
    prices: Annotated[Prices, BeforeValidator(_from_json)] = Field(
        {},
        description='Dollars for a million tokens, by model: `{"openai:ID": {"input": 1, "output": 4}}`.',
        examples=[{"openai:my-model": {"input": 0.25, "output": 2}}],
    )
    database: str | None = Field(
        None,
        repr=False,
        description="A `postgresql://` URL, to share the workspace's records. By default, SQLite.",
        examples=["postgresql://planloom@localhost/planloom"],
    )
    blobs: str | None = Field(
        None,
        repr=False,
        description="An `s3://BUCKET/PREFIX` URL, to share its large values. By default, a folder.",
        examples=["s3://my-bucket/planloom"],
    )
    lease_seconds: float = Field(
        30, ge=1, le=86_400, description="With `database`, how long a silent process keeps its runs from the others."
    )
    runner: Literal["local", "ray"] = Field("local", description="Where runs execute: `local` or `ray`.")
    ray_address: str | None = Field(
        None,
        description="The Ray cluster's address. By default `RAY_ADDRESS`, or else a local cluster is started.",
        examples=["localhost:6379"],
    )


def read_settings(settings: Settings) -> ReadSettings:
    """`tidy` is false without having been given only in a workspace that 0.1.0 made."""
    is_inherited = not settings.tidy and "tidy" not in settings.model_fields_set
    return ReadSettings(settings.tidy, is_inherited, settings.memory_mb, settings.wall_seconds)


def read_file(workspace: Path) -> dict[str, Any]:
    """The workspace's `planloom.toml`, which is optional."""
    path = workspace / FILE_NAME
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path} can't be read: {error}. Fix it, and save it as UTF-8.") from None


def resolve(keywords: Mapping[str, Any], file: Mapping[str, Any]) -> Settings:
    known = list(Settings.model_fields)
    layers = [
        (f"in {FILE_NAME}", {name: value for name, value in file.items() if name not in DECLARATIONS}),
        ("in the environment", _from_environment(known)),
        (
            "among the keywords",
            {k: v for k, v in keywords.items() if v is not None or k not in ("model", "fast_model")},
        ),
    ]
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for origin, layer in layers:
        for name, value in layer.items():
            if name not in known:
                hint = suggest(name, [*known, *DECLARATIONS]) or f" The settings are {', '.join(known)}."
                raise SettingsError(f'There is no setting "{name}" (found {origin}).{hint}')
            values[name], origins[name] = value, origin
    try:
        return Settings(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        end = "" if reason.endswith("?") else "."
        is_part = isinstance(values[name], Mapping) and len(fault["loc"]) > 1
        place, value = (".".join(map(str, fault["loc"])), fault["input"]) if is_part else (name, values[name])
        if fault["type"] == "extra_forbidden":
            raise SettingsError(f'There is no setting "{place}" (found {origins[name]}).') from None
        # A setting that is kept out of `repr` may hold a password.
        given = f"can't be {value!r}" if Settings.model_fields[name].repr else "is wrong"
        reason = reason.replace("valid tuple", "list")
        raise SettingsError(f"The setting {place} {given} (found {origins[name]}). {reason}{end}") from None


def _from_environment(known: list[str]) -> dict[str, str]:
    """Other programs use the prefix too (a Kubernetes service does), so only a near miss counts as a typo."""
    found = {}
    for variable, value in os.environ.items():
        name = variable.removeprefix("PLANLOOM_").lower()
        if not variable.startswith("PLANLOOM_") or not value:
            continue
        if name in known:
            found[name] = value
        elif meant := nearest(name.upper(), map(str.upper, known), cutoff=0.8):
            raise SettingsError(
                f"There is no setting {variable} (found in the environment). Did you mean PLANLOOM_{meant}?"
            )
    return found
