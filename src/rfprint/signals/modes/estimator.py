"""A transponder's flaws, in its own units and with what is assumed of them."""

import math

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates, Feature, Measurements
from rfprint.signals.framed.estimator import FrameEstimator
from rfprint.signals.modes.demodulation import Replies
from rfprint.signals.modes.fit import (
    CLOCK,
    DROOP,
    FALL,
    RESOLVED,
    RISE,
    SPANS,
    TERMS,
    fit_path,
    fit_shape,
)
from rfprint.signals.modes.frames import CARRIER_HZ, CHIP_RATE
from rfprint.support.arrays import Array

_HZ_PER_RADIAN = CHIP_RATE / (2 * np.pi)
_DOPPLER_HZ = 800.0  # rms over all headings at 300 m/s
_ECHO_HZ = 30e3  # rms by which echoes tilt a pulse's spectrum
# Pulses whose phases scatter by more than the first have no line, and a carrier to the second.
_INCOHERENT_RAD, _PULSE_BAND_HZ = 1.1, 500e3
_LEAST_SCATTER_RAD = 0.07  # as much comes of each pulse's neighbours, and so of the message
_RISE_PER_RMS = 2.563  # from 10% to 90% of a Gaussian step
_CLIPPED_RAD = 0.3  # by which clipping I and Q may turn a sample toward a corner
_MOST_CLIPPED = 0.03  # of the samples. With more, a pulse's shape is the receiver's

# Spreads and drifts are engineering assumptions, for these reasons:
# - The standard allows ±1 MHz, widths of ±50 ns, rises of 50 to 100 ns and falls of 50 to 200 ns.
# - An equipment bay's temperature swings widely, and keying pulls some oscillators far off.
# - The amplifier loads the oscillator as it comes on, then warms as its supply runs down. It also
#   turns the phase with the level, which shows on the edges.
# - An oscillator that runs on between pulses is steady in phase, and one that restarts is not.
# - Echoes and the receiver lengthen both edges alike, so their difference lasts better.
FEATURES = (
    Feature("carrier_hz", "carrier", "Hz", 200e3, 5e3, imitable=True, tolerance=15e3,
            per_receiver_ppm=CARRIER_HZ / 1e6),
    Feature("pulse_hz", "carrier within pulses", "Hz", 300e3, 50e3, imitable=True, tolerance=150e3),
    Feature("settling_hz", "carrier at turn-on", "Hz", 8000, 500, tolerance=1000,
            proportional_above=5000),
    Feature("drift_hz_per_us", "carrier drift", "Hz/µs", 100, 10, tolerance=20,
            proportional_above=100),
    Feature("late_hz", "carrier late in a long frame", "Hz", 3000, 300, tolerance=600,
            proportional_above=3000),
    Feature("scatter_deg", "phase from pulse to pulse", "°", 10, 2, tolerance=4,
            proportional_above=15),
    Feature("width_ns", "pulse width", "ns", 20, 4, imitable=True, tolerance=8),
    Feature("clock_ppm", "chip clock", "ppm", 50, 5, imitable=True, tolerance=10,
            per_receiver_ppm=1),
    Feature("droop_db", "droop", "dB", 0.2, 0.04, tolerance=0.08),
    Feature("edge_phase_deg", "phase of the edges", "°", 10, 2, tolerance=4),
    Feature("rise_ns", "rise time", "ns", 20, 20, tolerance=40),
    Feature("asymmetry_ns", "fall time less rise time", "ns", 30, 8, tolerance=16),
)  # fmt: skip
_PULSE = [each.name for each in FEATURES].index("pulse_hz")


def measure_replies(bursts: Bursts, frames: Replies) -> Measurements:
    """FEATURES, with both carriers from the capture's centre, and the ``overlay`` on the parity."""
    path, per_chip = fit_path(frames), frames.baseband.per_symbol
    shape = fit_shape(frames, path)
    resolved = 1 if per_chip >= RESOLVED else np.nan
    coherent = np.where(path.scatter < _INCOHERENT_RAD**2, 1, np.nan)
    early, carrier, late = path.parabolas[..., 1].T * _HZ_PER_RADIAN * coherent
    # Clipping's error follows the phase, so over a span it may be a slope or a bow, and not noise.
    bent = _CLIPPED_RAD * np.nan_to_num(bursts.clipped)[:, None, None] ** 0.5
    variances = path.variances + (bent / (np.diff(SPANS)[:, None] / 2) ** np.arange(3)) ** 2
    errors = variances[..., 1].T * _HZ_PER_RADIAN**2
    within, pulses = path.within * _HZ_PER_RADIAN, frames.counts / 2
    noise, linear = shape.noise / per_chip, np.where(bursts.clipped > _MOST_CLIPPED, np.nan, 1)

    def term(part: Array, unit: float, weights: dict[int, float]) -> tuple[Array, Array]:
        row = np.bincount(list(weights), list(weights.values()), TERMS)
        return unit * (part @ row) * linear, unit**2 * (shape.covariance @ row @ row)

    # A step that is d deviations late and lasts 1 + e times as long gives -d and -e - d² / 2.
    real, edge_ns = shape.terms.real.copy(), shape.deviation * 1e9 / CHIP_RATE
    real[:, [RISE + 1, FALL + 1]] += real[:, [RISE, FALL]] ** 2 / 2
    rise_ns, drift = _RISE_PER_RMS * edge_ns * resolved, 2 * _HZ_PER_RADIAN * CHIP_RATE / 1e6
    longer_ns, rise_variance = term(real, -rise_ns, {RISE + 1: 1})
    return {
        "shift_hz": (
            np.where(np.isnan(carrier), within, carrier),
            np.where(np.isnan(carrier), _PULSE_BAND_HZ**2, errors[1]) + _DOPPLER_HZ**2,
        ),
        "overlay": (frames.overlay, np.ones(len(bursts))),
        "pulse_hz": (
            (bursts.carrier_hz + within) * resolved,
            18 * noise / pulses * _HZ_PER_RADIAN**2 + _ECHO_HZ**2,
        ),
        "settling_hz": (early - carrier, errors[0] + errors[1]),
        "drift_hz_per_us": (
            drift * path.parabolas[:, 1, 2] * coherent,
            drift**2 * variances[:, 1, 2],
        ),
        "late_hz": (late - carrier, errors[2] + errors[1]),
        "scatter_deg": (
            np.degrees(np.sqrt((path.scatter - noise).clip(_LEAST_SCATTER_RAD**2))) * linear,
            np.degrees(1) ** 2 * (path.scatter / pulses + noise / 4),
        ),
        "width_ns": term(real, edge_ns, {RISE: 1, FALL: -1}),
        "clock_ppm": term(real, 1e6 * shape.deviation / SPANS[2], {CLOCK: 1}),
        "droop_db": term(real, -20 / math.log(10), {DROOP: 1}),
        "edge_phase_deg": term(
            shape.terms.imag, math.degrees(2 * shape.deviation) * resolved, {RISE: 1, FALL: -1}
        ),
        "rise_ns": (rise_ns + longer_ns, rise_variance),
        "asymmetry_ns": term(real, rise_ns, {RISE + 1: 1, FALL + 1: -1}),
    }


class ModeSEstimator(FrameEstimator):
    least_snr_db = 6.0  # below it, too many bits are wrong to remake the frame

    def measure(self, bursts: Bursts) -> Estimates:
        """``pulse_hz`` counts from 1090 MHz, where a capture of unknown tuning is taken to be."""
        estimates = super().measure(bursts)
        estimates.values[:, _PULSE] += np.nan_to_num(bursts.center_frequency - CARRIER_HZ)
        return estimates
