"""A Wi-Fi transmitter's flaws: from each preamble, and more finely from each frame that decoded.

A radio may send each format from other chains, and backs its amplifier off for the denser
constellations. So each such state has columns of its own, and like is compared with like.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import GAIN_DB, SKEW_DEG, Estimates, Estimator, Feature, measurement
from rfprint.signals.wifi import dsss, ofdm
from rfprint.signals.wifi.chains import count_chains
from rfprint.signals.wifi.channels import at_full_clock, channel_offsets, widths
from rfprint.signals.wifi.headers import HE_NAME, MODE_NAMES, VHT_NAME
from rfprint.signals.wifi.preamble import LENGTH, RATE
from rfprint.signals.wifi.preamble_flaws import CLIPPED_HIDES_ALL, FLAWS, measure_preambles
from rfprint.support.arrays import Array, commonest

_ASSUMED_HZ = 5.18e9  # where a capture does not say: the band in which a ppm is the most hertz
_CRYSTAL_PPM = {"spread": 6.0, "drift": 1.0, "tolerance": 1.2}

# A burst has some of these tags, and a column is measured in the bursts that have all of its own.
_LEGACY, _HT, _LATER, _DSSS = "legacy", "ht", "later", "dsss"
_EARLY, _OFDM = "early", "ofdm"  # before 802.11ac; not 802.11b
_ONE, _PARTED, _MIXED = "one", "parted", "mixed"  # chains: two that the fit parted, or any several
_UNPARTED = "unparted"
_CONSTELLATIONS = {1: "psk", 2: "psk", 4: "qam16", 6: "qam64"}
_TAGS_OF_MODES = {
    name: {_OFDM, _EARLY, _HT if mode.ht else _LEGACY, _CONSTELLATIONS[mode.bits_per_subcarrier]}
    for name, mode in zip(MODE_NAMES, ofdm.MODES, strict=False)
}
_TAGS_OF_MODES |= {name: {_OFDM, _LATER} for name in (VHT_NAME, HE_NAME)}
_TAGS_OF_MODES |= {name: {_DSSS} for name in dsss.MODE_NAMES.values()}
# Most models never meet these, and have their columns only once they do.
_RARE = (_LATER, _MIXED, _PARTED)
_LABELS = {
    _LEGACY: "802.11a/g", _HT: "802.11n", _LATER: "802.11ac/ax", _DSSS: "802.11b",
    "psk": "PSK", "qam16": "16-QAM", "qam64": "64-QAM",
    "chain1": "first chain", "chain2": "second chain", _MIXED: "all chains",
}  # fmt: skip

_ROUGH = {flaw.name: flaw for flaw in FLAWS}
# Each flaw's name in the whole-frame fit, and its units for each of those.
_FITTED = {
    "iq_gain_db": ("image_i", GAIN_DB),
    "iq_skew_deg": ("image_q", SKEW_DEG),
    "leakage_i_percent": ("leakage_i", 100),
    "leakage_q_percent": ("leakage_q", 100),
    "compression_percent": ("cubic_i", -100),
    "am_to_pm_percent": ("cubic_q", 100),
}
_TOLERANCE = 0.003  # of the signal: how far a real access point's chain moved between files
_IMAGE, _LEAKAGE, _AMPLIFIER = (tuple(_FITTED)[at : at + 2] for at in (0, 2, 4))
# As shares of the signal, what a new room does to the flaws of one of two chains, whose echoes
# overlap; to a mixture of chains; and to their leakage, which a notch of the channel magnifies.
_PARTED_DRIFT, _MIXED_DRIFT, _MIXED_LEAKAGE_DRIFT = 0.0015, 0.015, 0.1
_PULL = Feature(
    "pull_hz", "oscillator pull", "Hz", 500, 200, tolerance=400, replaces=("settling_percent",)
)
_MIXED_PULL_DRIFT_HZ = 800  # where several chains' fields meet, the preamble's carrier is misread


class _Column(NamedTuple):
    feature: Feature
    sources: tuple[tuple[str, float], ...]  # the first measurement that a burst has, and its scale
    tags: frozenset[str]


def _column(feature: Feature, source: str, scale: float, *tags: str) -> _Column:
    return _Column(feature, ((source, scale),), frozenset(tags))


def _in_state(feature: Feature, *state: str, **priors: Any) -> Feature:
    label = f"{feature.label} ({', '.join(map(_LABELS.__getitem__, state))})"
    return replace(feature, name="_".join([*state, feature.name]), label=label, **priors)


def _by_state(names: Iterable[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each flaw in each state that it may differ in."""
    for form in _LEGACY, _HT:
        yield from ((name, (form,)) for name in names if name not in _AMPLIFIER)
    for form in _LEGACY, _HT:
        for constellation in dict.fromkeys(_CONSTELLATIONS.values()):
            yield from ((name, (form, constellation)) for name in _AMPLIFIER)


def _one_chain_columns() -> Iterator[_Column]:
    for name, state in _by_state(_FITTED):
        source, scale = _FITTED[name]
        priors = {"tolerance": _TOLERANCE * abs(scale), "replaces": (name,)}
        yield _column(_in_state(_ROUGH[name], *state, **priors), source, scale, _ONE, *state)
    jitter = Feature("phase_noise_db", "phase noise", "dB", spread=1.5, drift=0.3, tolerance=0.7)
    yield _column(jitter, "phase_noise_db", 1, _OFDM)
    yield _column(_PULL, "pull_hz", 1, _OFDM, _ONE)
    # BPSK does not say which of its two phases is which, so only the leakage's size is known.
    leakage = Feature("leakage_percent", "carrier leakage", "%", 0.8, 0.08, lasts=False)
    for feature, scale in (leakage, 100), (jitter, 1), (replace(_PULL, replaces=()), 1):
        yield _column(_in_state(feature, _DSSS), feature.name, scale, _DSSS)


def _rare_columns(tag: str) -> Iterator[_Column]:
    if tag == _LATER:
        for name in (*_FITTED, "droop_percent"):
            yield _column(_in_state(_ROUGH[name], _LATER), name, 1, _LATER, _ONE)
    elif tag == _MIXED:
        # They name a radio that has not moved, but are too loose to refuse one.
        for name, (source, scale) in _FITTED.items():
            drift = abs(scale) * (_MIXED_LEAKAGE_DRIFT if name in _LEAKAGE else _MIXED_DRIFT)
            feature = _in_state(_ROUGH[name], _MIXED, drift=drift, proportional_above=np.inf)
            tags = frozenset([_MIXED if name in _LEAKAGE else _UNPARTED])
            yield _Column(feature, ((source, scale), (name, 1)), tags)
        droop = _in_state(_ROUGH["droop_percent"], _MIXED, drift=100 * _MIXED_DRIFT)
        yield _column(droop, "droop_percent", 1, _MIXED)
        yield _column(_in_state(_PULL, _MIXED, drift=_MIXED_PULL_DRIFT_HZ), "pull_hz", 1, _MIXED)
    else:
        for chain, prefix in ("chain1", ""), ("chain2", "second_"):
            for name, state in _by_state(_IMAGE):
                source, scale = _FITTED[name]
                priors = {"drift": _PARTED_DRIFT * abs(scale), "tolerance": _TOLERANCE * abs(scale)}
                feature = _in_state(_ROUGH[name], chain, *state, **priors)
                yield _column(feature, prefix + source, scale, _PARTED, *state)


@cache
def _columns(frequency_hz: float, rare: tuple[str, ...]) -> list[_Column]:
    hz_per_ppm = frequency_hz / 1e6
    in_hz: dict[str, Any] = {name: ppm * hz_per_ppm for name, ppm in _CRYSTAL_PPM.items()}
    in_ppm: dict[str, Any] = _CRYSTAL_PPM
    crystal = (
        Feature("carrier_hz", "carrier", "Hz", imitable=True, per_receiver_ppm=hz_per_ppm, **in_hz),
        Feature("clock_ppm", "sample clock", "ppm", imitable=True, per_receiver_ppm=1, **in_ppm),
        # One crystal drives both, so this is near zero unless the carrier alone was retuned.
        Feature(
            "clock_less_carrier_ppm", "sample clock against the carrier", "ppm",
            spread=1.0, drift=0.3, tolerance=0.6, imitable=True, replaces=("clock_ppm",),
        ),
    )  # fmt: skip
    *of_a_chain, settling = FLAWS
    return [
        *(_column(flaw, flaw.name, 1, _ONE, _EARLY) for flaw in of_a_chain),
        *(_column(feature, feature.name, 1) for feature in (settling, *crystal)),
        *_one_chain_columns(),
        *(column for tag in rare for column in _rare_columns(tag)),
    ]


class WifiEstimator(Estimator):
    """The standard fixes the waveform, so only the band is learned, and which states occur."""

    def fit(self, bursts: Bursts) -> Self:
        self.restore({"frequency_hz": commonest(bursts.center_frequency)})
        self.extend(bursts)
        return self

    def extend(self, bursts: Bursts) -> None:
        tags = _tags(bursts)
        seen = [tag for tag in _RARE if tags[tag].any()]
        self.restore(self.state() | {"states": list(dict.fromkeys([*self._rare, *seen]))})

    def measure(self, bursts: Bursts) -> Estimates:
        return measure_wifi(bursts, self._rare)

    def state(self) -> dict[str, Any]:
        return {"frequency_hz": self._frequency_hz, "states": list(self._rare)}

    def restore(self, state: dict[str, Any]) -> None:
        self._frequency_hz, self._rare = state["frequency_hz"], tuple(state.get("states", ()))
        self.features = wifi_features(self._frequency_hz or _ASSUMED_HZ, self._rare)


def wifi_features(frequency_hz: float, rare: tuple[str, ...] = ()) -> tuple[Feature, ...]:
    """The columns of :func:`measure_wifi`, for radios near this frequency."""
    return tuple(column.feature for column in _columns(frequency_hz, rare))


def measure_wifi(bursts: Bursts, rare: tuple[str, ...] = ()) -> Estimates:
    """Each synchronised burst's flaws; NaN in the columns of every state but its own."""
    columns, tags = _columns(_ASSUMED_HZ, rare), _tags(bursts)
    clipped = bursts.clipped > CLIPPED_HIDES_ALL
    derived = _derived(bursts, tags)
    values = np.full((len(bursts), len(columns)), np.nan)
    variances = np.zeros_like(values)
    having = {wanted: _having(tags, wanted) for wanted in {column.tags for column in columns}}
    for at, (feature, sources, wanted) in enumerate(columns):
        shown = having[wanted] if feature.imitable else having[wanted] & ~clipped
        for source, scale in reversed(sources) if shown.any() else ():
            value, variance = derived.get(source) or measurement(bursts, source)
            known = shown & ~np.isnan(value)
            values[known, at] = value[known] * scale
            variances[known, at] = variance[known] * scale**2
    return Estimates(values, variances, causes=np.where(clipped, "clipped", "").astype(object))


def _having(tags: dict[str, Array], wanted: frozenset[str]) -> Array:
    return np.asarray(np.logical_and.reduce([tags[""], *(tags[tag] for tag in wanted)]))


def _tags(bursts: Bursts) -> dict[str, Array]:
    """Which bursts have each tag. One that states no known mode has a legacy preamble, at least."""
    modes, which = np.unique(bursts.mode.astype(str), return_inverse=True)
    own = [_TAGS_OF_MODES.get(mode, {_OFDM, _EARLY}) for mode in modes]
    tags = {
        tag: np.array([tag in each for each in own], bool)[which]
        for tag in set().union(*_TAGS_OF_MODES.values())
    }
    chains = measurement(bursts, "chains")[0]
    if (uncounted := np.isnan(chains) & tags[_OFDM]).any():
        chains[uncounted] = count_chains(at_full_clock(bursts[uncounted])).number
    several, parted = chains > 1, measurement(bursts, "parted")[0] > 0
    of_chains = {_ONE: ~several, _MIXED: several, _PARTED: parted, _UNPARTED: several & ~parted}
    return tags | of_chains | {"": np.ones(len(bursts), bool)}


def _derived(bursts: Bursts, tags: dict[str, Array]) -> dict[str, tuple[Array, Array]]:
    """The preamble's flaws, and what follows from the whole-frame fit, under features' names."""
    slowed = widths(bursts) / RATE
    values, variances = measure_preambles(at_full_clock(bursts), shifted=tags[_MIXED])
    derived = {name: (values[:, at], variances[:, at]) for at, name in enumerate(_ROUGH)}
    # The Cramér-Rao bound for a preamble's carrier, at the full clock.
    bound = 6 * (RATE / (2 * np.pi)) ** 2 / (LENGTH**3 * 10 ** (bursts.snr_db / 10))
    carrier_hz = np.where(tags[_DSSS], bursts.carrier_hz, values[:, -1] * slowed)
    # Where the tuning is known, the family refers the carrier to its channel.
    carrier_hz -= np.isnan(bursts.center_frequency) * channel_offsets(bursts.carrier_hz)
    derived["carrier_hz"] = carrier_hz, np.where(tags[_DSSS], bound, variances[:, -1]) * slowed**2

    shift_hz, variance = measurement(bursts, "shift_hz")  # from the preamble's carrier
    derived["pull_hz"] = -shift_hz * slowed, (variance + bound) * slowed**2
    (real, variance), (imag, _) = (measurement(bursts, f"leakage_{part}") for part in "iq")
    derived["leakage_percent"] = np.sqrt(np.maximum(real**2 + imag**2 - variance, 0)), variance

    share, variance = measurement(bursts, "clock")
    true_mhz = (bursts.center_frequency + bursts.carrier_hz) / 1e6
    with np.errstate(divide="ignore", invalid="ignore"):
        carrier_ppm = 1e6 * (true_mhz / np.round(true_mhz) - 1)
    derived["clock_ppm"] = 1e6 * share, 1e12 * variance
    derived["clock_less_carrier_ppm"] = 1e6 * share - carrier_ppm, 1e12 * variance
    return derived
