"""Cuts the user's own files out of the places that a worker may read.

Landlock can only grant, and a folder's grant covers all below it. So a folder that holds something private is
replaced by its other entries.
"""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path


def variable_files(places: Iterable[Path], packages: Iterable[Path]) -> list[Path]:
    """`.env` and its like: at the top of each place, and anywhere in the packages that the user edits."""
    found = [path for place in places if place.is_dir() for path in place.glob(".env*")]
    return found + [path for package in packages if package.is_dir() for path in package.rglob(".env*")]


def without(place: Path, private: Collection[Path]) -> Iterator[Path]:
    """What is left of `place`. All paths are resolved."""
    inside = [path for path in private if path != place and path.is_relative_to(place)]
    if not inside:
        yield place
        return
    for entry in place.iterdir() if place.is_dir() else ():
        # Granting a link would grant whatever it points to.
        if entry not in inside and not entry.is_symlink():
            yield from without(entry, inside)
