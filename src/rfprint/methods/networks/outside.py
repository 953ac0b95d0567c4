"""A researcher's own PyTorch module in our training loop, and our bursts for a loop of theirs."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from rfprint.methods.networks.base import NetworkMethod
from rfprint.methods.networks.examples import Examples
from rfprint.methods.networks.rivals import IqCnn
from rfprint.support.errors import RfprintError


@dataclass(eq=False, kw_only=True)
class ModuleMethod(IqCnn):
    """Trains ``network``, which maps float32 (batch, 2, samples) to a logit for each device.

    A module is copied with its weights. A function or class is called for each training, with the
    keywords ``classes`` and ``length`` if it takes them.
    """

    network: Any
    learning_rate: float = 1e-3

    def build(self) -> nn.Sequential:
        classes = len(self.classes_)
        if isinstance(self.network, nn.Module):
            module = copy.deepcopy(self.network)
        else:
            sizes = {"classes": classes, "length": self.length_}
            taken = inspect.signature(self.network).parameters
            module = self.network(**{name: sizes[name] for name in sizes if name in taken})
        wanted = f"{self.name} must map (batch, 2, {self.length_}) to (batch, {classes})"
        try:
            # This also gives lazy layers their sizes.
            shape = tuple(module.cpu().eval()(torch.zeros(1, 2, self.length_)).shape)
        except (RuntimeError, AttributeError) as error:
            raise RfprintError(f"{wanted}: {str(error).splitlines()[0]}") from error
        if len(shape) != 2 or shape[1] < classes:
            raise RfprintError(f"{wanted}, but one burst gives {shape}")
        return nn.Sequential(nn.Flatten(1, 2), module, _FirstLogits(classes))


class _FirstLogits(nn.Module):
    """A training that holds a device out as a stranger leaves the last logit unused."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.out_features = classes

    def forward(self, logits: Tensor) -> Tensor:
        return logits[:, : self.out_features]


class BurstDataset(Dataset[tuple[Tensor, int]]):
    """Pairs of a float32 (2, samples) burst and its index into ``devices``.

    Any noise is fresh at each reading, and follows PyTorch's seed, also in a loader's workers.
    """

    def __init__(self, method: NetworkMethod, examples: Examples) -> None:
        self.method, self.examples, self.devices = method, examples, method.classes_.tolist()

    def __len__(self) -> int:
        return len(self.examples.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        inputs = self.method.prepare(self.examples.batch(np.array([index]), rng))
        return torch.as_tensor(inputs.values[0, 0]), int(self.examples.labels[index])
