"""Named parts that load on first use: our own, and those that installed packages offer."""

from collections.abc import Iterator
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from rfprint.support.errors import require_choice


class Registry:
    """Maps names to ``module:attribute``. Entry points in ``group`` add names, and replace none."""

    def __init__(self, what: str, group: str, own: dict[str, str]) -> None:
        self.what, self.group, self.own = what, group, own

    @cached_property
    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {each.name: each.value for each in entry_points(group=self.group)}

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in self._installed

    def __iter__(self) -> Iterator[str]:
        return iter(self.own | self._installed)

    def __len__(self) -> int:
        return len(self.own | self._installed)

    def load(self, name: str) -> Any:
        require_choice(self.what, name, self)
        return resolve_name(self.own.get(name) or self._installed[name])
