"""Taking up a model file that has changed."""

from __future__ import annotations

from typing import Any

from rfprint.model import Model
from rfprint.model.storage import edition
from rfprint.support.files import PathLike


class ModelFile:
    def __init__(self, path: PathLike, method: Any = None) -> None:
        self.blank: Model | None = None  # what stands for no file, where there need be none
        self.path, self._method = path, method
        self._edition = edition(path)

    def load(self) -> Model:
        self._edition = edition(self.path)
        if self.blank and self._edition is None:
            return self.blank
        return Model.load(self.path, method=self._method)

    @property
    def changed(self) -> bool:
        return edition(self.path) != self._edition
