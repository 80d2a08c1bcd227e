"""The script that becomes the warm parent. It is run by path, with only the standard library importable."""

import sys


def fix_hash_of_none() -> None:
    """Before Python 3.12, None hashes by its address, so a set of rows that hold one has a new order each time.

    This has to come before the imports, because a dict or set that already held None would lose it.
    """
    import ctypes

    tp_hash = 15 * ctypes.sizeof(ctypes.c_void_p)
    slot = ctypes.c_void_p.from_address(id(type(None)) + tp_hash)
    if slot.value == ctypes.c_void_p.from_address(id(object) + tp_hash).value:
        # Any C function that returns a constant word will do, and costs no more than the original.
        slot.value = ctypes.cast(ctypes.pythonapi.PyThread_get_stacksize, ctypes.c_void_p).value
        # The one such dict so far is ctypes' own.
        vars(ctypes)["_reset_cache"]()


def main() -> None:
    import json
    from importlib.machinery import ModuleSpec, PathFinder
    from pathlib import Path
    from types import ModuleType

    settings = json.loads(sys.argv.pop())
    external: dict[str, str] = settings["external"]

    class ExternalFinder:
        @staticmethod
        def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
            return PathFinder.find_spec(name, [str(Path(external[name]).parent)]) if name in external else None

    sys.path += settings["folders"]
    sys.meta_path.insert(0, ExternalFinder)
    # Planloom's folder alone, without the repository around it, and without the engine that its __init__ loads.
    package = sys.modules["planloom"] = ModuleType("planloom")
    package.__path__ = [str(Path(__file__).parents[2])]

    from planloom.sandbox.worker import parent

    parent.serve(settings["isolation"], settings["imports"], list(external.values()), settings["private"])


if __name__ == "__main__":
    if sys.version_info < (3, 12):
        fix_hash_of_none()
    main()
