"""The tools that plans may call. Those of servers are looked for only when an answer depends on them."""

from collections.abc import Callable, Collection, Iterator, Mapping

from planloom.tools.definition import Tool


class Toolbox(Mapping[str, Tool]):
    def __init__(
        self, local: Mapping[str, Tool], remote: Callable[[], Mapping[str, Tool]], only: frozenset[str] | None = None
    ) -> None:
        self._local, self._remote, self._only = local, remote, only

    def only(self, names: Collection[str]) -> "Toolbox":
        kept = frozenset(names) if self._only is None else self._only.intersection(names)
        return Toolbox(self._local, self._remote, kept)

    def __getitem__(self, name: str) -> Tool:
        if not self._allows(name):
            raise KeyError(name)
        return self._local[name] if name in self._local else self._remote()[name]

    def __iter__(self) -> Iterator[str]:
        is_local = self._only is not None and self._only <= self._local.keys()
        return filter(self._allows, [*self._local, *(() if is_local else self._remote())])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _allows(self, name: str) -> bool:
        return self._only is None or name in self._only
