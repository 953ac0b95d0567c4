"""What is assumed of each quantity, and how the training bursts scale those assumptions."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.support.arrays import Array

# A spread is a guess over orders of magnitude (an RC clock or a crystal), so a few devices move it.
# One pair says little, as two radios may be close by chance.
_SPREAD_PRIOR_WEIGHT = 2.0
_DRIFT_SHARE = 0.05
_TOLERANCE_SHARE = 0.06
# Flaws whose zero is a perfect radio, so that they drift in proportion to their size.
_DRIFTS_AS_A_WHOLE = frozenset(
    {"rise_us", "fall_us", "pull_hz", "chirp_hz", "droop_db", "iq_image_pct"}
    | {"compression_pct", "am_pm_deg", "phase_noise_deg2"}
)


class Scales(NamedTuple):
    """The signal's own units, in which the assumptions are stated."""

    carrier_hz: float
    symbol_s: float
    band_hz: float
    keying: str
    clipped: bool = False


def assumed_features(scales: Scales) -> tuple[Feature, ...]:
    """Every quantity, with its likely spread and the least drift that it is allowed."""
    ppm, symbol_us, baud = scales.carrier_hz / 1e6, 1e6 * scales.symbol_s, 1 / scales.symbol_s
    band_hz = scales.band_hz
    spread_ppm, drift_ppm = 12, 1
    if scales.keying == "ook":  # a resonator, which moves by tens of kHz
        spread_ppm, drift_ppm = 75, 30
    elif scales.keying == "fsk" and scales.carrier_hz < 1e9:  # a cheap crystal, out in the weather
        spread_ppm, drift_ppm = 30, 12
    # A sensor's clock is at best a watch crystal, which loses 40 ppm some 35 °C from its turnover.
    clock_ppm, clock_drift_ppm = (5000, 40) if drift_ppm > 1 else (50, 3)
    # An overdriven receiver widens pulses, the more so the nearer the sender stands.
    width_drift = 0.004 if scales.clipped else 0.002
    rows = [
        ("carrier_hz", "carrier", "Hz", spread_ppm * ppm, drift_ppm * ppm),
        ("clock_ppm", "symbol clock", "ppm", clock_ppm, clock_drift_ppm),
        ("pulse_width_us", "pulse width error", "µs", 0.02 * symbol_us, width_drift * symbol_us),
        ("rise_us", "rise time", "µs", 0.02 * symbol_us, 0.002 * symbol_us),
        ("fall_us", "fall time", "µs", 0.02 * symbol_us, 0.002 * symbol_us),
        ("pull_hz", "frequency pull at turn-on", "Hz", 0.1 * baud, 0.005 * baud),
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
    return tuple(Feature(*row, imitable=row[0] == "carrier_hz") for row in rows)


def scaled_to(feature: Feature, device_values: Array) -> Feature:
    """The feature with the spread that the devices' values suggest, and drift in proportion."""
    known = device_values[np.isfinite(device_values)]
    count = max(len(known) - 1, 0)
    spread = alike = feature.spread
    if count:
        # Drift goes by how near each device's nearest rivals are, as a fleet may mix models.
        # A quarter of all pairs from one bell curve lie within 1 / 2.2 of its deviation.
        apart = np.abs(known[:, None] - known)[np.triu_indices(len(known), 1)]
        seen = np.maximum([known.std(ddof=1), 2.2 * np.quantile(apart, 0.25)], feature.drift)
        trust = count**2 / (count**2 + _SPREAD_PRIOR_WEIGHT)
        spread, alike = (spread * (seen / spread) ** trust).tolist()
        alike = min(alike, spread) if count > 1 else feature.spread
    if feature.imitable:
        # The carrier's drift is known from the kind of oscillator, whatever the spread.
        return dataclasses.replace(feature, spread=spread, tolerance=feature.drift)
    whole = feature.name in _DRIFTS_AS_A_WHOLE and len(known)
    level = float(np.median(np.abs(known))) if whole else 0.0
    drift = math.hypot(feature.drift, _DRIFT_SHARE * alike, 0.04 * level)
    tolerance = math.hypot(feature.drift, _TOLERANCE_SHARE * alike, 0.08 * level)
    return dataclasses.replace(feature, spread=spread, drift=drift, tolerance=tolerance)
