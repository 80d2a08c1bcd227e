"""What the server has to work with. Neither route tells where a source is, or how to connect to it."""

import re
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from planloom.engine.internal import Actions
from planloom.interfaces.http.auth import AnyKey, FullKey
from planloom.interfaces.http.json_values import whole
from planloom.interfaces.http.shapes import Artifact, Shape

router = APIRouter(tags=["workspace"])

_URL = re.compile(r"\b[A-Za-z][\w+.-]{0,30}://\S*")
_MOST_ARTIFACTS = 500
_WITHHELD = "It could not be read. `planloom catalog`, on the server, says why."


class Status(Shape):
    version: str
    owner: str
    role: str | None
    is_operator: bool = Field(description="Whether it is the server's own key.")
    name: str = Field(description="The key's name, which is recorded with each decision.")
    saved_plans_only: bool
    single_sign_on: bool = Field(description="Whether the proxy signed this person in.")
    model: str | None = Field(description="Null if none is configured. Plans still run.")
    fast_model: str
    isolation: str
    actions: Actions
    sources: list[str]
    tools: list[str]


class CatalogColumn(Shape):
    """`values` is all of them where there are few, and `samples` is some of them where there are many."""

    name: str
    type: str
    values: list[Any]
    samples: list[Any]
    range: list[Any]
    comment: str | None
    has_nulls: bool | None
    is_unique: bool | None
    unit: str | None = Field(description="What its numbers count, as the file marks them.")
    nulls: int | None = Field(description="How many of the sampled rows are null.")
    text_because: str | None = Field(description="The cell that kept a column of mostly numbers or dates as text.")


class CatalogTable(Shape):
    """`sql_name` is how a query spells it. `row_count` is null where counting would take too long."""

    name: str
    sql_name: str
    columns: list[CatalogColumn]
    primary_key: list[str]
    row_count: int | None
    sampled_rows: int
    is_view: bool
    problem: str | None
    comment: str | None
    sql: str | None = Field(description="The query of a declared view.")
    notes: list[str] = Field(description="What is certain: titles, footnotes, and how it was read.")
    doubts: list[str] = Field(description="What is not. Each query that one bears on is warned.")
    family: str | None = Field(description="The table that unites this file with its like-shaped siblings.")


class CatalogSource(Shape):
    name: str
    kind: str
    dialect: str
    description: str | None
    writable: bool
    tables: list[CatalogTable]
    skipped: list[str] = Field(description="Each file of a folder that is not read, with the reason.")
    problem: str | None


class Relationship(Shape):
    """`origin` is `declared`, `user` or `inferred`."""

    table: str
    columns: list[str]
    target: str
    target_columns: list[str]
    origin: str


class Catalog(Shape):
    sources: list[CatalogSource]
    relationships: list[Relationship]
    warnings: list[str]
    artifacts: list[Artifact] = Field(description="The workspace's tables and those uploaded to threads: up to 500.")


@router.get("/status")
def get_status(caller: AnyKey) -> Status:
    """Who the key is, and what is in force."""
    facts = whole(caller.internals.in_force())
    return Status(
        **{name: facts[name] for name in ("version", "model", "fast_model", "isolation", "sources", "tools")},
        owner=caller.owner,
        role=caller.internals.caller.role,
        is_operator=caller.is_operator,
        name=caller.name,
        saved_plans_only=caller.saved_plans_only,
        single_sign_on=caller.single_sign_on,
        actions=caller.engine.settings.actions,
    )


@router.get("/catalog")
def get_catalog(caller: FullKey, refresh: bool = False) -> Catalog:
    """The tables, columns and links that the planner knows. `refresh` reads the sources again."""
    catalog = whole(caller.engine.catalog(refresh=refresh).to_dict())
    for source in catalog["sources"]:
        # Any other source is a server, whose driver's errors name hosts and users.
        is_local = source["dialect"] in ("duckdb", "sqlite") and source["kind"] != "salesforce"
        for part in (source, *source["tables"]):
            if problem := part["problem"]:
                part["problem"] = _URL.sub("(a URL)", problem) if is_local else _WITHHELD
    stored = [*caller.engine.artifacts.list(), *caller.internals.uploaded_in_threads()]
    tables = sorted((each for each in stored if each.kind == "table"), key=lambda each: each.created, reverse=True)
    return Catalog(**catalog, artifacts=[Artifact.of(each) for each in tables[:_MOST_ARTIFACTS]])
