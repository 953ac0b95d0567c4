"""On-off keying: what the oscillator does within a pulse, and from one pulse to the next."""

import math
from collections.abc import Sequence

import numpy as np

from rfprint.dsp.ranks import robust_mean
from rfprint.signals.generic.baseband import Baseband
from rfprint.signals.generic.protocol import Readings
from rfprint.signals.ook_fsk.timing import Runs, nearest_class
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# The parts of a pulse that are compared, in lengths of the shortest: early ones are brief, as an
# oscillator settles quickly.
_PARTS = np.array([0.03, 0.12, 0.3, 0.55, 0.85])
# Time constants of a pull, in the same unit: from the first part's middle to the whole pulse.
_SETTLING = np.geomspace(0.08, 1, 32)
_USUAL_SETTLING = 0.2  # where no device pulls enough to show it: settled within the pulse
_LEAST_SAMPLES = 10  # in the shortest pulse
_LEAST_PHASE_STEPS = 8


def read_tops(seen: Baseband, shortest_s: float, pull_share: float = 1.0) -> Readings:
    """Frequency and amplitude over the part that every pulse has, however long it goes on."""
    rises, falls, _ = seen.pulses
    shortest = shortest_s * seen.rate
    rises = rises[falls - rises > _PARTS[-1] * shortest]
    if shortest < _LEAST_SAMPLES or len(rises) < 3:
        return {}
    bounds = _PARTS * shortest
    late, pull, slide, droop = _tops(_means(seen.samples, rises, bounds), bounds, seen.rate)
    (pull_hz, pull_variance), (slide_hz, slide_variance) = robust_mean(pull), robust_mean(slide)
    if seen.swing is not None:
        # What is left of a swing, such as a hand makes, moves the frequency within a pulse too.
        swing_hz = np.diff(seen.swing)[rises.astype(int)] * seen.rate
        late, slope = late + swing_hz, np.ptp(swing_hz) / (rises[-1] - rises[0])
        pull_variance += (slope * (bounds[3] - bounds[0])) ** 2
        slide_variance += (slope * (bounds[3] - bounds[2])) ** 2
    carrier_hz, variance = robust_mean(late)
    readings = {"carrier_hz": (seen.carrier_hz + carrier_hz, variance)}
    # Clipping bends the phase toward the corners, unless the carrier spins past them quickly.
    if not seen.clipped or abs(seen.carrier_hz) * shortest_s >= 1:
        readings["pull_hz"] = pull_hz / pull_share, pull_variance / pull_share**2
        readings["chirp_hz"] = slide_hz, slide_variance
    if not seen.clipped:
        droop_db, variance = robust_mean(droop)
        # Noise moves the edge from which the parts are counted.
        readings["droop_db"] = droop_db, variance + (6 * seen.noise) ** 2
    return readings


@kernel
def _tops(means: Array, bounds: Array, rate: float) -> Array:
    """Each pulse's late frequency, pull and slide in hertz, and its droop in decibels."""
    tops, hertz = np.empty((4, len(means))), np.empty(3)
    for pulse in range(len(means)):
        for part in range(3):
            turn = means[pulse, part + 1] * means[pulse, part].conjugate()
            apart_s = (bounds[part + 2] - bounds[part]) / 2 / rate
            hertz[part] = math.atan2(turn.imag, turn.real) / (2 * np.pi * apart_s)
        late = (hertz[1] + hertz[2]) / 2
        tops[0, pulse], tops[1, pulse], tops[2, pulse] = late, hertz[0] - late, hertz[2] - hertz[1]
        tops[3, pulse] = 20 * math.log10(
            (abs(means[pulse, 1]) + 1e-9) / (abs(means[pulse, 3]) + 1e-9)
        )
    return tops


def learn_pull_share(bursts: Sequence[Baseband], shortest_s: float) -> float:
    """How much of a pull is left for the parts to see, by how quickly this make's fades."""
    # The mean phase of each part under a pull of one, and the readings that follow from it.
    constants = _SETTLING[:, None]
    phases = constants**2 * np.diff(np.exp(-_PARTS / constants)) / np.diff(_PARTS)
    early, middle, late = (np.diff(phases) / ((_PARTS[2:] - _PARTS[:-2]) / 2)).T
    shares = early - (middle + late) / 2
    read = [own for seen in bursts if "pull_hz" in (own := read_tops(seen, shortest_s))]
    pull, variance = np.array([own["pull_hz"] for own in read]).reshape(-1, 2).T
    if not pull @ pull > 10 * variance.sum():
        return float(np.interp(_USUAL_SETTLING, _SETTLING, shares))
    lingering = -np.array([own["chirp_hz"][0] for own in read]) @ pull / (pull @ pull)
    return float(np.interp(lingering, (middle - late) / shares, shares))


def pulse_phasors(seen: Baseband, shortest_s: float) -> Array:
    """Each pulse's mean sample, over the settled part that all of them have."""
    return _means(seen.samples, seen.pulses.rises, _PARTS[2::2] * (shortest_s * seen.rate))[:, 0]


def phase_scatter(seen: Baseband, nominal: Runs) -> tuple[float, float]:
    """How far phase is lost between pulses, beyond what noise explains; and that noise's share.

    Like pulses with like gaps step the phase alike if the oscillator runs on, whatever its
    frequency. The scatter is one less the mean cosine between successive such steps: 0 for a
    synthesiser or a software copy, and 1 for a resonator that starts anew at each turn-on.
    """
    phasors = pulse_phasors(seen, nominal[0][0])
    cosine, count = _mean_cosine(phasors, *seen.runs_s, *nominal)
    if count < _LEAST_PHASE_STEPS:
        return math.nan, math.nan
    # Two steps involve three or four pulses, which gives about five times one's variance.
    averaged = seen.band * (_PARTS[4] - _PARTS[2]) * nominal[0][0] * seen.rate
    kept = math.exp(-5 / 2 * seen.noise / (2 * averaged))
    return 1 - cosine / max(kept, 1e-3), 1 - kept


@kernel
def _mean_cosine(
    phasors: Array, pulses: Array, gaps: Array, pulses_s: Array, gaps_s: Array
) -> tuple[float, int]:
    pulse_class, gap_class = nearest_class(pulses, pulses_s), nearest_class(gaps, gaps_s)
    latest, total, count = np.zeros((len(pulses_s), len(gaps_s)), np.complex128), 0.0, 0
    for index in range(len(pulses)):
        step = phasors[index + 1] * phasors[index].conjugate()
        change = step * latest[pulse_class[index], gap_class[index]].conjugate()
        latest[pulse_class[index], gap_class[index]] = step
        if change:
            total, count = total + change.real / abs(change), count + 1
    return total / max(count, 1), count


@kernel
def _means(samples: Array, rises: Array, bounds: Array) -> Array:
    """The mean sample between successive fractional ``bounds`` after each rise."""
    means = np.zeros((len(rises), len(bounds) - 1), np.complex128)
    for pulse, rise in enumerate(rises):
        for part in range(len(bounds) - 1):
            low, high = rise + bounds[part] + 0.5, rise + bounds[part + 1] + 0.5
            for index in range(int(low), min(int(high) + 1, len(samples))):
                weight = (min(high, index + 1) - max(low, index)) / (high - low)
                means[pulse, part] += weight * samples[index]
    return means
