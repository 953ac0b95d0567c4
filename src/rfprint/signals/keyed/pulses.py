"""On-off keying: what the oscillator does within a pulse, and from one pulse to the next."""

import math
from collections.abc import Sequence

import numpy as np

from rfprint.signals.keyed.timing import Runs, Timing, nearest_class
from rfprint.signals.keyed.views import Readings, View, mean_reading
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


def read_timing(view: View, timing: Timing) -> Readings:
    errors_us = 1e6 * timing.errors_s[0]
    # Smoothing away noise moves the middle of a lopsided edge.
    blur_us = 1e6 * (0.03 + view.noise) * (view.smoothing - 1) / view.rate
    variance = float(errors_us @ errors_us) / (len(errors_us) * (len(errors_us) - 1)) + blur_us**2
    # A clipping receiver's half height lies lower on the edges, so that its pulses are wider.
    width = "clipped_width_us" if view.clipped else "pulse_width_us"
    return {
        "clock_ppm": (1e6 * (1 / timing.stretch - 1), 1e12 * timing.stretch_variance),
        width: (1e6 * timing.widening_s, variance),
    }


def read_tops(view: View, shortest_s: float, pull_share: float = 1.0) -> Readings:
    """Frequency and amplitude over the part that every pulse has, however long it goes on."""
    rises, falls, _ = view.pulses
    shortest = shortest_s * view.rate
    rises = rises[falls - rises > _PARTS[-1] * shortest]
    if shortest < _LEAST_SAMPLES or len(rises) < 3:
        return {}
    bounds = _PARTS * shortest
    means = _means(view.samples, rises, bounds)
    apart_s = (bounds[2:] - bounds[:-2]) / 2 / view.rate
    hertz = np.angle(means[:, 1:] * means[:, :-1].conj()) / (2 * np.pi * apart_s)
    late_hz = (hertz[:, 1] + hertz[:, 2]) / 2
    readings = {
        "carrier_hz": mean_reading(view.carrier_hz + late_hz),
        "pull_hz": mean_reading(hertz[:, 0] - late_hz, scale=1 / pull_share),
        "chirp_hz": mean_reading(hertz[:, 2] - hertz[:, 1]),
    }
    # Clipping bends the phase toward the corners, unless the carrier spins past them quickly.
    if view.clipped and abs(view.carrier_hz) * shortest_s < 1:
        return {"carrier_hz": readings["carrier_hz"]}
    if not view.clipped:
        levels = np.log10(np.abs(means) + 1e-9)
        droop_db, variance = mean_reading(levels[:, 1] - levels[:, 3], scale=20)
        # Noise moves the edge from which the parts are counted.
        readings["droop_db"] = droop_db, variance + (6 * view.noise) ** 2
    return readings


def learn_pull_share(views: Sequence[View], shortest_s: float) -> float:
    """How much of a pull is left for the parts to see, by how quickly this make's fades."""
    # The mean phase of each part under a pull of one, and the readings that follow from it.
    constants = _SETTLING[:, None]
    phases = constants**2 * np.diff(np.exp(-_PARTS / constants)) / np.diff(_PARTS)
    early, middle, late = (np.diff(phases) / ((_PARTS[2:] - _PARTS[:-2]) / 2)).T
    shares = early - (middle + late) / 2
    read = [own for view in views if "pull_hz" in (own := read_tops(view, shortest_s))]
    pull, variance = np.array([own["pull_hz"] for own in read]).reshape(-1, 2).T
    if not pull @ pull > 10 * variance.sum():
        return float(np.interp(_USUAL_SETTLING, _SETTLING, shares))
    lingering = -np.array([own["chirp_hz"][0] for own in read]) @ pull / (pull @ pull)
    return float(np.interp(lingering, (middle - late) / shares, shares))


def phase_scatter(view: View, nominal: Runs) -> tuple[float, float]:
    """How far phase is lost between pulses, beyond what noise explains; and that noise's share.

    Like pulses with like gaps step the phase alike if the oscillator runs on, whatever its
    frequency. The scatter is one less the mean cosine between successive such steps: 0 for a
    synthesiser or a software copy, and 1 for a resonator that starts anew at each turn-on.
    """
    bounds = _PARTS[[2, 4]] * nominal[0][0] * view.rate
    means = _means(view.samples, view.pulses[0], bounds)[:, 0]
    pulses, gaps = map(nearest_class, view.runs_s, nominal)
    pairs = pulses * len(nominal[1]) + gaps
    order = np.argsort(pairs, kind="stable")
    steps = np.angle(means[1:] * means[:-1].conj())[order]
    alike = pairs[order[1:]] == pairs[order[:-1]]
    cosines = np.cos(steps[1:] - steps[:-1])[alike]
    if len(cosines) < _LEAST_PHASE_STEPS:
        return math.nan, math.nan
    # Two steps involve three or four pulses, which gives about five times one's variance.
    kept = math.exp(-5 / 2 * view.noise / (2 * view.band * (bounds[1] - bounds[0])))
    return 1 - float(cosines.mean()) / max(kept, 1e-3), 1 - kept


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
