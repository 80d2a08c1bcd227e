"""Warns a plan that reads some files of a family when others have joined it since the plan was written.

It goes by what a run read, since a plan may build its queries as it runs. A saved plan lists the files that there
were. For any other, a file is new if it was put there or changed after that plan's first run.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from planloom.data.names import listing
from planloom.engine.plans.plan import Plan
from planloom.engine.session import Session
from planloom.errors import ToolError
from planloom.storage.runs import Entry


def growth_warnings(session: Session, plan: Plan, journal: Iterable[Entry]) -> Iterator[str]:
    reads = (read for entry in journal if entry.kind == "sql" for read in entry.note("reads", ()))
    tables = {read["table"] for read in reads if "table" in read}

    @cache
    def origin() -> tuple[dict[str, list[str]], str | None]:
        if saved := session.saved_plans.stored(plan):
            return saved.needs.get("files", {}), saved.created
        return {}, session.repos.runs.first_started(plan.source)

    def is_new(source: str, name: str, path: Path) -> bool:
        files, written = origin()
        if source in files:
            return name not in files[source]
        return written is not None and path.stat().st_ctime > datetime.fromisoformat(written).timestamp()

    for folder in session.sources.folders if tables else ():
        with suppress(ToolError, OSError):
            for family, files in folder.unread_files(tables, partial(is_new, folder.name)).items():
                fix = f"Query {family} to read them all." if family else "Add them to the plan."
                yield (
                    f"The family of files {family or f'in {folder.name}'} has grown since this plan was written. "
                    f"It does not read {listing(files)}. {fix}"
                )
