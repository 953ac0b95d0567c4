"""An ensemble of large-filter networks over the tiles of Gabor images that have most entropy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import nn

from rfprint.features.entropy import require_fit
from rfprint.features.gabor import gabor_image, image_shape
from rfprint.features.narrowing import image_layout, skirt_gain
from rfprint.features.tiles import RULES, Tiles, cut_tiles, default_tile_size, select_tiles
from rfprint.methods.networks.architectures import tile_network
from rfprint.methods.networks.base import MAX_SAMPLES, Limits, NetworkMethod
from rfprint.methods.networks.inference import Inputs, sharing_cores
from rfprint.methods.networks.training import ROUND_BURSTS
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between, whole_number
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.progress import log, track
from rfprint.support.threads import map_batches

_NARROW = 0.125  # of the sample rate; a wider signal and its skirts fill much of the image


@dataclass(eq=False, kw_only=True)
class Gabor(NetworkMethod):
    """Gabor images, tiles chosen by ``rule``, and the majority vote of ``ensemble`` networks.

    ``tile_size`` defaults to 140 pixels, or that share of an image smaller than 320. ``hop`` and
    ``window_width`` default to 1 and 0.03 up to 320 samples, and beyond to what keeps the image
    that small. Without ``fallback``, a burst in which no tile passes gets scores of NaN.
    With ``disjoint``, each network learns from its own share of the bursts alone. With
    ``match_band``, the image of a narrow signal shows only its band, through a window as short as
    the signal's own changes.
    """

    name: ClassVar[str] = "gabor"
    tiled: ClassVar[bool] = True
    limits: ClassVar[Limits] = NetworkMethod.limits | {
        "tile_size": (whole_number, 2, MAX_SAMPLES),
        "filter_size": (whole_number, 1, 161),
        "ensemble": (whole_number, 1, 32),
        "hop": (whole_number, 1, MAX_SAMPLES),
        "window_width": (require_between, 1e-6, 100),
    }
    paper: ClassVar[dict[str, Any]] = NetworkMethod.paper | {
        "image": "magnitude",
        "filter_size": 35,
        "disjoint": True,
        "fallback": False,
        "match_band": False,
    }

    epochs: int = 10
    patience: int = 4
    batch_size: int = 16
    image: str | None = None
    rule: str = "highest-neighbor"
    tile_size: int | None = None
    filter_size: int | None = None
    ensemble: int = 4
    disjoint: bool | None = None
    fallback: bool | None = None
    match_band: bool | None = None
    hop: int | None = None
    window_width: float | None = None

    @property
    def members(self) -> int:
        return self.ensemble

    @property
    def splits_bursts(self) -> bool:
        return bool(self.setting("disjoint"))

    def _choices(self) -> dict[str, Sequence[Any]]:
        # Power in 8 bits leaves most pixels at zero, and large filters learn the channel.
        usual: dict[str, Sequence[Any]] = {
            "filter_size": [5],
            "disjoint": [False],
            "fallback": [True],
        }
        usual["match_band"] = [self.band_ < _NARROW]
        return super()._choices() | {"image": ["magnitude", "power", "db"], **usual}

    def planes(self, waveforms: Any, xp: Any = np) -> Any:
        layout = image_layout(self.length_, hop=self.hop, width=self.window_width)
        if self.setting("match_band"):
            # Further out lie the receiver's DC and clipping harmonics, which follow the carrier.
            gain = xp.asarray(skirt_gain(self.length_, band=self.band_), device=waveforms.device)
            waveforms = xp.fft.ifft(xp.fft.fft(waveforms) * gain)
            # A window is length * sqrt(width) samples long, and an edge takes 1 / band.
            quickest = min(layout.width, (self.band_ * self.length_) ** -2)
            layout = layout._replace(width=self.window_width or quickest)
        return gabor_image(waveforms, **layout._asdict(), image=self.setting("image"), xp=xp)

    def tiles(self, waveforms: Any, xp: Any = np) -> tuple[Any, Tiles]:
        """The images of (bursts, samples) waveforms, and the tiles that the rule keeps."""
        images = self.planes(waveforms, xp)
        size = min(self._input_shape()[1:])
        return images, select_tiles(
            images, rule=self.rule, size=size, fallback=self.setting("fallback"), xp=xp
        )

    def prepare(self, waveforms: Any, xp: Any = np) -> Inputs:
        images, tiles = self.tiles(waveforms, xp)
        pixels = xp.asarray(cut_tiles(images, tiles, xp=xp), dtype=xp.float32)
        if not self.setting("center"):
            return Inputs(pixels / 255, tiles.corners[:, 0])
        mean = xp.asarray(self.mean_.round().astype(np.uint8), device=images.device)
        in_first_image = tiles.corners * xp.asarray([0, 1, 1], device=images.device)
        pixels -= cut_tiles(mean, tiles._replace(corners=in_first_image), xp=xp)
        return Inputs(pixels / self.scale_, tiles.corners[:, 0])

    def input_steps(self) -> list[str]:
        return [
            "Keep only the signal's band and its skirts." * self.setting("match_band"),
            f"Make their 8-bit Gabor image of {self.setting('image')}, and cut its tiles by the "
            f"{self.rule} rule, as rfprint.features.gabor_image and select_tiles do.",
            "Subtract the same tiles of the rounded mean, and divide by scale."
            if self.setting("center")
            else "Divide by 255.",
        ]

    def build(self) -> nn.Sequential:
        return tile_network(
            self._input_shape(), len(self.classes_), filter_size=self.setting("filter_size")
        )

    def summary(self) -> dict[str, Any]:
        return super().summary() | self.tile_facts_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_choice("tile rule", self.rule, RULES)

    def _image_shape(self) -> tuple[int, int]:
        layout = image_layout(self.length_, hop=self.hop)
        return image_shape(self.length_, hop=layout.hop, bin_step=layout.bin_step)

    def _input_shape(self) -> tuple[int, int, int]:
        image = self._image_shape()
        if self.rule == "full":
            return 1, *image
        size = self.tile_size or max(2, default_tile_size(image))
        require_fit(size, image)
        return 3 if self.rule == "rgb" else 1, size, size

    def _survey(self, waveforms: Array) -> None:
        """Count what the rule keeps of the training bursts as captured, at a byte a pixel."""
        shape, image = self._input_shape(), self._image_shape()

        def count(part: slice) -> tuple[int, int]:
            tiles = self.tiles(waveforms[part])[1]
            advance(len(tiles.passed))
            return int(tiles.passed.sum()), len(tiles.corners)

        with sharing_cores(1), track("Choosing tiles", len(waveforms)) as advance:
            counts = map_batches(count, len(waveforms), batch=ROUND_BURSTS)
        passed, kept = np.sum(counts, axis=0).tolist()
        if not kept:
            raise RfprintError(f"no tile passes the {self.rule} rule; set fallback=true")
        tile_bytes = kept * int(np.prod(shape))
        image_bytes = len(waveforms) * shape[0] * image[0] * image[1]
        self.tile_facts_ = {
            "image_shape": list(image),
            "tile_shape": list(shape[1:]),
            "passed_share": passed / len(waveforms),
            "tiles_kept": kept,
            "tiles_per_burst": kept / len(waveforms),
            "bytes_saved": image_bytes - tile_bytes,
            "bytes_saved_share": 1 - tile_bytes / image_bytes,
        }
        log.info(
            "%.1f%% of bursts passed the %s rule; %d tiles kept, %.1f%% of the full images' bytes",
            *(100 * passed / len(waveforms), self.rule, kept, 100 * tile_bytes / image_bytes),
        )
