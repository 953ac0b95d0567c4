"""What is assumed of each quantity, before the enrolled devices and sessions move it.

The stranger is a twin: a radio of the same model. Where nothing shows how twins differ, they are
taken to differ little, so that thin evidence proves nothing.
"""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Feature
from rfprint.support.arrays import Array, group_members

if TYPE_CHECKING:
    from rfprint.signals.generic.protocol import Protocol

_OVERDRIVE_US = 3.0  # edges take some microseconds for each 10 dB by which a sender comes nearer

# A spread is a guess over orders of magnitude, so a few devices move it.
# One pair says little, as two radios may be close by chance.
_SPREAD_PRIOR_WEIGHT = 2.0
_DRIFT_SHARE = 0.05
_TOLERANCE_SHARE = 0.06
# Flaws whose zero is a perfect radio, so that they drift in proportion to their size, and differ
# among twins by the tolerance of the parts behind them.
_PARTS_TOLERANCE = 0.25
_DRIFTS_AS_A_WHOLE = frozenset(
    {"rise_us", "fall_us", "pull_hz", "chirp_hz", "droop_db", "iq_image_pct"}
    | {"compression_pct", "am_pm_deg", "phase_noise_deg2"}
)
# Frequencies and phases, whose signs flip where I and Q are exchanged.
_ODD = {"carrier_hz", "pull_hz", "chirp_hz", "am_pm_deg"}


class Oscillators(NamedTuple):
    """In ppm: the spread among twins, the usual drift in a day, and the drift that is allowed."""

    carrier: tuple[float, float, float]
    clock: tuple[float, float, float]
    # If stated, twins differ in these flaws, and in others only where they plainly have them.
    differing: tuple[str, ...] | None = None


INDOOR = Oscillators((12, 1, 1), (50, 3, 3))  # crystals at a steady temperature


@dataclasses.dataclass(frozen=True)
class Sample:
    """A protocol's training bursts, and by feature their values and variances: (bursts, 2)."""

    bursts: Bursts
    read: dict[str, Array]
    frequency_hz: float

    def usual(self, name: str) -> Array:
        """Each device's median."""
        return np.array([np.median(own[:, 0]) for own in self._known(name, self.bursts.device)])

    def wander(self, name: str) -> float:
        """How far a device's values usually move within a session, beyond their noise."""
        device = self.bursts.device
        wander = [
            (np.subtract(*np.quantile(own[:, 0], [0.85, 0.15])) / 2) ** 2 - 4 * np.median(own[:, 1])
            for own in self._known(name, device + "/" + self.bursts.session, device != "")
            if len(own) > 2
        ]
        return math.sqrt(max(float(np.median(wander)), 0)) if wander else 0.0

    def _known(self, name: str, keys: Array, among: Array | bool = True) -> list[Array]:
        pairs = self.read.get(name, np.full((len(keys), 2), np.nan))
        known = np.isfinite(pairs[:, 0]) & among
        groups = group_members(np.unique(keys[known], return_inverse=True)[1])
        return [pairs[known][group] for group in groups if len(group)]


def assumed_features(
    protocol: Protocol, bursts: Bursts, read: dict[str, Array]
) -> tuple[Feature, ...]:
    """The features of one protocol, given its bursts' (value, variance) of each."""
    known_hz = bursts.center_frequency[bursts.center_frequency > 0]
    # Without a stated centre, wide signals are taken to be at 2.4 GHz and others at 434 MHz.
    guessed_hz = 2.44e9 if protocol.band_hz > 400e3 else 433.92e6
    sample = Sample(bursts, read, float(np.median(known_hz)) if len(known_hz) else guessed_hz)
    carrier, clock, differing = protocol.oscillators(sample)
    ppm = sample.frequency_hz / 1e6
    spread, drift, tolerance = (ppm * each for each in carrier)
    features = [
        Feature(
            "carrier_hz", "carrier", "Hz", spread, drift, True, tolerance, per_receiver_ppm=ppm
        ),
        Feature(
            "clock_ppm", "symbol clock", "ppm", *clock[:2], False, clock[2], per_receiver_ppm=1
        ),
    ]
    for name, label, unit, spread, drift in _flaws(protocol):
        if differing is not None and name not in differing:
            spread = min(spread, 2 * drift)
        tolerance = _OVERDRIVE_US * (name == "clipped_width_us")
        features.append(Feature(name, label, unit, spread, drift, tolerance=tolerance))
    return tuple(
        dataclasses.replace(scaled_to(feature, values), odd=feature.name in _ODD)
        for feature in features
        if len(values := sample.usual(feature.name)) or feature.name in protocol.expected
    )


def _flaws(protocol: Protocol) -> list[tuple[str, str, str, float, float]]:
    """Each flaw with its likely spread, and the least drift that it is allowed."""
    symbol_us, baud, band_hz = 1e6 * protocol.symbol_s, 1 / protocol.symbol_s, protocol.band_hz
    pull_hz = baud / getattr(protocol, "pull_share", 1)
    return [
        ("pulse_width_us", "pulse width error", "µs", 0.01 * symbol_us, 0.002 * symbol_us),
        # An overdriven receiver widens pulses, the more so the nearer the sender stands.
        ("clipped_width_us", "clipped pulse width", "µs", 0.01 * symbol_us, 0.004 * symbol_us),
        ("rise_us", "rise time", "µs", 0.02 * symbol_us, 0.002 * symbol_us),
        ("fall_us", "fall time", "µs", 0.02 * symbol_us, 0.002 * symbol_us),
        ("pull_hz", "frequency pull at turn-on", "Hz", 0.1 * pull_hz, 0.005 * pull_hz),
        ("chirp_hz", "frequency slide within a pulse", "Hz", 0.03 * baud, 0.002 * baud),
        ("droop_db", "amplitude droop", "dB", 0.2, 0.03),
        ("deviation_hz", "frequency deviation", "Hz", 0.012 * band_hz, 0.0008 * band_hz),
        ("symbol_overlap_pct", "overlap of symbols", "%", 1.0, 0.2),
        ("symbol_width_pct", "width of symbols", "%", 1.0, 0.1),
        ("symbol_skew_pct", "skew of symbols", "%", 1.0, 0.1),
        ("iq_image_pct", "IQ image", "%", 1.0, 0.15),
        ("compression_pct", "amplifier compression", "%", 3.0, 0.2),
        ("am_pm_deg", "amplifier phase shift", "°", 1.0, 0.05),
        ("phase_noise_deg2", "phase noise", "deg²", 3.0, 0.1),
        ("envelope_spread_pct", "spread of the envelope", "%", 2.0, 0.5),
        ("turn_on_us", "turn-on time", "µs", 2 * symbol_us, 0.15 * symbol_us),
        ("ramp_db", "length of the turn-on ramp", "dB", 2.0, 0.5),
        ("early_pull_hz", "frequency just after turn-on", "Hz", 0.03 * baud, 0.005 * baud),
        ("late_pull_hz", "frequency soon after turn-on", "Hz", 0.02 * baud, 0.002 * baud),
        ("swing_hz", "frequency swing after turn-on", "Hz", 0.04 * baud, 0.01 * baud),
        ("fixed_deviation_pct", "frequency deviation", "%", 3.0, 0.3),
        ("fixed_smoothing_pct", "smoothing of symbols", "%", 2.0, 1.0),
        ("fixed_compression_pct", "amplifier compression", "%", 3.0, 0.3),
        ("fixed_image_i_pct", "IQ gain imbalance", "%", 1.0, 0.3),
        ("fixed_image_q_pct", "IQ phase imbalance", "%", 1.0, 0.3),
        ("fixed_leakage_i_pct", "carrier leakage in phase", "%", 1.0, 0.3),
        ("fixed_leakage_q_pct", "carrier leakage in quadrature", "%", 1.0, 0.3),
    ]


def scaled_to(feature: Feature, known: Array) -> Feature:
    """The feature with the spread that the devices' values suggest, and drift in proportion."""
    whole = feature.name in _DRIFTS_AS_A_WHOLE and len(known)
    level = float(np.median(np.abs(known))) if whole else 0.0
    stated = max(feature.spread, _PARTS_TOLERANCE * level)
    count = max(len(known) - 1, 0)
    spread = alike = stated
    if count:
        # Drift goes by how near each device's nearest rivals are, as a fleet may mix models.
        # A quarter of all pairs from one bell curve lie within 1 / 2.2 of its deviation.
        apart = np.abs(known[:, None] - known)[np.triu_indices(len(known), 1)]
        seen = np.maximum([known.std(ddof=1), 2.2 * np.quantile(apart, 0.25)], feature.drift)
        trust = count**2 / (count**2 + _SPREAD_PRIOR_WEIGHT)
        spread, alike = (spread * (seen / spread) ** trust).tolist()
        alike = min(alike, spread) if count > 1 else stated
    if feature.imitable:
        # The carrier's drift is known from the kind of oscillator, whatever the spread.
        return dataclasses.replace(feature, spread=spread)
    drift = math.hypot(feature.drift, _DRIFT_SHARE * alike, 0.04 * level)
    tolerance = math.hypot(
        max(feature.tolerance, feature.drift), _TOLERANCE_SHARE * alike, 0.08 * level
    )
    return dataclasses.replace(feature, spread=spread, drift=drift, tolerance=tolerance)
