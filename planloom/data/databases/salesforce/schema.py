"""What an org says of its objects. Each is described once, and only when it is needed."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from planloom.data.databases.salesforce.client import Record, SalesforceClient
from planloom.data.names import UnknownName, listing
from planloom.errors import ToolError, suggest

_BATCH = 25
_DETAILS = ("CampaignMember", "OpportunityContactRole", "OpportunityLineItem", "OrderItem", "PricebookEntry", "User")
_FRESH_SECONDS = 3600


@dataclass(frozen=True)
class ObjectField:
    name: str
    type: str
    scale: int = 0
    filterable: bool = False
    choices: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    custom: bool = False


@dataclass(frozen=True)
class ObjectLink:
    name: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class SObject:
    """The keys are in lower case."""

    name: str
    fields: Mapping[str, ObjectField]
    parents: Mapping[str, ObjectLink]
    children: Mapping[str, ObjectLink]

    @property
    def is_archived(self) -> bool:
        """Whether Salesforce archives its old records, which a plain query then leaves out."""
        return self.name in ("Task", "Event")

    @property
    def columns(self) -> list[ObjectField]:
        """Without compound fields, whose parts are fields too, and without files, which queries give as links."""
        return [field for field in self.fields.values() if field.type not in ("address", "location", "base64")]


class OrgSchema:
    def __init__(self, source: str, client: SalesforceClient, permitted: Callable[[Iterable[str]], list[str]]) -> None:
        self._source = source
        self._client = client
        self._expires = time.monotonic() + _FRESH_SECONDS
        found = [entry for entry in client.get("sobjects")["sobjects"] if entry["queryable"]]
        self.names = {name.lower(): name for name in permitted(entry["name"] for entry in found)}
        # Most of an org's objects are set-up, sharing, history and feeds, which have no page layout or search.
        self.main = [
            entry["name"]
            for entry in found
            if entry["name"].endswith("__c")
            or entry["name"] in _DETAILS
            or (entry["layoutable"] and entry["searchable"])
        ]
        self._described: dict[str, SObject | ToolError] = {}

    def is_fresh(self) -> bool:
        return time.monotonic() < self._expires

    def object(self, name: str) -> SObject:
        if (spelt := self.names.get(name.lower())) is None:
            known = list(self.names.values())
            raise UnknownName(
                f'No object "{name}" in source "{self._source}".{suggest(name, known)} It has: {listing(known)}.'
            )
        if spelt not in self._described:
            self._described[spelt] = _object(self._client.get(f"sobjects/{spelt}/describe"))
        if isinstance(described := self._described[spelt], ToolError):
            raise ToolError(str(described))
        return described

    def load(self, names: Sequence[str]) -> None:
        """Describes many objects in few requests."""
        missing = [name for name in names if name not in self._described]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            replies = self._client.get_each([f"sobjects/{name}/describe" for name in batch])
            for name, reply in zip(batch, replies, strict=True):
                self._described[name] = reply if isinstance(reply, ToolError) else _object(reply)


def _object(reply: Record) -> SObject:
    fields, parents = {}, {}
    for entry in reply["fields"]:
        field = fields[entry["name"].lower()] = ObjectField(
            entry["name"],
            entry["type"],
            entry["scale"],
            entry["filterable"],
            tuple(choice["value"] for choice in entry["picklistValues"] if choice["active"]),
            tuple(entry["referenceTo"]),
            entry["custom"],
        )
        if entry["relationshipName"] and field.targets:
            parents[entry["relationshipName"].lower()] = ObjectLink(entry["relationshipName"], field.targets)
    children = {
        entry["relationshipName"].lower(): ObjectLink(entry["relationshipName"], (entry["childSObject"],))
        for entry in reply["childRelationships"]
        if entry["relationshipName"]
    }
    return SObject(reply["name"], fields, parents, children)
