"""On-off keying: what the oscillator does within a pulse, and from one pulse to the next."""

import math
from collections.abc import Sequence

import numpy as np

from rfprint.dsp.baseband import lag_products
from rfprint.dsp.ranks import robust_mean
from rfprint.signals.generic.baseband import Baseband
from rfprint.signals.generic.protocol import Readings
from rfprint.signals.ook_fsk.timing import Nominal, nearest
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# The parts of a pulse that are compared, in lengths of the shortest: early ones are brief, as an
# oscillator settles quickly.
_PARTS = np.array([0.03, 0.12, 0.3, 0.55, 0.85])
_APART = (_PARTS[2:] - _PARTS[:-2]) / 2  # from each one's middle to the next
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
    means = _means(seen.samples, rises, bounds)
    early, middle, last = (np.angle(lag_products(means, 1)) / (math.tau * shortest_s * _APART)).T
    late = (middle + last) / 2
    pull_hz, pull_variance = robust_mean(early - late)
    slide_hz, slide_variance = robust_mean(last - middle)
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
        heights_db = 20 * np.log10(np.abs(means) + 1e-9)
        droop_db, variance = robust_mean(heights_db[:, 1] - heights_db[:, 3])
        # Noise moves the edge from which the parts are counted.
        readings["droop_db"] = droop_db, variance + (6 * seen.noise) ** 2
    return readings


def learn_pull_share(bursts: Sequence[Baseband], shortest_s: float) -> float:
    """How much of a pull is left for the parts to see, by how quickly this make's fades."""
    # The mean phase of each part under a pull of one, and the readings that follow from it.
    constants = _SETTLING[:, None]
    phases = constants**2 * np.diff(np.exp(-_PARTS / constants)) / np.diff(_PARTS)
    early, middle, late = (np.diff(phases) / _APART).T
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


def phase_scatter(seen: Baseband, nominal: Nominal) -> tuple[float, float]:
    """How far phase is lost between pulses, beyond what noise explains; and that noise's share.

    Like pulses with like gaps step the phase alike if the oscillator runs on, whatever its
    frequency. The scatter is one less the mean cosine between successive such steps: 0 for a
    synthesiser or a software copy, and 1 for a resonator that starts anew at each turn-on.
    """
    classes = nearest(seen.runs_s, nominal)[0]
    order = (pairs := classes[0] * len(nominal[1]) + classes[1]).argsort(kind="stable")
    steps, pairs = lag_products(pulse_phasors(seen, nominal[0][0]), 1)[order], pairs[order]
    if len(changes := lag_products(steps, 1)[pairs[1:] == pairs[:-1]]) < _LEAST_PHASE_STEPS:
        return math.nan, math.nan
    # Two steps involve three or four pulses, which gives about five times one's variance.
    averaged = seen.band * (_PARTS[4] - _PARTS[2]) * nominal[0][0] * seen.rate
    kept = math.exp(-5 / 2 * seen.noise / (2 * averaged))
    cosine = float(np.cos(np.angle(changes)).sum()) / len(changes)
    return 1 - cosine / max(kept, 1e-3), 1 - kept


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
