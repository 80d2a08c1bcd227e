"""The packages of the `stats` extra, which a plan may import where they are installed."""

import functools
import importlib.util

STATS_MODULES = ("scipy", "sklearn", "statsmodels")


@functools.cache
def stats_modules() -> tuple[str, ...]:
    """Those that are installed. None is imported."""
    return tuple(name for name in STATS_MODULES if importlib.util.find_spec(name))


def has_stats() -> bool:
    """Whether the whole extra is installed."""
    return stats_modules() == STATS_MODULES
