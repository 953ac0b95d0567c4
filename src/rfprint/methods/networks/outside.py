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
from rfprint.methods.networks.embedding import NearestMean
from rfprint.methods.networks.examples import Examples
from rfprint.methods.networks.rivals import IqCnn
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError


@dataclass(eq=False, kw_only=True)
class ModuleMethod(IqCnn):
    """Trains ``network``, which maps float32 (batch, 2, samples) to a logit for each device.

    With ``embedding``, it maps them to vectors of any width instead. A module is copied with its
    weights. A function or class is called for each training, with the keywords ``classes`` and
    ``length`` if it takes them.
    """

    network: Any
    embedding: bool = False
    learning_rate: float = 1e-3

    @property
    def embeds(self) -> bool:
        return self.embedding

    def build(self) -> nn.Sequential:
        classes, module = len(self.classes_), self._module()
        width = self._output(module).shape[1]
        if self.embedding:
            return nn.Sequential(nn.Flatten(1, 2), module, _Real(), NearestMean(width, classes))
        last: nn.Module = nn.Identity()
        if self.last_layer_:  # it is moved into the head, so that what enters it is the features
            last = module.get_submodule(self.last_layer_)
            module.set_submodule(self.last_layer_, nn.Identity())
        return nn.Sequential(nn.Flatten(1, 2), module, _FirstLogits(last, classes))

    def restore(self, state: dict[str, Any]) -> None:
        super().restore({"last_layer_": ""} | state)

    def _survey(self, waveforms: Array) -> None:
        """Find the dense layer whose output, and nothing after it, is the module's."""
        with torch.random.fork_rng([]):
            module = self._module()
        names = {layer: name for name, layer in module.named_modules()}
        calls: list[tuple[nn.Module, Tensor]] = []
        for layer in names:
            if isinstance(layer, nn.Linear):
                layer.register_forward_hook(lambda layer, _, given: calls.append((layer, given)))
        output = self._output(module)
        called = [layer for layer, _ in calls]
        last = [layer for layer, given in calls if given is output and called.count(layer) == 1]
        changed_in_place = output._version > 0
        self.last_layer_ = names[last[0]] if last and not changed_in_place else ""

    def _module(self) -> nn.Module:
        if isinstance(self.network, nn.Module):
            return copy.deepcopy(self.network)
        sizes = {"classes": len(self.classes_), "length": self.length_}
        taken = inspect.signature(self.network).parameters
        module: nn.Module = self.network(**{name: sizes[name] for name in sizes if name in taken})
        return module

    def _output(self, module: nn.Module) -> Tensor:
        """What one blank burst gives. This also gives lazy layers their sizes."""
        width = "any width" if self.embedding else len(self.classes_)
        wanted = f"{self.name} must map (batch, 2, {self.length_}) to (batch, {width})"
        try:
            output: Tensor = module.cpu().eval()(torch.zeros(1, 2, self.length_))
            shape = tuple(output.shape)
        except (RuntimeError, AttributeError) as error:
            raise RfprintError(f"{wanted}: {str(error).splitlines()[0]}") from error
        if len(shape) != 2:
            raise RfprintError(f"{wanted}, but one burst gives {shape}")
        if not self.embedding and (output.is_complex() or shape[1] < len(self.classes_)):
            raise RfprintError(
                f"{wanted} real logits, but one burst gives {shape} of {output.dtype}; "
                "if those are features, set embedding=true"
            )
        return _Real().forward(output)


class _Real(nn.Module):
    """A complex embedding as its real parts, then its imaginary ones."""

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([values.real, values.imag], 1) if values.is_complex() else values


class _FirstLogits(nn.Module):
    """A training that holds a device out as a stranger leaves the last logit unused."""

    def __init__(self, last: nn.Module, classes: int) -> None:
        super().__init__()
        self.last, self.out_features = last, classes

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.last(features)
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
