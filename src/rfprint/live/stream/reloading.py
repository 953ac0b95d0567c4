"""Taking up a model file that has changed."""

from __future__ import annotations

from typing import Any

from rfprint.model import Model
from rfprint.model.storage import edition
from rfprint.support.files import PathLike


class ModelFile:
    def __init__(self, path: PathLike, method: Any = None) -> None:
        self.path, self._method = path, method
        self._edition = edition(path)

    def load(self) -> Model:
        self._edition = edition(self.path)
        return Model.load(self.path, method=self._method)

    @property
    def changed(self) -> bool:
        return edition(self.path) != self._edition
