"""The disk fills at each of a run's moments: a small tmpfs where one can be mounted, or else a limit on file size."""

import itertools
import os
import resource
import subprocess
from contextlib import suppress

import pytest

from planloom import StorageError
from tests.support.crashes import Bank, child, heard, payments, plan, published

pytestmark = pytest.mark.slow


class Tmpfs:
    def __init__(self, folder):
        self.folder = folder

    def fill(self):
        with suppress(OSError), (self.folder / "filler").open("wb", buffering=0) as filler:
            for _ in range(64):
                filler.write(bytes(1 << 20))

    def free(self):
        (self.folder / "filler").unlink()


class SizeLimit(Tmpfs):
    def fill(self):
        self.before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, self.before[1]))

    def free(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, self.before)


@pytest.fixture(params=["tmpfs", "size limit"])
def disk(request, tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if request.param == "size limit":
        yield SizeLimit(folder)
        return
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("a tmpfs can't be mounted here")
    yield Tmpfs(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


# Before the run, in its read, on either side of its first action, and after its last.
MOMENTS = [0, 1, 2, 3, 9]


def run_out_of_room(pipe, folder, disk):
    def moment(_):
        if next(clock) == full_at:
            disk.fill()

    bank = Bank(folder, moment)
    with bank.engine(disk.folder) as engine:
        for job, full_at in enumerate(MOMENTS):  # noqa: B007 (`moment` reads it)
            clock = itertools.count()
            moment("starting")
            try:
                run = engine.run(plan(job), key=str(job), actions="allow")
                said = f"{run.status}: {run.error}"
            except StorageError as error:
                said = f"raised: {error}"
            disk.free()
            seen = [run.status for run in engine.runs.list()]
            before = published(engine)
            engine.replay(bank.finish(engine, engine.run(plan(job), key=str(job), actions="allow")).id)
            pipe.send((said, seen, before, published(engine)))


@pytest.mark.own_storage
def test_a_full_disk_fails_the_run_clearly_and_it_carries_on_once_there_is_room(tmp_path, disk):
    with child(run_out_of_room, tmp_path, disk) as (_, pipe):
        for job, full_at in enumerate(MOMENTS):
            said, seen, before, after = heard(pipe)
            assert "Free some disk space" in said
            assert full_at == 0 or "resume" in said
            assert "running" not in seen
            assert (before, after) == (job, job + 1)
    assert Bank(tmp_path).paid == [name for job in range(len(MOMENTS)) for name in payments(job)]
