"""Kills runs at seeded random moments, and checks what the next process makes of them.

    python -m tests.support.crashes --kills 200

Each victim carries on where the last one died. The action's own ledger, outside the workspace, says what happened.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from planloom import Engine, action, tool

PATIENCE = 60
ROWS = 2000
# Starting Python is slow, so children are forked from one server that has imported everything.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["planloom.engine.engine", "pyarrow.parquet", "pandas"])


def plan(job):
    return f"""
rows = orders({job})
store_table_artifact("orders", "Orders", rows)
receipts = [pay("{job}-" + part) for part in "abc"]
last = pay("+".join(receipts))
store_text_artifact("receipt", "Receipt", last)
print(last)
"""


def payments(job):
    first = [f"{job}-{part}" for part in "abc"]
    return [*first, "+".join(name.upper() for name in first)]


def rows_of(job):
    return [{"job": job, "order": number, "note": f"order {number} of {job}"} for number in range(ROWS)]


class Bank:
    """`moment` is told of each point inside a tool."""

    def __init__(self, folder, moment=lambda name: None):
        self.folder, self.moment = folder, moment

    def engine(self, workspace=None):
        return closing(Engine(workspace or self.folder / "workspace", tools=[self.orders, self.pay]))

    @property
    def paid(self):
        ledger = self.folder / "ledger"
        return ledger.read_text().split() if ledger.exists() else []

    @tool
    def orders(self, job: int) -> list[dict]:
        self.moment("reading")
        return rows_of(job)

    @action
    def pay(self, name: str) -> str:
        self.moment("paying")
        with (self.folder / "ledger").open("a") as ledger:
            ledger.write(name + "\n")
        self.moment("paid")
        return name.upper()

    def finish(self, engine, run, on_event=None):
        """Takes a run to success, as a person with the ledger would."""
        for _ in range(8):
            if run.status == "needs_approval":
                run = engine.approve(run.id, on_event=on_event)
            elif run.status == "in_doubt":
                (name,) = [call.arguments["name"] for call in run.calls if call.status == "started"]
                happened = name in self.paid
                result = name.upper() if happened else None
                run = engine.resolve(run.id, happened=happened, result=result, on_event=on_event)
            elif run.status != "succeeded":
                run = engine.resume(run.id, on_event=on_event)
        return run.raise_for_status()


def _in_environment(environment, target, *arguments):
    """A child would otherwise have the environment that the fork server began with."""
    os.environ.clear()
    os.environ.update(environment)
    target(*arguments)


@contextmanager
def child(target, *arguments):
    """Runs `target(pipe, *arguments)` in a process that does not outlive the block."""
    ours, theirs = processes.Pipe()
    process = processes.Process(target=_in_environment, args=(dict(os.environ), target, theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield process, ours
    finally:
        process.kill()
        process.join()
        ours.close()


def heard(pipe):
    assert pipe.poll(PATIENCE), "The child has said nothing."
    return pipe.recv()


def published(engine):
    """How many jobs are done, having checked that their artifacts, and no others, are current and whole."""
    done = len(engine.runs.list(status="succeeded", limit=None))
    versions = {artifact.identifier: artifact.version for artifact in engine.artifacts.list()}
    assert versions == ({"orders": done, "receipt": done} if done else {})
    if done:
        assert engine.artifacts.get("orders").rows() == rows_of(done - 1)
        assert engine.artifacts.get("receipt").text == payments(done - 1)[-1].upper()
    return done


def _work(pipe, folder, first_job):
    def moment(name):
        pipe.send(name)
        time.sleep(0.002)

    def on_event(event):
        pipe.send(event.type)

    bank = Bank(folder, moment)
    pipe.send("opening")
    with bank.engine() as engine:
        for job in itertools.count(first_job):
            actions = "allow" if job % 2 else "ask"
            bank.finish(engine, engine.run(plan(job), key=f"job-{job}", actions=actions, on_event=on_event), on_event)


def survive(folder, kills, seed):
    """Raises if anything is repeated, lost or partial. Gives the states that the kills left, and the runs made."""
    chance, bank, left, done = random.Random(seed), Bank(folder), Counter(), 0
    for _ in range(kills):
        with child(_work, folder, done) as (victim, pipe):
            for _ in range(chance.randint(1, 20)):
                heard(pipe)
            time.sleep(chance.uniform(0, chance.choice([0.002, 0.01, 0.04])))
            assert victim.is_alive()
        with bank.engine() as engine:
            done = published(engine)
            left.update([run.status for run in engine.runs.list(limit=1)] or ["no run"])
    with bank.engine() as engine:
        runs = [bank.finish(engine, run) for run in engine.runs.list(limit=None)]
        assert bank.paid == [name for job in range(len(runs)) for name in payments(job)]
        engine.gc()
        assert published(engine) == len(runs)
        for job, run in enumerate(reversed(runs)):
            assert engine.artifacts.get("orders", version=job + 1).rows() == rows_of(job)
            assert engine.replay(run.id).output == payments(job)[-1].upper() + "\n"
    return left, runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        states, made = survive(Path(scratch), asked.kills, asked.seed)
    verdicts = Counter(decision.verdict for run in made for decision in run.decisions)
    print(f"{asked.kills} kills in {len(made)} runs: no action repeated or lost, no partial artifact, all replayed.")
    print(f"The newest run after each kill: {dict(states)}. Decisions: {dict(verdicts)}.")
