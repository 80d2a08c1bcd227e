"""Programs that some tests need, such as a database server or a browser."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skip the test. Under REQUIRE_PROGRAMS, which `.ci/run` sets, fail it."""
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(f"{reason}, and REQUIRE_PROGRAMS forbids skipping", pytrace=False)
    pytest.skip(reason)


def program(name):
    """The path of a program that the test can't do without."""
    return shutil.which(name) or unavailable(f"{name} is not installed")
