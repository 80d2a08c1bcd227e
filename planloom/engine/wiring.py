"""Opens a workspace: its settings and declarations, and the parts that they configure."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from planloom.data import Source, Sources
from planloom.data.files.pattern import split_pattern
from planloom.engine.execution.functions import FUNCTIONS, YIELDING
from planloom.engine.execution.rules import Rules
from planloom.engine.session import Services
from planloom.engine.settings import FILE_NAME, Settings, read_file, read_settings, resolve
from planloom.errors import SettingsError, UsageError, suggest
from planloom.models import Dispatcher, choose_models
from planloom.sandbox import PLAN_BUILTINS, Sandbox
from planloom.storage import Store
from planloom.tools import Tool, Toolbox, collect_tools, load_tools
from planloom.tools.mcp import Servers

_RESERVED = {*FUNCTIONS, *PLAN_BUILTINS, "executor"} - YIELDING


def open_services(
    workspace: Path,
    sources: Mapping[str, Any] | None,
    tools: Iterable[Tool | str | os.PathLike[str]] | None,
    notes: str | None,
    relationships: Sequence[str] | None,
    views: Mapping[str, Any] | None,
    keywords: Mapping[str, Any],
    file: Mapping[str, Any] | None = None,
) -> Services:
    """The arguments add to `file`, by default the `planloom.toml`. Nothing is created until all has been checked."""
    if not isinstance(sources, Mapping | None):
        raise UsageError('sources is a dict from names to paths, URLs or frames, such as {"shop": "shop.sqlite"}.')
    if not isinstance(views, Mapping | None):
        raise UsageError('views is a dict from names to queries, such as {"paid": "FROM orders WHERE is_paid"}.')
    if not isinstance(notes, str | None):
        raise UsageError(f"notes is text, not {type(notes).__name__}.")
    file = read_file(workspace) if file is None else file
    settings = resolve(keywords, file)
    declared = {name: _source(workspace, name, each) for name, each in _part(file, "sources", dict).items()}
    links = list(_part(file, "relationships", list))
    links += [relationships] if isinstance(relationships, str) else relationships or ()
    views = {**_part(file, "views", dict), **(views or {})}
    cache = workspace / ".planloom" / "cache"
    local = _tools([workspace / str(path) for path in _part(file, "tools", list)], tools)
    servers = Servers(_part(file, "mcp", dict), workspace, {*_RESERVED, *local})
    Rules(settings.approvals).require_actions_at_hand(Toolbox(local, servers))
    reading = read_settings(settings)
    services = Services(
        settings=settings,
        models=choose_models(settings.model, settings.fast_model, settings.encoder),
        sandbox=Sandbox(settings.isolation, settings.imports, _private(workspace, {**declared, **(sources or {})})),
        dispatcher=Dispatcher(settings.concurrency),
        tools=Toolbox(local, servers),
        servers=servers,
        sources=Sources(
            {**declared, **(sources or {})}, cache_dir=cache, relationships=links, views=views, reading=reading
        ),
        notes="\n\n".join(filter(None, [_part(file, "notes", str), notes])),
        store=Store(workspace, settings.database, settings.blobs, settings.lease_seconds),
    )
    if "tidy" in settings.model_fields_set or services.store.upgraded_from != "0001":
        return services
    # Its saved plans may work around how 0.1.0 read files. The setting still counts as not given.
    untidy = Settings.model_construct(settings.model_fields_set, **dict(settings) | {"tidy": False})
    return replace(services, settings=untidy, sources=services.sources.extended({}, read_settings(untidy)))


def extended_tools(toolbox: Toolbox, files: Iterable[str | Path]) -> Toolbox:
    """The toolbox and the tools of these files, which replace any of the same name."""
    return toolbox.extended(_tools([], files))


def _private(workspace: Path, sources: Mapping[str, Any]) -> list[Path]:
    """What a plan may reach only through its calls."""
    places = [source.url if isinstance(source, Source) else source for source in sources.values()]
    files = [str(place).rpartition(":///")[2] for place in places if isinstance(place, str | os.PathLike)]
    own = [workspace, workspace / ".planloom", workspace / FILE_NAME]
    paths = [Path(os.path.expanduser(file)).absolute() for file in files]  # noqa: PTH111 (Path's can raise)
    return [*own, *paths, *(pattern[0] for path in paths if "*" in str(path) and (pattern := split_pattern(path)))]


def _part(file: Mapping[str, Any], name: str, kind: type) -> Any:
    part = file.get(name, kind())
    if not isinstance(part, kind):
        wanted = {"dict": f"a table, written [{name}]", "list": "a list of strings", "str": "a string"}[kind.__name__]
        raise SettingsError(f"In {FILE_NAME}, {name} must be {wanted}.")
    return part


def _source(workspace: Path, name: str, declared: Any) -> Source:
    fields = dict(declared) if isinstance(declared, dict) else {"url": declared}
    known = list(Source.__dataclass_fields__)
    for key in fields.keys() - known:
        raise SettingsError(f'In {FILE_NAME}, the source {name} has no option "{key}".{suggest(key, known)}')
    if not isinstance(url := fields.pop("url", None), str):
        raise SettingsError(f'In {FILE_NAME}, the source {name} needs a path or a URL: {name} = "data.csv".')
    return Source(url if "://" in url else workspace / Path(url).expanduser(), **fields)


def _tools(files: list[Path], given: Any) -> dict[str, Tool]:
    items: list[object] = []
    for item in [given] if isinstance(given, str | os.PathLike) or callable(given) else given or ():
        if isinstance(item, str | os.PathLike):
            files.append(Path(item))
        else:
            items.append(item)
    distinct = dict.fromkeys(path.expanduser().resolve() for path in files)
    return collect_tools([*(tool for path in distinct for tool in load_tools(path)), *items], _RESERVED)
