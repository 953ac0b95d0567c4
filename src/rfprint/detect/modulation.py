"""Which keying a burst shows at baseband. Frequencies are in cycles a sample."""

from typing import NamedTuple

import numpy as np

from rfprint.dsp.baseband import lag_products, smoothed
from rfprint.dsp.lines import strongest_line
from rfprint.dsp.ranks import middle
from rfprint.dsp.spectra import power_of, wrapped
from rfprint.support.arrays import Array

_KEYED = 0.3  # of the keyed power: just over half amplitude
_LEAST_GAPS = 0.12  # of an on-off burst's length
_LEAST_CLARITY, _PLAIN = 3.6, 8  # of two tones, in deviations apart; half a bell curve has 2.7
_RIPPLE = 0.35  # of its power: the most that a steady envelope varies
_NEAR = 0.03  # frequencies this close are one
_LINE_OVER_NOISE = 80  # times the mean bin; the largest bin of oversampled noise reaches about 30


class Tones(NamedTuple):
    """The two frequencies of frequency-shift keying."""

    middle: float
    track: Array  # the smoothed frequency less the middle, sample by sample


def keyed_level(power: Array, noise: float, *, span: float, band: float) -> tuple[float, bool]:
    """The signal's power while keyed, and whether it is keyed throughout.

    ``span`` samples share their noise, and ``band`` is the signal's.
    """
    level = mean = max(float(power.sum()) / len(power) - noise, 1e-3 * noise, 1e-20)
    for _ in range(3):
        earlier = level
        length = int(span * min(8 * (noise / level) ** 2 + 8 * noise / level, len(power))) | 1
        on = np.flatnonzero(smoothed(power, length) > noise + _KEYED * level)
        if not len(keyed := power[on]):
            return mean, True
        level = max(float(keyed.sum()) / len(keyed) - noise, mean)
        if level < 1.1 * earlier:
            break
    # A reversal of phase dips as briefly as the band allows, where a gap lasts.
    gaps, whole = on[1:] - on[:-1] - 1, power[on[0] : on[-1] + 1]
    if gaps[gaps > 1.2 / band].sum() < _LEAST_GAPS * len(whole):
        return max(float(whole.mean()) - noise, mean), True
    # A pulse's edges count as keyed but are weaker than its top.
    return max(level, middle(keyed) - noise), False


def constant_envelope_keying(baseband: Array) -> tuple[str, float]:
    """``fsk``, ``bpsk`` or ``other`` for a burst that is keyed throughout, and its carrier."""
    if tones := find_tones(baseband):
        return "fsk", tones.middle
    mean = float(np.angle(lag_products(baseband, 1).sum()) / (2 * np.pi))
    # Phase keying leaves a line in the square or the fourth power, and none in the signal.
    for order in (2, 4):
        line, share = strongest_line(baseband**order)
        offset = float(wrapped(line - order * mean)) / order
        if share > _LINE_OVER_NOISE / len(baseband) and abs(offset) < _NEAR:
            two_phases = order == 2 and strongest_line(baseband)[1] < 0.8 * share
            return "bpsk" if two_phases else "other", mean + offset
    return "other", mean


def find_tones(baseband: Array) -> Tones | None:
    """The pair of tones that a steady burst alternates between, if it does."""
    products, power = lag_products(baseband, 1), power_of(baseband[1:])
    best, clearest = None, _LEAST_CLARITY
    for length in (1, 3, 9):
        if len(products) < 16 * length or clearest > _PLAIN:
            break
        # Where a phase is keyed the frequency leaps too, but the amplitude dips with it.
        envelope = smoothed(power, max(length, 3))
        if len(power) * (envelope @ envelope) >= (1 + _RIPPLE**2) * envelope.sum() ** 2:
            continue
        track = np.angle(smoothed(products, length)) / (2 * np.pi)
        ordered = np.sort(track[:: 1 + len(track) // 4096])
        count = len(ordered)
        low, high = ordered[count // 20], ordered[-1 - count // 20]
        for _ in range(4):
            split = min(max(int(ordered.searchsorted((low + high) / 2)), 1), count - 1)
            low, high = ordered[split // 2], ordered[(split + count) // 2]
        errors = np.concatenate([ordered[:split] - low, ordered[split:] - high])
        clarity = (high - low) / (1.25 * float(np.abs(errors).mean()) + 1e-4)
        # A rare tone is an outlier, and one that changes only once or twice is a chirp.
        if clarity <= clearest or min(split, count - split) <= count / 25:
            continue
        upper = track > (low + high) / 2
        weaker, stronger = sorted(float(power[side].mean()) for side in (upper, ~upper))
        # Quick reversals dip only a little, but leave one line in the square of the signal.
        steady = weaker > _RIPPLE * stronger and (
            weaker > 0.75 * stronger or strongest_line(baseband**2)[1] < 0.35
        )
        if steady and np.count_nonzero(np.diff(upper)) >= 4:
            # Away from the changes, a mean counts whole turns, which clipping cannot bend.
            settled = smoothed(upper.astype(float), length + 2)
            if min((settled < 0.01).sum(), (settled > 0.99).sum()) > len(track) / 16:
                low, high = track[settled < 0.01].mean(), track[settled > 0.99].mean()
            center, clearest = float(low + high) / 2, clarity
            best = Tones(center, track - center) if high - low > _NEAR else None
    return best
