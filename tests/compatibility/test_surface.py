from pathlib import Path

import pytest

from tests.compatibility import surface

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(scope="module")
def facts():
    return surface.facts()


def test_the_public_surface_changes_only_on_purpose(facts):
    changed = set(facts) ^ set(surface.read(surface.SNAPSHOT))
    assert not changed, "Whatever is public is permanent. If this is meant, run `make snapshot`."


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_all_that_a_release_offered_is_still_offered(facts, release):
    assert surface.breaks(surface.read(release / "surface.txt"), facts) == []


@pytest.mark.parametrize(
    ("later", "is_break"),
    [
        (lambda plan, seed=0, *, more=None: None, False),
        (lambda plan="", seed=0: None, False),
        (lambda plan, seed=0, *, more: None, True),
        (lambda plan, seed=1: None, True),
        (lambda plan, *, seed=0: None, True),
        (lambda source, seed=0: None, True),
        (lambda plan, more=None, seed=0: None, True),
    ],
)
def test_a_break_is_told_from_an_addition(later, is_break):
    released, current = (list(surface.arguments("run", each)) for each in (lambda plan, seed=0: None, later))
    assert bool(surface.breaks(released, current)) == is_break
