"""A Wi-Fi transmitter's flaws: from each preamble, and more finely from each frame that decoded.

A radio may send each format from another chain, and backs its amplifier off for the denser
constellations. So each such state has columns of its own, and like is compared with like.
"""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import GAIN_DB, SKEW_DEG, Estimates, Estimator, Feature, measurement
from rfprint.signals.wifi import dsss, ofdm
from rfprint.signals.wifi.channels import at_full_clock, channel_offsets, widths
from rfprint.signals.wifi.headers import MODE_NAMES
from rfprint.signals.wifi.preamble import LENGTH, RATE
from rfprint.signals.wifi.preamble_flaws import (
    CLIPPED_HIDES_ALL,
    FLAWS,
    measure_preambles,
)
from rfprint.support.arrays import Array, commonest

_ASSUMED_HZ = 5.18e9  # where a capture does not say: the band in which a ppm is the most hertz
_CRYSTAL_PPM = {"spread": 6.0, "drift": 1.0, "tolerance": 1.2}

_CONSTELLATIONS = {1: "psk", 2: "psk", 4: "qam16", 6: "qam64"}
_STATES = {
    name: f"{'ht' if mode.ht else 'legacy'}_{_CONSTELLATIONS[mode.bits_per_subcarrier]}"
    for name, mode in zip(MODE_NAMES, ofdm.MODES, strict=False)
}
_DSSS = "dsss"
_LABELS = {
    "legacy": "802.11a/g",
    "ht": "802.11n",
    "psk": "PSK",
    "qam16": "16-QAM",
    "qam64": "64-QAM",
}


class _Column(NamedTuple):
    feature: Feature
    measurement: str
    scale: float
    states: tuple[str, ...]  # the beginnings of the names of those in which it is measured


def _finer(name: str, state: str, fitted: str, scale: float, tolerance: float) -> _Column:
    """A preamble's flaw as one state's frames show it. ``tolerance`` is a share of the signal."""
    rough = next(flaw for flaw in FLAWS if flaw.name == name)
    feature = replace(
        rough,
        name=f"{state}_{name}",
        label=f"{rough.label} ({' '.join(_LABELS[word] for word in state.split('_'))})",
        tolerance=tolerance * abs(scale),
        replaces=(name,),
    )
    return _Column(feature, fitted, scale, (state,))


@cache
def _frame_columns() -> list[_Column]:
    """The tolerances cover how far a real access point moved between a cable and its antenna."""
    columns = []
    for state in "legacy", "ht":
        columns += [
            _finer("iq_gain_db", state, "image_i", GAIN_DB, 0.003),
            _finer("iq_skew_deg", state, "image_q", SKEW_DEG, 0.003),
            _finer("leakage_i_percent", state, "leakage_i", 100, 0.003),
            _finer("leakage_q_percent", state, "leakage_q", 100, 0.003),
        ]
    for state in dict.fromkeys(_STATES.values()):
        columns += [
            _finer("compression_percent", state, "cubic_i", -100, 0.003),
            _finer("am_to_pm_percent", state, "cubic_q", 100, 0.006),
        ]
    jitter = Feature("phase_noise_db", "phase noise", "dB", spread=1.5, drift=0.3, tolerance=0.7)
    pull = Feature(
        "pull_hz",
        "oscillator pull",
        "Hz",
        spread=500,
        drift=200,
        tolerance=400,
        replaces=("settling_percent",),
    )
    leakage = Feature(
        "leakage_percent", "carrier leakage", "%", spread=0.8, drift=0.08, lasts=False
    )
    return [
        *columns,
        _Column(jitter, "phase_noise_db", 1, ("legacy", "ht")),
        _Column(pull, "shift_hz", -1, ("legacy", "ht")),
        # BPSK does not say which of its two phases is which, so only the leakage's size is known.
        _Column(_of_dsss(leakage), "leakage", 100, (_DSSS,)),
        _Column(_of_dsss(jitter), "phase_noise_db", 1, (_DSSS,)),
        _Column(_of_dsss(pull), "shift_hz", -1, (_DSSS,)),
    ]


def _of_dsss(feature: Feature) -> Feature:
    return replace(
        feature,
        name=f"{_DSSS}_{feature.name}",
        label=f"{feature.label} ({dsss.FORMAT})",
        replaces=(),
    )


class WifiEstimator(Estimator):
    """The standard fixes the waveform, so only the band is learned."""

    def fit(self, bursts: Bursts) -> Self:
        self.restore({"frequency_hz": commonest(bursts.center_frequency)})
        return self

    def measure(self, bursts: Bursts) -> Estimates:
        return measure_wifi(bursts)

    def state(self) -> dict[str, Any]:
        return {"frequency_hz": self._frequency_hz}

    def restore(self, state: dict[str, Any]) -> None:
        self._frequency_hz = state["frequency_hz"]
        self.features = wifi_features(self._frequency_hz or _ASSUMED_HZ)


def wifi_features(frequency_hz: float) -> tuple[Feature, ...]:
    """The columns of :func:`measure_wifi`, for radios near this frequency."""
    hz_per_ppm = frequency_hz / 1e6
    in_hz: dict[str, Any] = {name: ppm * hz_per_ppm for name, ppm in _CRYSTAL_PPM.items()}
    in_ppm: dict[str, Any] = _CRYSTAL_PPM
    return (
        *FLAWS,
        Feature("carrier_hz", "carrier", "Hz", imitable=True, per_receiver_ppm=hz_per_ppm, **in_hz),
        Feature("clock_ppm", "sample clock", "ppm", imitable=True, per_receiver_ppm=1, **in_ppm),
        # One crystal drives both, so this is near zero unless the carrier alone was retuned.
        Feature(
            "clock_less_carrier_ppm", "sample clock against the carrier", "ppm",
            spread=1.0, drift=0.3, tolerance=0.6, imitable=True, replaces=("clock_ppm",),
        ),
        *(column.feature for column in _frame_columns()),
    )  # fmt: skip


def measure_wifi(bursts: Bursts) -> Estimates:
    """Each synchronised burst's flaws; NaN in the columns of every state but its own."""
    modes, which = np.unique(bursts.mode.astype(str), return_inverse=True)
    states = [_DSSS if mode.startswith(dsss.FORMAT) else _STATES.get(mode, "") for mode in modes]
    clipped = bursts.clipped > CLIPPED_HIDES_ALL
    slowed = widths(bursts) / RATE
    values, variances = measure_preambles(at_full_clock(bursts))
    values[:, -1], variances[:, -1] = values[:, -1] * slowed, variances[:, -1] * slowed**2
    spread = dsss.is_dsss(bursts)
    values[spread, -1] = bursts.carrier_hz[spread]
    variances[spread, -1] = (_carrier_variance(bursts) * slowed**2)[spread]
    # Where the tuning is known, the family refers the carrier to its channel.
    values[:, -1] -= np.isnan(bursts.center_frequency) * channel_offsets(bursts.carrier_hz)

    pairs = [*zip(values.T, variances.T, strict=True), *_clocks(bursts)]
    for _, name, scale, wanted in _frame_columns():
        shown = np.array([state.startswith(wanted) for state in states], bool)[which] & ~clipped
        value, variance = _measurement(bursts, name, slowed)
        pairs.append((np.where(shown, value * scale, np.nan), variance * scale**2))
    values, variances = (np.stack(each, axis=1) for each in zip(*pairs, strict=True))
    return Estimates(values, variances, causes=np.where(clipped, "clipped", "").astype(object))


def _measurement(bursts: Bursts, name: str, slowed: Array) -> tuple[Array, Array]:
    if name == "leakage":
        (real, variance), (imag, _) = (measurement(bursts, f"leakage_{part}") for part in "iq")
        return np.sqrt(np.maximum(real**2 + imag**2 - variance, 0)), variance
    value, variance = measurement(bursts, name)
    if name == "shift_hz":  # it is taken against the preamble's carrier
        return value * slowed, (variance + (variance > 0) * _carrier_variance(bursts)) * slowed**2
    return value, variance


def _carrier_variance(bursts: Bursts) -> Array:
    """The Cramér-Rao bound for a preamble, in square hertz."""
    return np.asarray(6 * (RATE / (2 * np.pi)) ** 2 / (LENGTH**3 * 10 ** (bursts.snr_db / 10)))


def _clocks(bursts: Bursts) -> list[tuple[Array, Array]]:
    """The sample clock in ppm, alone and less the carrier. The second needs the frequency."""
    share, variance = measurement(bursts, "clock")
    ppm, variance = 1e6 * share, 1e12 * variance
    true_mhz = (bursts.center_frequency + bursts.carrier_hz) / 1e6
    with np.errstate(divide="ignore", invalid="ignore"):
        carrier_ppm = 1e6 * (true_mhz / np.round(true_mhz) - 1)
    return [(ppm, variance), (ppm - carrier_ppm, variance)]
