"""Taking up a model file that has changed."""

from __future__ import annotations

from typing import Any

from rfprint.model import Model
from rfprint.model.storage import edition
from rfprint.support.files import PathLike


class ModelFile:
    def __init__(self, path: PathLike, method: Any = None) -> None:
        self.blank: Model | None = None  # what stands for no file, where there need be none
        self._removal_expected = False
        self.path, self.method = path, method
        self._edition = edition(path)
        self.has_devices = False  # in the model that was last loaded

    def load(self) -> Model:
        self._edition = edition(self.path)
        expected, self._removal_expected = self._removal_expected, False
        if self.blank and self._edition is None and expected:
            model = self.blank
        else:
            model = Model.load(self.path, method=self.method)
        self.has_devices = bool(model.devices)
        return model

    def expect_removal(self) -> None:
        """The owner is forgetting the last device. A file that goes in any other way is lost."""
        self._removal_expected = True

    @property
    def changed(self) -> bool:
        return edition(self.path) != self._edition
