"""LoRa: chirps whose preamble is found below the noise. The payload is not decoded."""

from functools import lru_cache
from typing import ClassVar

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import normalize_energy
from rfprint.signals.framed.family import FramedFamily
from rfprint.signals.framed.format import FrameFormat, Frames
from rfprint.signals.lora import acquisition, chirps, estimator
from rfprint.signals.lora.modulator import Packet
from rfprint.signals.lora.search import ChirpSearch
from rfprint.signals.lora.spectrogram import channel_independent_spectrogram
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

_chirp_search = lru_cache(maxsize=4)(ChirpSearch)


class Chirps(FrameFormat[Frames]):
    """One spreading factor at one bandwidth."""

    lock = acquisition.lock
    demodulate = acquisition.demodulate
    measure = estimator.measure

    def __init__(self, spreading_factor: int, bandwidth_hz: float) -> None:
        self.name = f"LoRa SF{spreading_factor} {bandwidth_hz / 1e3:g} kHz"
        self.size = size = 1 << spreading_factor
        self.symbol_rate = self.bandwidth_hz = bandwidth_hz
        self.working_rate = 2 * bandwidth_hz
        self.sync_word = self.example = np.ones(chirps.USUAL_UP * size, np.int8)
        self.longest = round((chirps.MOST_UP + chirps.NETWORK + chirps.DOWN) * size)
        self.before, self.idle, self.after = size // 2, size // 2 - 8, size // 8
        self.slack = acquisition.LOOK_BACK * size

    def modulate(self, symbols: Array, *, first: float, step: float, count: int) -> Array:
        times = first + step * np.arange(count)
        return np.asarray(chirps.chirp(times, self.size) * ((times >= 0) & (times < len(symbols))))


class Lora(FramedFamily):
    title = "LoRa"
    formats = tuple(
        Chirps(sf, hz) for hz in chirps.BANDWIDTHS_HZ for sf in chirps.SPREADING_FACTORS
    )
    features = estimator.FEATURES
    band_hz = 137e6, 1020e6  # what its chips can tune to
    highest_rate = 32e6  # at which the search's windows still fit in a small board's memory
    searched_s, searched_samples = 20.0, 2**22
    waveforms: ClassVar = {"lora": Packet}
    raster_hz = 100e3
    equalizes = True

    def search(self, sample_rate: float, longest: float = np.inf) -> ChirpSearch:
        return _chirp_search(self.formats, sample_rate, longest)

    def equalized(self, bursts: Bursts, *, window: Window) -> Array:
        """The channel-independent spectrogram of the signal's band, one frame after another.

        Frames are a quarter of a chirp, so each gives as many values as it moves on by samples.
        """
        form = self._usual_format(bursts)
        size = len(form.sync_word) // chirps.USUAL_UP // 2
        if window.length < 2 * size:
            raise RfprintError(f"the spectrogram needs {2 * size} samples; widen --window")
        waveforms = self.condition(bursts, rate=form.working_rate, window=window)
        image = channel_independent_spectrogram(waveforms, size=size, kept=0.5)
        flat = np.zeros_like(waveforms)
        flat[:, : image[0].size] = image.swapaxes(1, 2).reshape(len(image), -1)
        return np.asarray(normalize_energy(flat))
