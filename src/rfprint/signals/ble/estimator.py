"""A Bluetooth LE transmitter's flaws, from the whole of each packet."""

from typing import Any, Self

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates, Estimator, Feature
from rfprint.signals.ble import gfsk
from rfprint.signals.ble.demodulation import WORKING_RATE, Packets, by_rate, demodulate
from rfprint.signals.ble.detection import is_packet
from rfprint.signals.ble.edges import time_edges
from rfprint.signals.ble.fit import Term, fit_phase
from rfprint.signals.ble.packets import CHANNELS_HZ, SYMBOL_RATE
from rfprint.support.arrays import Array
from rfprint.support.threads import map_batches

REFERENCE_HZ = CHANNELS_HZ[37]  # every carrier is stated as it would be here
RASTER_HZ = 2e6
# The standard allows a radio 150 kHz, and a receiver's crystal may add 50 ppm.
MOST_OFFSET_HZ = 275e3

_ASSUMED_TUNING_HZ = 0.5e6  # a capture that does not say is taken to be tuned to a multiple
_PPM_HZ = REFERENCE_HZ / 1e6
_HZ_PER_RADIAN = SYMBOL_RATE / (2 * np.pi)
_GAIN_DB, _SKEW_DEG = 40 / np.log(10), 360 / np.pi
_FILTER_WIDTH_US = gfsk.filter_variance(gfsk.NOMINAL_BT) ** 0.5  # of its impulse response, rms
_CLIPPED_WIDTH_NS = 30  # by which a receiver that clips every sample may misread that
_CLIPPED = 2.0  # times the variance is added, where every sample clips
_ALIASED = 3.0  # times the variance, below two samples a symbol
_LEAST_SNR_DB = 6.0  # below it, phase cannot be followed from sample to sample

# docs/bluetooth.md gives the reason for each spread and drift.
FEATURES = (
    Feature("carrier_hz", "carrier", "Hz", 8 * _PPM_HZ, 0.5 * _PPM_HZ, imitable=True,
            tolerance=1 * _PPM_HZ, per_receiver_ppm=_PPM_HZ),
    Feature("settling_hz", "carrier at turn-on", "Hz", 2000, 400, tolerance=800,
            proportional_above=8000),
    Feature("drift_hz_per_us", "carrier drift", "Hz/µs", 5, 1, tolerance=2, proportional_above=20),
    Feature("modulation_index", "modulation index", "", 0.006, 0.0015, tolerance=0.003),
    Feature("filter_width_ns", "Gaussian filter's width", "ns", 10, 5, tolerance=10),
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


class BleEstimator(Estimator):
    """The standard fixes the waveform and the band, so nothing is learned."""

    features = FEATURES

    def fit(self, bursts: Bursts) -> Self:
        return self

    def measure(self, bursts: Bursts) -> Estimates:
        values, variances = np.full((2, len(bursts), len(FEATURES)), np.nan)
        causes = np.full(len(bursts), "", object)
        for alike in by_rate(bursts):

            def work(part: slice, alike: Array = alike) -> None:
                rows = alike[part]
                values[rows], variances[rows], causes[rows] = _measure(bursts[rows])

            map_batches(work, len(alike), batch=256)
        return Estimates(values, variances, causes=causes)

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass


def _measure(bursts: Bursts) -> tuple[Array, Array, Array]:
    read = demodulate(bursts)
    terms, errors = fit_phase(read, bursts.carrier_hz / _HZ_PER_RADIAN)
    # Clipping's error follows the phase, so it repeats through a packet where noise would not.
    errors *= 1 + _CLIPPED * np.nan_to_num(bursts.clipped)[:, None]
    if read.per_symbol < WORKING_RATE / SYMBOL_RATE:
        # The receiver's filter and its aliases swamp the transmitter's filter. They also bias the
        # other quick terms, alike for one payload, which a packet's own misfit does not show.
        terms[:, Term.FILTER] = np.nan
        errors[:, Term.CLOCK : Term.RECEIVER] *= _ALIASED
    offset_hz, channel_hz = _from_channel(bursts, read)
    hertz = _HZ_PER_RADIAN * REFERENCE_HZ / channel_hz

    def scaled(term: int, unit: Array | float, zero: Array | float = 0) -> tuple[Array, Array]:
        return zero + unit * terms[:, term], unit**2 * errors[:, term]

    width_ns, width_variance = scaled(Term.FILTER, 1e3 / _FILTER_WIDTH_US, 1e3 * _FILTER_WIDTH_US)
    width_variance += (_CLIPPED_WIDTH_NS * np.nan_to_num(bursts.clipped)) ** 2
    columns = [
        scaled(Term.CARRIER, hertz, offset_hz * REFERENCE_HZ / channel_hz),
        scaled(Term.SETTLING, _HZ_PER_RADIAN),
        scaled(Term.DRIFT, _HZ_PER_RADIAN),
        scaled(Term.INDEX, gfsk.NOMINAL_INDEX, gfsk.NOMINAL_INDEX),
        (width_ns, width_variance),
        scaled(Term.CLOCK, 1e6),
        scaled(Term.LEAKAGE, 100),
        scaled(Term.LEAKAGE + 1, 100),
        scaled(Term.IMAGE, _GAIN_DB),
        scaled(Term.IMAGE + 1, _SKEW_DEG),
        *zip(*(part.T for part in time_edges(read, bursts.snr_db, bursts.clipped)), strict=True),
    ]
    values, variances = np.array(columns).transpose(1, 2, 0)
    weak, foreign = bursts.snr_db < _LEAST_SNR_DB, ~is_packet(read)
    values[foreign, 1:] = np.nan
    return values, variances, np.select([weak, foreign], ["weak", "unreadable"], "")


def _from_channel(bursts: Bursts, read: Packets) -> tuple[Array, Array]:
    """Each carrier's offset from its channel, and that channel: by frequency, or else by CRC."""
    true_hz = bursts.center_frequency + bursts.carrier_hz
    nearest_hz = np.round(true_hz / RASTER_HZ) * RASTER_HZ
    tuned = (np.abs(true_hz - nearest_hz) < MOST_OFFSET_HZ) & in_band(nearest_hz)
    checked_hz = np.array([*CHANNELS_HZ.values(), REFERENCE_HZ])[read.channels]
    assumed_hz = np.round(bursts.carrier_hz / _ASSUMED_TUNING_HZ) * _ASSUMED_TUNING_HZ
    offset_hz = np.where(tuned, true_hz - nearest_hz, bursts.carrier_hz - assumed_hz)
    return offset_hz, np.where(tuned, nearest_hz, checked_hz)


def in_band(frequency_hz: Array | float, reach_hz: float = 0.0) -> Array:
    """Whether any Bluetooth LE channel lies within reach of a frequency."""
    lowest_hz, highest_hz = CHANNELS_HZ[37] - reach_hz, CHANNELS_HZ[39] + reach_hz
    return np.asarray((lowest_hz <= frequency_hz) & (frequency_hz <= highest_hz))
