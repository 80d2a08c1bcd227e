"""One call being made: what it may draw on, and what it leaves besides its result."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from planloom.artifacts import Draft, Staging
from planloom.data import Doubt, QueryContext, Sources
from planloom.data.records import View
from planloom.engine.execution.run_config import RunConfig
from planloom.engine.session import Session
from planloom.errors import NotFoundError, UsageError, without_advice
from planloom.models import Meter
from planloom.primitives import Learning, PrimitiveContext, Primitives
from planloom.values import Table

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class RunContext:
    """What every call of a run draws on, whichever worker makes it."""

    session: Session
    run_id: str
    thread: str | None
    config: RunConfig
    meter: Meter
    primitives: Primitives
    # On `time.monotonic`.
    deadline: float


@dataclass(slots=True)
class CallContext:
    run_ctx: RunContext
    staging: Staging
    progress: Callable[[int, int], None] = lambda done, total: None
    idempotency_key: str = ""
    position: int = 0
    warnings: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    reads: list[dict[str, Any]] = field(default_factory=list)
    # The rows of a primitive's call whose answers are a person's.
    corrected: list[int] = field(default_factory=list)
    # Those that could not be answered, by reason.
    failed: dict[str, list[int]] = field(default_factory=dict)
    learning: Learning | None = None
    # The rows whose labels are learned, the least sure first.
    learned: list[int] = field(default_factory=list)
    stored: Draft | None = None
    alert: str | None = None
    meter: Meter | None = None
    # An action failed in a way that doesn't say whether it took effect.
    may_have_happened: bool = False
    rights: str | None = None

    @property
    def session(self) -> Session:
        return self.run_ctx.session

    @property
    def primitives(self) -> Primitives:
        return self.run_ctx.primitives

    @property
    def was_cached(self) -> bool:
        return self.meter is not None and self.meter.usage.cache_hits > 0 and self.meter.usage.model_calls == 0

    def notes(self) -> dict[str, Any]:
        """For the journal."""
        warnings, doubts = self.warnings, self.doubts
        if (warnings or doubts) and not self.session.caller.can_set_options:
            warnings, doubts = list(map(without_advice, warnings)), [replace(each, advice=None) for each in doubts]
        notes = {
            "warnings": warnings,
            "doubts": [asdict(doubt) for doubt in doubts],
            "reads": self.reads,
            "rights": self.rights,
            "corrected": self.corrected,
            "failed": self.failed,
            "learning": self.learning and asdict(self.learning),
            "learned": self.learned,
            "stored": self.stored and {"artifact": self.stored.identifier, "digest": self.stored.digest},
            "alert": self.alert,
            "may_have_happened": self.may_have_happened,
            "usage": self.meter and asdict(self.meter.usage),
        }
        return {name: note for name, note in notes.items() if note}

    def primitive_context(self) -> PrimitiveContext:
        self.meter = self.run_ctx.meter.child()
        return PrimitiveContext(
            self.meter,
            self.run_ctx.deadline,
            self.warnings.append,
            self.progress,
            mark_learned=self._mark_learned,
            corrected_inputs=self.session.repos.corrections.inputs,
            has_corrections=self.session.repos.corrections.has_any,
            corrections=self.session.repos.corrections.values,
            mark_corrected=self.corrected.extend,
            mark_failed=self.failed.update,
            encoder=self.session.services.models.encoder,
            shared=self.primitives.shared,
        )

    def _mark_learned(self, learning: Learning, rows: list[int]) -> None:
        self.learning, self.learned = learning, rows

    def sources(self) -> Sources:
        """For a query. The journal notes the rights with which it was made."""
        self.rights = self.session.rights
        return self.session.sources

    def query_context(self) -> QueryContext:
        def artifact(identifier: str) -> "pa.Table":
            return self.table(identifier, None).arrow

        config = self.run_ctx.config
        return QueryContext(
            artifact=artifact,
            now=datetime.fromisoformat(config.now),
            timezone=config.timezone,
            # Or a query's random() would repeat in a loop.
            seed=config.seed + self.position,
            memory_mb=self.session.settings.memory_mb,
        )

    def note_views(self, views: Iterable[View]) -> None:
        self.reads += [{"table": view.label, "view": view.name, "definition": view.digest} for view in views]

    def store(self, draft: Draft) -> None:
        self.staging.put(draft)
        self.stored = draft

    def load(self, identifier: str, version: int | None) -> Table | str:
        try:
            draft, read = self.staging.get(identifier, version)
        except NotFoundError:
            if version is None:
                self.reads.append({"absent": identifier})
                self.staging.remember(self.reads[-1])
            raise
        if read not in self.reads:
            self.reads.append(read)
        return draft.content

    def table(self, identifier: str, version: int | None) -> Table:
        table = self.load(identifier, version)
        if not isinstance(table, Table):
            raise UsageError(f'The artifact "{identifier}" is text, not a table. Read it with get_text_artifact.')
        return table

    def delivered(self, table: Table) -> Table:
        """A table on its way to the plan, with a warning for whatever its shape can't keep."""
        from planloom.values.tables import columns_with_nan, mixed_columns

        if table.shape == "frame":
            for name in mixed_columns(table.arrow):
                text = f'The column "{name}" holds values of different kinds, so in a frame it is text.'
                self.doubts.append(Doubt("Mixed columns became text", text, name))
            for name in columns_with_nan(table.arrow):
                text = f'The column "{name}" holds NaN, which in a frame is a gap, like None.'
                self.doubts.append(Doubt("NaNs became gaps", text, name))
        return table
