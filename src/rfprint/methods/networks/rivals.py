"""The networks that the Gabor method is measured against."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from torch import nn

from rfprint.dsp.levels import normalize_energy
from rfprint.features.tiles import IMAGE_SIZE
from rfprint.features.wavelets import cwt, morse_bank
from rfprint.methods.networks.architectures import (
    oracle_network,
    residual_network,
    scalogram_network,
    wisig_network,
)
from rfprint.methods.networks.base import NetworkMethod

_bank = lru_cache(maxsize=2)(morse_bank)


@dataclass(eq=False, kw_only=True)
class IqCnn(NetworkMethod):
    """The ORACLE network on 2 x N samples at unit power."""

    name: ClassVar[str] = "iq-cnn"

    learning_rate: float = 3e-4

    def planes(self, waveforms: Any, xp: Any = np) -> Any:
        return _unit_power_pairs(waveforms, xp, axis=1)

    def input_steps(self) -> list[str]:
        return [
            "Scale them to a mean power of 1, as a row of I and one of Q.",
            *super().input_steps(),
        ]

    def build(self) -> nn.Sequential:
        return oracle_network((1, 2, self.length_), len(self.classes_))


@dataclass(eq=False, kw_only=True)
class ResNet(IqCnn):
    """A small 1-D ResNet, trained as an embedding, so that new devices need no retraining."""

    name: ClassVar[str] = "resnet"

    learning_rate: float = 3e-3

    @property
    def embeds(self) -> bool:
        return True

    def build(self) -> nn.Sequential:
        return residual_network(len(self.classes_))


@dataclass(eq=False, kw_only=True)
class WisigCnn(NetworkMethod):
    """The WiSig network on N x 2 samples at unit power."""

    name: ClassVar[str] = "wisig-cnn"

    # At a lower rate it is still learning when a small validation set stalls.
    epochs: int = 60
    patience: int = 30
    learning_rate: float = 2e-3

    def planes(self, waveforms: Any, xp: Any = np) -> Any:
        return _unit_power_pairs(waveforms, xp, axis=2)

    def input_steps(self) -> list[str]:
        return [
            "Scale them to a mean power of 1, as a column of I and one of Q.",
            *super().input_steps(),
        ]

    def build(self) -> nn.Sequential:
        return wisig_network((1, self.length_, 2), len(self.classes_))


@dataclass(eq=False, kw_only=True)
class CwtCnn(NetworkMethod):
    """A small network on the magnitude of a Morse wavelet transform, at most 320 columns wide."""

    name: ClassVar[str] = "cwt-cnn"

    epochs: int = 20
    patience: int = 6

    def planes(self, waveforms: Any, xp: Any = np) -> Any:
        bank, step = _bank(self.length_), self._step
        columns = self.length_ // step
        spectra = None if xp is np else xp.asarray(bank.spectra, device=waveforms.device)
        images = []
        # A long burst's coefficients are large, so they are thinned a few bursts at a time.
        for first in range(0, len(waveforms), 8):
            rows = waveforms[first : first + 8]
            found = (
                cwt(rows, bank) if xp is np else xp.fft.ifft(xp.fft.fft(rows)[:, None] * spectra)
            )
            size = abs(found)
            images.append(sum(size[..., k : columns * step : step] for k in range(step)))
        magnitudes = xp.concatenate(images)
        return magnitudes / (xp.amax(magnitudes, (1, 2))[:, None, None] + 1e-30)

    def input_steps(self) -> list[str]:
        return [
            "Take the magnitude of their transform by rfprint.features.wavelets.morse_bank.",
            f"Sum every {self._step} columns, and scale the image to a peak of 1.",
            *super().input_steps(),
        ]

    def build(self) -> nn.Sequential:
        shape = 1, len(_bank(self.length_).spectra), self.length_ // self._step
        return scalogram_network(shape, len(self.classes_))

    @property
    def _step(self) -> int:
        return -(-self.length_ // IMAGE_SIZE)


def _unit_power_pairs(waveforms: Any, xp: Any, *, axis: int) -> Any:
    scaled = normalize_energy(waveforms) * waveforms.shape[1] ** 0.5
    return xp.stack([scaled.real, scaled.imag], axis)
