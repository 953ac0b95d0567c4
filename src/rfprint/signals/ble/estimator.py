"""A Bluetooth LE transmitter's flaws, from the whole of each packet."""

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.constant_envelope import Spans, Term, fit_constant_envelope
from rfprint.hardware.estimates import GAIN_DB, SKEW_DEG, Feature, Measurements, measurement
from rfprint.signals.ble import gfsk
from rfprint.signals.ble.demodulation import Packets
from rfprint.signals.ble.edges import time_edges
from rfprint.signals.ble.packets import CHANNELS_HZ, SYMBOL_RATE
from rfprint.signals.framed.estimator import FrameEstimator
from rfprint.support.arrays import Array

REFERENCE_HZ = CHANNELS_HZ[37]  # every carrier is stated as it would be here
RASTER_HZ = 2e6
BAND_HZ = CHANNELS_HZ[37], CHANNELS_HZ[39]
# A carrier further than this from every channel shows that the stated tuning is wrong.
MOST_OFFSET_HZ = 0.7e6

_ALLOWED_OFFSET_HZ = 150e3  # by the standard
_SPANS = Spans(settled=16, shortest=120, memory=10)
_PPM_HZ = REFERENCE_HZ / 1e6
_HZ_PER_RADIAN = SYMBOL_RATE / (2 * np.pi)
_FILTER_VARIANCE = gfsk.filter_variance(gfsk.NOMINAL_BT)  # of its impulse response, in µs²
_CLIPPED_WIDTH_NS = 30  # by which a receiver that clips every sample may misread its root
_CLIPPED = 2.0  # times the variance is added, where every sample clips
_ALIASED = 3.0  # times the variance, below two samples a symbol

# Spreads and drifts are engineering assumptions, for these reasons:
# - Crystals are sold to ±10 or ±20 ppm, and move about 0.3 ppm a degree indoors.
# - The amplifier pulls the oscillator as it comes on, by as much as antenna and supply make it.
#   Then the chip warms and the supply sags; the standard allows a drift of 400 Hz/µs.
# - The oscillator's gain is calibrated to about 1%, anew as it warms. Where the loop's response is
#   not flat, another payload moves the index too: by up to 0.008 on real radios.
# - The Gaussian filter is digital, but the loop after it is not. Its nominal rms width is 265 ns.
# - Leakage and IQ are as Wi-Fi's, whose modulator combined chips share. Direct modulation has none.
# - Lead and tail are a digital sequence, so they tell chips apart, and not copies of one.
FEATURES = (
    Feature("carrier_hz", "carrier", "Hz", 8 * _PPM_HZ, 0.5 * _PPM_HZ, imitable=True,
            tolerance=1 * _PPM_HZ, per_receiver_ppm=_PPM_HZ),
    Feature("settling_hz", "carrier at turn-on", "Hz", 2000, 400, tolerance=800,
            proportional_above=8000),
    Feature("drift_hz_per_us", "carrier drift", "Hz/µs", 5, 1, tolerance=2, proportional_above=20),
    Feature("modulation_index", "modulation index", "", 0.006, 0.0015, tolerance=0.003),
    Feature("gaussian_width_ns", "Gaussian filter's width", "ns", 10, 5, tolerance=10),
    Feature("clock_ppm", "symbol clock", "ppm", 8, 0.5, imitable=True, tolerance=1,
            per_receiver_ppm=1),
    Feature("leakage_i_percent", "carrier leakage in I", "%", 1.1, 0.15, tolerance=0.3),
    Feature("leakage_q_percent", "carrier leakage in Q", "%", 1.1, 0.15, tolerance=0.3),
    Feature("iq_gain_db", "IQ imbalance", "dB", 0.17, 0.02, tolerance=0.035),
    Feature("iq_skew_deg", "IQ skew", "°", 1.15, 0.12, tolerance=0.23),
    Feature("lead_us", "time on before the preamble", "µs", 0.2, 0.3, tolerance=0.6),
    Feature("rise_us", "rise time", "µs", 0.15, 0.2, tolerance=0.3, proportional_above=2),
    Feature("tail_us", "time on after the CRC", "µs", 0.2, 0.3, tolerance=0.4),
    Feature("fall_us", "fall time", "µs", 0.15, 0.2, tolerance=0.3, proportional_above=2),
)  # fmt: skip


def measure_packets(bursts: Bursts, frames: Packets) -> Measurements:
    """FEATURES, but for the carrier's ``shift_hz``, and the ``channel`` whose CRC holds."""

    def ideal(firsts: Array, step: float, count: int) -> Array:
        table, index = gfsk.pulse_table(), gfsk.NOMINAL_INDEX
        return gfsk.phase_paths(frames.symbols, frames.counts, firsts, step, count, table, index)

    terms, errors = fit_constant_envelope(
        frames.polar, ideal, removed=bursts.carrier_hz / _HZ_PER_RADIAN, spans=_SPANS
    )
    # Clipping's error follows the phase, so it repeats through a packet where noise would not.
    clipped = np.nan_to_num(bursts.clipped)
    errors *= 1 + _CLIPPED * clipped[:, None]
    if frames.baseband.per_symbol < 2:
        # The receiver's filter and its aliases swamp the transmitter's filter. They also bias the
        # other quick terms, alike for one payload, which a packet's own misfit does not show.
        terms[:, Term.FILTER] = np.nan
        errors[:, Term.CLOCK : Term.RECEIVER] *= _ALIASED

    def scaled(term: int, unit: float, zero: float = 0) -> tuple[Array, Array]:
        return zero + unit * terms[:, term], unit**2 * errors[:, term]

    # Variances of filters add, and the fit gives half of what this one has over the nominal.
    squared, variance = scaled(Term.FILTER, 2e6, 1e6 * _FILTER_VARIANCE)
    variance = variance / (4e6 * _FILTER_VARIANCE) + (_CLIPPED_WIDTH_NS * clipped) ** 2
    times, time_variances = time_edges(frames, bursts.snr_db, bursts.clipped)
    edges = zip(times.T, time_variances.T, strict=True)
    return {
        "shift_hz": scaled(Term.CARRIER, _HZ_PER_RADIAN),
        "channel": (np.array([*CHANNELS_HZ, np.nan])[frames.channels], np.ones(len(bursts))),
        "settling_hz": scaled(Term.SETTLING, _HZ_PER_RADIAN),
        "drift_hz_per_us": scaled(Term.DRIFT, _HZ_PER_RADIAN),
        "modulation_index": scaled(Term.INDEX, gfsk.NOMINAL_INDEX, gfsk.NOMINAL_INDEX),
        "gaussian_width_ns": (np.sqrt(np.where(squared > 0, squared, np.nan)), variance),
        "clock_ppm": scaled(Term.CLOCK, 1e6),
        "leakage_i_percent": scaled(Term.LEAKAGE, 100),
        "leakage_q_percent": scaled(Term.LEAKAGE + 1, 100),
        "iq_gain_db": scaled(Term.IMAGE, GAIN_DB),
        "iq_skew_deg": scaled(Term.IMAGE + 1, SKEW_DEG),
        **dict(zip(("lead_us", "rise_us", "tail_us", "fall_us"), edges, strict=True)),
    }


class BleEstimator(FrameEstimator):
    least_snr_db = 6.0  # below it, phase cannot be followed from sample to sample

    def carrier(self, bursts: Bursts) -> tuple[Array, Array]:
        """From its own channel, which the stated tuning gives, or else the CRC."""
        carrier_hz, variance = super().carrier(bursts)
        true_hz = bursts.center_frequency + carrier_hz
        nearest_hz = (np.round(true_hz / RASTER_HZ) * RASTER_HZ).clip(*BAND_HZ)
        tuned = np.abs(true_hz - nearest_hz) < MOST_OFFSET_HZ
        channel = np.nan_to_num(measurement(bursts, "channel")[0])
        checked_hz = np.interp(channel, list(CHANNELS_HZ), list(CHANNELS_HZ.values()))
        scale = REFERENCE_HZ / np.where(tuned, nearest_hz, checked_hz)
        offset_hz = np.where(tuned, true_hz - nearest_hz, _from_likeliest_tuning(carrier_hz))
        return scale * offset_hz, scale**2 * variance


def _from_likeliest_tuning(carrier_hz: Array) -> Array:
    """A whole megahertz, unless a half would put the carrier where the standard wants it."""
    from_half_hz, from_whole_hz = ((carrier_hz + half) % 1e6 - 0.5e6 for half in (0, 0.5e6))
    return np.where(np.abs(from_half_hz) < _ALLOWED_OFFSET_HZ, from_half_hz, from_whole_hz)
