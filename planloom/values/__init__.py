"""The values that pass into and out of the sandbox, and come back from the journal and artifacts with their type.

Each module imports only those after it: serialization; digest, frames and ipc; tables; codec; media; stand_in.
"""

from planloom.values.serialization import (
    Shape,
    Table,
    as_rows,
    decode,
    encode,
    fingerprint,
    jsonable,
    plain,
    shown_json,
    snapshot,
    to_json,
)
from planloom.values.stand_in import StandIn, Unknown

__all__ = [
    "Shape",
    "StandIn",
    "Table",
    "Unknown",
    "as_rows",
    "decode",
    "encode",
    "fingerprint",
    "jsonable",
    "plain",
    "shown_json",
    "snapshot",
    "to_json",
]
