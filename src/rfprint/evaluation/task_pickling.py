"""A cell on its way to a worker, with any of the user's own code that it needs."""

from __future__ import annotations

import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import cloudpickle

from rfprint.support.errors import RfprintError

if TYPE_CHECKING:
    from rfprint.evaluation.cells import Cell


class PickledCell:
    """Code that is not installed travels by value: a worker may lack it, or hold an older copy."""

    def __init__(self, cell: Cell) -> None:
        outside = any(variant.outside for variant in cell.variants)
        modules = list(filter(_is_users, list(sys.modules.values()))) if outside else []
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            self._content: bytes = cloudpickle.dumps(cell)
        except (TypeError, cloudpickle.pickle.PicklingError) as error:
            raise RfprintError(
                f"{cell.variants[0].label} cannot be sent to a worker ({error}); use --workers 1"
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def open(self) -> Cell:
        cell: Cell = cloudpickle.loads(self._content)
        return cell


def _is_users(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(file, str) or not file.endswith(".py") or not Path(file).is_absolute():
        return False
    installed = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
    elsewhere = file.startswith(installed) or "-packages" in file
    return not elsewhere and sys.modules.get(vars(module)["__name__"]) is module
