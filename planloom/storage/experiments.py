"""Experiments and their trials. A trial is stored whole as soon as it ends, so an interruption loses no result."""

import json
import zlib
from dataclasses import dataclass, field, fields
from typing import Any

import sqlalchemy as sa

from planloom.storage.database import Database, timestamp
from planloom.storage.schema import experiments, threads, trials
from planloom.storage.threads import add_thread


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


@dataclass(frozen=True)
class ExperimentStore:
    """One owner's experiments."""

    database: Database
    owner: str

    def all(self) -> list[ExperimentRow]:
        """The newest first."""
        query = _ROWS.where(experiments.c.owner == self.owner).order_by(experiments.c.number.desc())
        with self.database.read() as connection:
            return [ExperimentRow(*row) for row in connection.execute(query)]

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
        own = trials.c.experiment == row.id
        with self.database.write() as connection:
            connection.execute(experiments.update().where(experiments.c.id == row.id).values(**vars(row)))
            for key in set(connection.scalars(sa.select(trials.c.key).where(own))) - wanted:
                connection.execute(trials.delete().where(own, trials.c.key == key))

    def delete(self, experiment: str) -> None:
        with self.database.write() as connection:
            connection.execute(experiments.delete().where(experiments.c.id == experiment))
        self.database.scrub()

    def add_trial(self, experiment: str, key: str, result: dict[str, Any], exchanges: Any, seconds: float) -> None:
        """`seconds` is how long the experiment has taken by now."""
        packed = zlib.compress(json.dumps(exchanges).encode())
        with self.database.write() as connection:
            connection.execute(trials.insert().values(experiment=experiment, key=key, result=result, exchanges=packed))
            connection.execute(experiments.update().where(experiments.c.id == experiment).values(seconds=seconds))

    def results(self, experiment: str) -> dict[str, dict[str, Any]]:
        """By key."""
        query = sa.select(trials.c.key, trials.c.result).where(trials.c.experiment == experiment)
        with self.database.read() as connection:
            return {row.key: row.result for row in connection.execute(query)}

    def exchanges(self, experiment: str, key: str) -> list[dict[str, Any]]:
        query = sa.select(trials.c.exchanges).where(trials.c.experiment == experiment, trials.c.key == key)
        with self.database.read() as connection:
            packed = connection.scalar(query)
        return list(json.loads(zlib.decompress(packed))) if packed else []

    def add_thread(self, experiment: str, title: str) -> str:
        with self.database.write() as connection:
            return add_thread(connection, self.owner, title, experiment=experiment)

    def threads(self, experiment: str) -> list[str]:
        with self.database.read() as connection:
            return list(connection.scalars(sa.select(threads.c.id).where(threads.c.experiment == experiment)))
