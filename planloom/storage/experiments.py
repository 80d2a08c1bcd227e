"""Experiments and their trials. A trial is stored whole as soon as it ends, so an interruption loses no result."""

import json
import zlib
from dataclasses import dataclass, field, fields
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import Repository, timestamp
from planloom.storage.schema import experiments, trials


@dataclass(frozen=True)
class ExperimentRow:
    id: str
    name: str
    suite: str
    conditions: dict[str, Any]
    # Each case's id, with the keys of its trials.
    cases: dict[str, list[str]]
    seconds: float = 0.0
    created: str = field(default_factory=timestamp)


_ROWS = sa.select(*(experiments.c[column.name] for column in fields(ExperimentRow)))


class ExperimentRepository(Repository):
    def all(self) -> list[ExperimentRow]:
        """The newest first."""
        query = _ROWS.where(experiments.c.owner == self.owner).order_by(experiments.c.number.desc())
        return [ExperimentRow(*row) for row in self.database.rows(query)]

    def add(self, row: ExperimentRow) -> ExperimentRow:
        """The new experiment, or the one that already has its name."""
        named = _ROWS.where(experiments.c.owner == self.owner, experiments.c.name == row.name)
        with self.database.write() as connection:
            if same := connection.execute(named).first():
                return ExperimentRow(*same)
            connection.execute(experiments.insert().values(**vars(row), owner=self.owner))
        return row

    def update(self, row: ExperimentRow) -> None:
        """Trials that are no longer among its cases' are dropped."""
        wanted = {key for keys in row.cases.values() for key in keys}
        with self.database.write() as connection:
            connection.execute(experiments.update().where(*self._this(row.id)).values(**vars(row)))
            for key in self.results(row.id).keys() - wanted:
                connection.execute(trials.delete().where(self._its_trials(row.id), trials.c.key == key))

    def delete(self, experiment: str) -> None:
        self.database.change(experiments.delete().where(*self._this(experiment)))
        self.database.scrub()

    def add_trial(self, experiment: str, key: str, result: dict[str, Any], exchanges: Any, seconds: float) -> None:
        """`seconds` is how long the experiment has taken by now."""
        packed = zlib.compress(json.dumps(exchanges).encode())
        with self.database.write() as connection:
            if self.database.change(experiments.update().where(*self._this(experiment)).values(seconds=seconds)):
                connection.execute(
                    trials.insert().values(experiment=experiment, key=key, result=result, exchanges=packed)
                )

    def results(self, experiment: str) -> dict[str, dict[str, Any]]:
        """By key."""
        return dict(self.database.rows(sa.select(trials.c.key, trials.c.result).where(self._its_trials(experiment))))

    def exchanges(self, experiment: str, key: str) -> list[dict[str, Any]]:
        query = sa.select(trials.c.exchanges).where(self._its_trials(experiment), trials.c.key == key)
        packed = self.database.scalar(query)
        return list(json.loads(zlib.decompress(packed))) if packed else []

    def _this(self, experiment: str) -> tuple[sa.ColumnElement[bool], ...]:
        return experiments.c.id == experiment, experiments.c.owner == self.owner

    def _its_trials(self, experiment: str) -> sa.ColumnElement[bool]:
        return trials.c.experiment == sa.select(experiments.c.id).where(*self._this(experiment)).scalar_subquery()
