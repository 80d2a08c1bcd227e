"""The values that cross the sandbox's wall, and come back from the journal and from artifacts with their type."""

from planloom.values.codec import decode, encode, fingerprint, plain, snapshot
from planloom.values.jsonable import jsonable, to_json
from planloom.values.stand_in import StandIn, Unknown
from planloom.values.table import Shape, Table

__all__ = [
    "Shape",
    "StandIn",
    "Table",
    "Unknown",
    "decode",
    "encode",
    "fingerprint",
    "jsonable",
    "plain",
    "snapshot",
    "to_json",
]
