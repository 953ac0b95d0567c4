"""When a radio comes on before its first bit and goes off after its last, and how quickly."""

import math

import numpy as np

from rfprint.signals.ble import packets
from rfprint.signals.ble.demodulation import Packets, samples_on
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_INSIDE = 8  # symbols within the packet, from which each edge is sought
_QUIET = 4  # symbols of silence that must follow, or else another packet or the row's end is near
_PEDESTAL, _FOOT, _SHOULDER = 0.125, 0.25, 0.75  # of the packet's amplitude
_OVER_NOISE = 1.5  # rms; noise that comes nearer to a crossing would be timed in its place
# An edge between two samples is placed by a straight line, which errs by this share of a sample.
_INTERPOLATION = 0.1
# A slow edge is also an unsteady one, and clipping brings its half-way point nearer to its foot.
# These are shares clipped, and the shares of the ramp by which it then moves.
_CLIPPED_SHIFTS = (0, 0.1, 1), (0.25, 0.4, 1)


def time_edges(read: Packets, snr_db: Array, clipped: Array) -> tuple[Array, Array]:
    """The lead, rise, tail and fall of each packet in symbols, and their variances."""
    _, amplitude, per_symbol, origin, symbols, level = read.polar
    noise = np.sqrt(per_symbol * 10 ** (-snr_db / 10))
    faint = np.maximum(_PEDESTAL, _OVER_NOISE * noise)
    edges = np.full((len(amplitude), 2, 3), np.nan)
    _fill_edges(amplitude, origin, per_symbol, level, symbols, faint, edges)
    edges /= per_symbol
    times, ramps, pedestals = np.moveaxis(edges, 2, 0)

    shift = np.interp(np.nan_to_num(clipped), *_CLIPPED_SHIFTS)
    # A radio that comes on by steps has no one instant, and a small change picks another step.
    variances = ramps**2 * (2 * noise**2 + shift**2)[:, None]
    variances[:, 0] += (pedestals[:, 0] / 2) ** 2
    variances += (_INTERPOLATION / per_symbol) ** 2
    # A ramp is the difference of two crossings, and the band limit is all of a quick one.
    ramp_variances = 2 * variances + (_FOOT / per_symbol) ** 2

    edges[faint > 0.5] = ramps[faint > _FOOT] = np.nan
    # A radio that answers another comes on from receiving, and on a schedule of its own.
    edges[np.isin(packets.pdu_types(read.symbols, read.channels), packets.REPLIES), 0] = np.nan
    edges[read.channels < 0, 1] = np.nan  # only a CRC says which bit was the last
    pairs = np.stack([(times, variances), (ramps, ramp_variances)], axis=-1)
    values, variances = pairs.reshape(2, -1, 4)
    return values, variances


@kernel
def _fill_edges(
    amplitude: Array, origin: Array, per_symbol: float, level: Array, symbols: Array, faint: Array,
    edges: Array,
) -> None:  # fmt: skip
    """What :func:`_edge` finds at either end, in samples from the bits: (packets, 2, 3)."""
    quiet, shares = math.ceil(_QUIET * per_symbol), np.empty(amplitude.shape[1], np.float32)
    for row in range(len(amplitude)):
        for side in range(2 if symbols[row] > 2 * _INSIDE else 0):
            end, outward = origin[row] + side * symbols[row] * per_symbol, 2 * side - 1
            start = min(int(end - outward * _INSIDE * per_symbol), len(shares) - 1)
            count = len(shares) - start if side else start + 1
            for at in range(count):
                shares[at] = amplitude[row, start + outward * at] / level[row]
            found = _edge(shares[:count], outward * (end - start), faint[row], quiet)
            edges[row, side, 0], edges[row, side, 1], edges[row, side, 2] = found


@kernel
def _edge(shares: Array, inside: float, faint: float, quiet: int) -> tuple[float, float, float]:
    """How far past ``inside`` an amplitude falls through one half, the samples that the fall
    takes, and those for which it then stays above ``faint``.
    """
    below = foot = shoulder = samples_on(shares, 1.0)
    while foot < len(shares) and shares[foot] > _FOOT:
        foot += 1
    while shoulder > 0 and shares[shoulder - 1] < _SHOULDER:
        shoulder -= 1
    if not shoulder or foot + quiet > len(shares) or not shares[foot + quiet - 1]:
        return np.nan, np.nan, np.nan
    for at in range(shoulder):
        if shares[at] < _FOOT:  # samples were lost on the way, and time with them
            return np.nan, np.nan, np.nan
    ramp = _crossing(shares, foot, _FOOT) - _crossing(shares, shoulder, _SHOULDER)
    pedestal = max(samples_on(shares, 2 * faint) - foot - 1.0, 0.0)
    return _crossing(shares, below, 0.5) - inside, ramp, pedestal


@kernel
def _crossing(amplitude: Array, below: int, value: float) -> float:
    return float(below - (value - amplitude[below]) / (amplitude[below - 1] - amplitude[below]))
