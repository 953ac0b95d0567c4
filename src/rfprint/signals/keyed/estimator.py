"""Learning a signal's nominal form once, then measuring every burst against it."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from typing import Any, Self

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp.spectra import power_of
from rfprint.hardware.estimates import Estimates, Estimator, Feature
from rfprint.signals import family
from rfprint.signals.keyed.priors import Scales, assumed_features, scaled_to
from rfprint.signals.keyed.pulses import learn_lengths, read_pulses
from rfprint.signals.keyed.ramps import read_ramps
from rfprint.signals.keyed.shape import Shape
from rfprint.signals.keyed.symbols import learn_period, read_image, read_symbols
from rfprint.signals.keyed.views import MOST_CLIPPED, Readings, View
from rfprint.signals.keyed.waveforms import checked_window
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

_LEARNED_BURSTS = 128
_LEARNED_SAMPLES = 4_000_000
_PULSE_WIDENING = 4
_SHAPE_BATCH = 256
_KEYING_NAMES = {
    "ook": "on-off",
    "fsk": "two frequencies",
    "bpsk": "two phases",
    "other": "unknown",
}


class KeyingEstimator(Estimator):
    """Estimates of the hardware behind bursts of any signal, for scoring.

    ``window`` is a (start, length) in samples whose content is stated to be fixed, so that its
    shape is compared too. A table's rows are such a window by default.
    """

    features: tuple[Feature, ...]

    def __init__(self, window: tuple[int, int] | None = None) -> None:
        self.window = window

    def fit(self, bursts: Bursts) -> Self:
        """Learn the keying, its nominal timing, and which features apply. One device is enough."""
        bursts = _synchronized(bursts)
        if not np.isfinite(bursts.carrier_hz).any():
            raise RfprintError("no training burst holds a signal; check the captures with inspect")
        bursts = bursts[np.isfinite(bursts.carrier_hz)]
        some = _spread_over_devices(bursts)
        self._learn_keying(some)
        self._shape: Shape | None = None
        if self.window is not None or bursts.tabular.all():
            rate = family(bursts.signal).working_rate(bursts)
            window = self._fixed_window(bursts, rate)
            self._shape = Shape.fit(bursts, window, rate=rate, band_hz=self._band_hz)
            if self._shape is None:
                log.warning("The bursts share no waveform in the window, so its shape is not used.")

        known_hz = bursts.center_frequency[bursts.center_frequency > 0]
        # Without a stated centre, wide signals are taken to be at 2.4 GHz and others at 434 MHz.
        guessed_hz = 2.44e9 if self._band_hz > 400e3 else 433.92e6
        carrier_hz = float(np.median(known_hz)) if len(known_hz) else guessed_hz
        clipped = bool(np.mean(bursts.clipped > MOST_CLIPPED) > 0.5)
        scales = Scales(carrier_hz, self._symbol_s, self._band_hz, self.keying, clipped)
        self.features = assumed_features(scales)
        values = self._measure(some)[:, :, 0]
        always = ("carrier_hz", *self._if_unclipped())
        self.features = tuple(
            _scaled(feature, column, some.device)
            for feature, column in zip(self.features, values.T, strict=True)
            if feature.name in always or np.isfinite(column).any()
        )
        return self

    def _fixed_window(self, bursts: Bursts, rate: float) -> Window:
        if self.window is None:
            return family(bursts.signal).default_window(bursts, rate=rate)[0]
        return checked_window(bursts, self.window, rate=rate)

    def _if_unclipped(self) -> tuple[str, ...]:
        """Features that clipping hid in training may show in devices enrolled later."""
        return {
            "ook": ("rise_us", "fall_us", "droop_db"),
            "fsk": ("rise_us", "fall_us", "iq_image_pct"),
            "bpsk": ("compression_pct", "am_pm_deg"),
        }.get(self.keying, ())

    def _learn_keying(self, bursts: Bursts) -> None:
        self._band_hz = float(np.nanmedian(bursts.bandwidth_hz))
        views = [View.of(bursts, index, band_hz=self._band_hz) for index in range(len(bursts))]
        votes = Counter(view.keying for view in views if view)
        # Noise hides a keying far more often than it feigns one.
        votes["other"] //= 3
        self.keying = votes.most_common(1)[0][0]
        chosen = [index for index, view in enumerate(views) if view and view.keying == self.keying]
        alike = [view for index in chosen if (view := self._view(bursts, index))]
        self._pulses_s = self._gaps_s = np.empty(0)
        self._symbol_s = math.nan
        if self.keying == "ook":
            if keyed := [view for view in alike if len(view.pulses[0]) >= 4]:
                self._pulses_s, self._gaps_s = learn_lengths(keyed)
                self._symbol_s = float(self._pulses_s[0])
        elif self.keying != "other":
            self._symbol_s = learn_period(alike[:: 1 + len(alike) // 32], self.keying)
        if math.isnan(self._symbol_s):
            self.keying, self._symbol_s = "other", 1 / self._band_hz
        log.info("Keying: %s", _KEYING_NAMES[self.keying])
        if self.keying != "other":
            self._warn_of_other_keyings(bursts.device, views)

    def _warn_of_other_keyings(self, devices: Array, views: list[View | None]) -> None:
        shown = np.array([view.keying if view else "other" for view in views])
        odd = set(devices[shown != "other"].tolist()) - set(devices[shown == self.keying].tolist())
        if odd:
            log.warning(
                "A model reads one kind of keying, and these devices use another: %s. "
                "Their bursts will be judged poor; train a model for each kind.",
                ", ".join(sorted(odd)),
            )

    def measure(self, bursts: Bursts) -> Estimates:
        """Each burst's value of each of ``features``; the carrier is from the capture's centre."""
        readings = self._measure(_synchronized(bursts))
        return Estimates(readings[:, :, 0].copy(), readings[:, :, 1].copy())

    def _measure(self, bursts: Bursts) -> Array:
        """Values and variances: (bursts, features, 2)."""
        columns = {feature.name: column for column, feature in enumerate(self.features)}
        table = np.full((len(bursts), len(columns), 2), np.nan)
        # Fixed content shows the carrier better than statistics can, but no better than a keying.
        by_shape = bool(self._shape) and self.keying == "other"
        if not by_shape:
            for index, row in enumerate(table):
                for name, reading in self._read(bursts, index).items():
                    if name in columns and math.isfinite(reading[0] + reading[1]):
                        row[columns[name]] = reading
        if self._shape is None:
            return table
        for first in range(0, len(bursts), _SHAPE_BATCH):
            part = slice(first, first + _SHAPE_BATCH)
            for name, pair in self._shape.read(bursts[part]).items():
                if name in columns and (name != "carrier_hz" or by_shape):
                    table[part, columns[name]] = np.stack(pair, axis=1)
        return table

    def _view(self, bursts: Bursts, index: int) -> View | None:
        widening = _PULSE_WIDENING if self.keying == "ook" else 1
        return View.of(bursts, index, band_hz=self._band_hz, widening=widening)

    def _read(self, bursts: Bursts, index: int) -> Readings:
        view = self._view(bursts, index)
        if view is None:
            return {}
        # A rough carrier errs as a mean of random symbols does; a keying's own reading is finer.
        symbols = (view.end - view.start) * view.band
        rough = (0.1 * self._band_hz) ** 2 * (1 + 4 * view.noise) / symbols
        if self.keying == "bpsk":
            rough /= symbols
        readings = {"carrier_hz": (view.carrier_hz, rough)}
        if self.keying == "ook":
            fine = read_pulses(view, self._pulses_s, self._gaps_s)
        elif self.keying == "other":
            fine = _read_statistics(view)
        else:
            fine = read_symbols(view, self.keying, self._symbol_s)
        readings |= {name: pair for name, pair in fine.items() if math.isfinite(pair[0])}
        understood = bool(fine) or self.keying == "other"
        if not understood or view.clipped or self.keying == "bpsk" or bursts.front_end.segment_s:
            return readings
        return readings | self._read_ramps(view)

    def _read_ramps(self, view: View) -> Readings:
        if self.keying == "ook":
            reach_s = 0.6 * min(self._pulses_s[0], self._gaps_s[0])
            return read_ramps(view, *view.pulses, reach=reach_s * view.rate)
        # Where the envelope carries the data, the first symbols would pass for the ramp.
        if np.std(power_of(view.body)) > 0.3 + 2 * view.noise**0.5:
            return {}
        reach = min(max(view.start, 4), (view.end - view.start) / 4, 4 * self._symbol_s * view.rate)
        return read_ramps(view, np.array([view.start]), np.array([view.end]), reach=reach)

    def state(self) -> dict[str, Any]:
        """All that was learned, as arrays and JSON values."""
        return {
            "keying": self.keying,
            "band_hz": self._band_hz,
            "symbol_s": self._symbol_s,
            "pulses_s": self._pulses_s,
            "gaps_s": self._gaps_s,
            "shape": self._shape and vars(self._shape),
            "features": [dataclasses.asdict(feature) for feature in self.features],
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take up a saved :meth:`state`."""
        self.keying = state["keying"]
        self._band_hz, self._symbol_s = state["band_hz"], state["symbol_s"]
        self._pulses_s, self._gaps_s = state["pulses_s"], state["gaps_s"]
        self._shape = state["shape"] and Shape(**state["shape"])
        self.features = tuple(Feature(**fields) for fields in state["features"])


def _read_statistics(view: View) -> Readings:
    """What can be said of a modulation that is not understood, if its symbols are random."""
    power = power_of(view.body)
    if view.clipped or len(power) < 256:
        return {}
    parts = power[: len(power) // 8 * 8].reshape(8, -1)
    mean = parts.mean(1)
    noise = mean * view.noise / (1 + view.noise)
    excess = ((parts**2).mean(1) - 2 * mean**2) / ((mean - noise) ** 2 + 1e-30)
    spread = 100 * (1 + excess)
    variance = float(spread.var()) / 7 + (200 * view.noise) ** 2
    readings = {"envelope_spread_pct": (float(spread.mean()), variance)}
    return readings | read_image(view.body**2 / (2 * power.mean() + 1e-30))


def _synchronized(bursts: Bursts) -> Bursts:
    return family(bursts.signal).synchronize(bursts) if np.isnan(bursts.snr_db).all() else bursts


def _spread_over_devices(bursts: Bursts) -> Bursts:
    """A bounded sample of the bursts, with at least two of each device that has them."""
    names, owners = np.unique(bursts.device, return_inverse=True)
    budget = min(_LEARNED_BURSTS, _LEARNED_SAMPLES / float(bursts.size.mean()))
    each = max(2, int(budget / len(names)))
    groups = [np.flatnonzero(owners == owner) for owner in range(min(len(names), _LEARNED_BURSTS))]
    return bursts[np.concatenate([group[:: -(-len(group) // each)] for group in groups])]


def _scaled(feature: Feature, values: Array, devices: Array) -> Feature:
    known = np.isfinite(values)
    usual = np.array([np.median(values[known & (devices == name)]) for name in set(devices[known])])
    return scaled_to(feature, usual)
