"""Writes what a release promises to `releases/VERSION`: its surface, workspaces, a bundle, and what those hold.

`make release-fixtures` runs this once for each release. The files are never changed afterwards, and neither are the
tools and the model here, because the stored runs were made with them.
"""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from contextlib import chdir, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import planloom
from planloom import Engine, Experiments, FunctionModel, action, evaluate, tool
from planloom.engine.internal import Internals
from planloom.storage import schema
from planloom.values import jsonable
from tests import test_docs
from tests.compatibility import surface, team
from tests.support.postgres import running_postgres

RELEASES = Path(__file__).with_name("releases")
OWNERS = ("", "team-b")
SALES = "city,amount,day\nOslo,5.5,2026-01-01\nLima,20,2026-01-02\nOslo,7,2026-01-03\n"
VALUES = '''"""Keep a value of every kind."""
import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

row = {
    "none": None, "flag": True, "big": 2**70, "ratio": float("inf"), "text": "naïve 東京", "raw": b"\\x00\\xff",
    "price": Decimal("1.10"), "day": date(2026, 1, 31), "at": time(9, 30), "wait": timedelta(days=1, seconds=1),
    "when": datetime(2026, 1, 31, 9, tzinfo=ZoneInfo("Europe/Oslo")), "id": UUID(int=7),
    "tags": ["a"], "more": {"n": 1},
}
print(echo(row), random.random(), datetime.now(), len(echo("long " * 40_000)))
store_table_artifact("values", "A value of every kind", [row])
'''
REPORT = '''"""Total the sales."""
least = param("least", 0)
# %% Add them up
rows = run_sql("SELECT city, sum(amount) AS total FROM sales GROUP BY city ORDER BY city")
rows = [row for row in rows if row["total"] >= least]
# %% Keep them
store_table_artifact("totals", "Sales by city", rows)
store_text_artifact("summary", "Summary", f"{len(rows)} cities")
axes = {"x": {"field": "city", "type": "nominal"}, "y": {"field": "total", "type": "quantitative"}}
store_chart_artifact("bars", "Sales by city", {"mark": "bar", "encoding": axes}, rows)
'''
LABELS = 'print(primitives_classify("Which team?", ["It crashes", "Charged twice"], ["bug", "billing"]))'
REMIND = 'for name in ["first", "second"]:\n    remind(name)'
FRAGILE = 'remind("before")\nprint(connect())\nremind("after")'
COUNT = 'store_table_artifact("count", "Sales", run_sql("SELECT count(*) AS n FROM sales"))'


def open_engine(workspace, sent, *, is_down=False):
    @tool
    def echo(value):
        """Give the value back."""
        return value

    @tool
    def connect() -> str:
        """Reach a service."""
        if is_down:
            raise ConnectionError("The service is down.")
        return "connected"

    @action
    def remind(name: str) -> None:
        """Send a reminder."""
        sent.append(name)

    model = FunctionModel(reply, id="scripted")
    sources = {"sales": Path(workspace, "sales.csv")}
    return Engine(workspace, sources=sources, tools=[echo, connect, remind], model=model, router=False)


def reply(request):
    if request.purpose == "classify":
        return "bug"
    if "count(*) AS n" in request.prompt:
        return '<answer>Here is the count. <artifact identifier="count" /></answer>'
    return f"<plan>{COUNT}</plan>"


def fill(engine):
    """Makes a record of every kind, and gives the ids of those that a later release must carry on."""
    values = engine.run(VALUES, key="values").raise_for_status()
    engine.plans.save("report", REPORT.replace("Total the", "Sum the"))
    engine.plans.save("report", REPORT)
    for least in (0, 15):
        engine.run(engine.plans.get("report"), params={"least": least}).raise_for_status()
    engine.correct(engine.run(LABELS).raise_for_status().calls[0].id, "billing", row=1, by="support")
    engine.approve(engine.run(REMIND).id, by="support").raise_for_status()
    engine.notes.add("Amounts are in euros.")
    engine.ask("How many sales are there?")
    engine.as_user(OWNERS[1]).artifacts.put("totals", [{"city": "Pune", "total": 1}])
    case = {"id": "count", "plan": "count.py", "expect": {"artifact": "count", "rows": [[3]]}}
    Path("count.py").write_text(COUNT)
    Path("suite.jsonl").write_text(json.dumps(case))
    assert evaluate("suite.jsonl", engine=engine, name="baseline").passed == 1
    with (
        engine._session.services.store.database.write() as connection
    ):  # The writer's own folder is no part of a release.
        connection.execute(schema.experiments.update().values(suite="suite.jsonl"))
    return {
        "values": values.id,
        "waiting": engine.run(REMIND).id,
        "failed": engine.run(FRAGILE, actions="allow").id,
        "in_review": engine.ask("How many are there now?", review=True).id,
        "key": Internals(engine).keys.create(OWNERS[1], "a key to this fixture only")[1],
    }


def contents(engine):
    """All that the public calls can read."""
    return {owner: _owned(engine.as_user(owner) if owner else engine) for owner in OWNERS}


def team_contents(engine):
    def more(person):
        return {
            "shares": [share.to_dict() for share in person.shares()],
            "schedules": [schedule.to_dict() for schedule in person.schedules.list()],
            "to_approve": [run.id for run in person.runs.list(status="needs_approval")],
        }

    with tempfile.TemporaryDirectory() as scratch:
        audit = json.loads(engine.audit(Path(scratch, "audit.json")).read_text())
    return {"audit": audit} | {name: _owned(each) | more(each) for name, each in team.people_of(engine).items()}


def without_new_fields(found, known):
    if isinstance(found, dict) and isinstance(known, dict):
        return {name: without_new_fields(value, known[name]) for name, value in found.items() if name in known}
    if isinstance(found, list) and isinstance(known, list) and len(found) == len(known):
        return list(map(without_new_fields, found, known))
    return found


def _owned(engine):
    def whole(artifact):
        return artifact.to_dict() | {"content": repr(artifact.text if artifact.kind == "text" else artifact.rows())}

    versions = [
        engine.artifacts.get(latest.identifier, version=number + 1)
        for latest in engine.artifacts.list()
        for number in range(latest.version)
    ]
    runs = engine.runs.list(limit=None)
    described = {
        "runs": [run.to_dict() | {"calls": [_call(call) for call in run.calls]} for run in runs],
        "made": [whole(artifact) for run in runs for artifact in run.artifacts.values()],
        "artifacts": [whole(artifact) for artifact in versions],
        "plans": [plan.to_dict() for latest in engine.plans.list() for plan in engine.plans.history(latest.name)],
        "threads": [thread.to_dict() for thread in engine.threads.list()],
        "notes": [asdict(note) for note in engine.notes.list()],
        "corrections": [asdict(correction) for correction in engine.corrections.list()],
        "experiments": [experiment.to_dict() for experiment in Experiments(engine).list()],
    }
    return json.loads(json.dumps(jsonable(described)))


def _call(call):
    arguments = repr(call.arguments)
    return asdict(call) | {"arguments": [arguments[:2000], len(arguments)]}


def write_workspace(release):
    Path("sales.csv").write_text(SALES)
    with open_engine(".", [], is_down=True) as engine:
        ids = fill(engine)
        engine.runs.export(ids["values"], release / "run.bundle")
        _write_json(release / "expected.json", {"ids": ids, "contents": contents(engine)})
    _archive(release / "workspace.zip", "sales.csv")


def write_team(archive, dump=None):
    """`dump` gives the SQL of a workspace in PostgreSQL."""
    Path("sales.csv").write_text(team.SALES)
    with team.open_team(".", [], is_down=True) as engine:
        _write_json(Path("expected.json"), {"ids": team.fill(engine), "contents": team_contents(engine)})
    if dump:
        Path("database.sql").write_text(dump())
    _archive(archive, "sales.csv", "expected.json", "database.sql")


def write_programs(folder):
    folder.mkdir()
    for page in (page for page in test_docs.PAGES if "examples" not in page.parts):
        if runnable := [code for label, _, code in test_docs.blocks(page) if label == ["python"]]:
            (folder / f"{page.stem}.py.txt").write_text("\n".join(runnable), encoding="utf-8")


def _dump(postgres, database):
    """Unlinked from the writer's folder, as for any move."""
    postgres.run("UPDATE planloom.workspace SET blobs = NULL", database)
    return postgres.dump(database)


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def _archive(archive, *names):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for path in [*map(Path, names), *sorted(Path(".planloom").rglob("*"))]:
            if path.is_file() and "cache" not in path.parts:
                file.write(path)


@contextmanager
def _in_an_empty_folder():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield Path(folder)


def main():
    folder = RELEASES / planloom.__version__
    if folder.exists():
        sys.exit(f"{folder} is already written, and must not change. Raise the version in pyproject.toml.")
    with _in_an_empty_folder() as release, running_postgres() as postgres:
        surface.write(release / "surface.txt", surface.facts())
        with _in_an_empty_folder():
            write_workspace(release)
        with _in_an_empty_folder():
            write_team(release / "team-sqlite.zip")
        database = postgres.create()
        with _in_an_empty_folder(), patch.dict(os.environ, PLANLOOM_DATABASE=postgres.url(database)):
            write_team(release / "team-postgresql.zip", partial(_dump, postgres, database))
        shutil.copytree(release, folder)
    write_programs(RELEASES.with_name("programs") / planloom.__version__)


if __name__ == "__main__":
    main()
