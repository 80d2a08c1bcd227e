"""Runs a function in a forked child of the test's own process."""

import multiprocessing
import traceback
from contextlib import contextmanager

PATIENCE = 90


@contextmanager
def forked(work):
    """Forks at once. Calling what it yields lets the child begin `work`, and gives its result."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def child():
        theirs.recv()
        try:
            theirs.send((work(), None))
        except BaseException:
            theirs.send((None, traceback.format_exc()))

    def result():
        ours.send("begin")
        assert ours.poll(PATIENCE), "the child hangs"
        value, failure = ours.recv()
        assert failure is None, failure
        process.join(PATIENCE)
        return value

    process = context.Process(target=child)
    process.start()
    theirs.close()
    try:
        yield result
    finally:
        process.kill()
        process.join()
        ours.close()
