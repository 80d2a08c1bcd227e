"""What a call with `min_agreement` did, as its run keeps it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class AgreementAudit:
    """Of `rows` drawn at random, the model `disagreed` with the classifier on so many.

    `agreement` is what that showed: a lower bound for the whole result, had the classifier labelled the rest then.
    """

    rows: int
    disagreed: int
    agreement: float


@dataclass(frozen=True)
class Learning:
    """How many rows the model was `asked` about, cached or not, and how many have a `learned` label.

    Corrected and blank rows are in neither. If none is learned, `reason` says why. Otherwise the last audit passed.
    """

    min_agreement: float
    asked: int
    learned: int
    audits: list[AgreementAudit]
    reason: str | None = None

    def __str__(self) -> str:
        everything = f"The model answered every row ({self.asked:,}), because {self.reason}."
        if not self.audits:
            return everything
        last = self.audits[-1]
        found = f"audit of {last.rows:,} random rows found {last.disagreed:,} that differed"
        share = f"{math.floor(round(last.agreement * 1000, 6)) / 10:g}%"
        if not self.learned:
            return f"{everything} The last {found}, which showed only {share}."
        return (
            f"The model answered {self.asked:,} rows, and a classifier that learned from it labelled {self.learned:,}. "
            f"An {found}, so with 95% confidence at least {share} of all the labels agree with the model."
        )


def learning_of(note: Mapping[str, Any]) -> Learning:
    """From its fields, as a journal has them."""
    return Learning(**{**note, "audits": [AgreementAudit(**audit) for audit in note["audits"]]})
