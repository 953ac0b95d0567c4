"""A channel's packets as rows of a table of bursts, with their columns."""

import cmath
import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rfprint.detect.channelizer import (
    MARGIN_FRAMES,
    RAIL_SAMPLES,
    WHOLE_BAND,
    Channel,
    Found,
    nearest_alias,
    turn_within,
)
from rfprint.detect.regions import Band
from rfprint.detect.synchronization import MAX_SNR, Measured, measure, near, spectrum_size
from rfprint.dsp.channels import PASS
from rfprint.dsp.levels import MOST_CLIPPED, on_rails
from rfprint.dsp.spectra import density, frames_of, occupied_band, power_of
from rfprint.support.arrays import Array

_EDGE_BAND_HZ = 62.5e3  # either side of the carrier: an oscillator takes some 10 µs to start
_ROW_CUTOFF = 0.37  # in cycles a sample of the row, at most: the filter's skirts then fit in it
_FEWEST_SAMPLES = 64
_CYCLES_A_PULSE = 16  # quick keying has edges to match, and needs a cutoff this high
_LONGEST_LAG_S = 1e-4  # over which no error of a rough carrier makes half a turn
_WIDTH_FRAMES = 32
_LEAST_IDLE = 32  # samples, to show the noise
_EDGE = 3  # samples of the channel, in which an edge dies away
_HIDING = 8  # times narrower than its region: one tone of FSK has then hidden the other


class Burst(NamedTuple):
    """A row and its columns."""

    position: int
    carrier_hz: float
    start: float
    length: int
    bandwidth_hz: float
    noise_power: float
    snr_db: float
    clipped: float
    overload_db: float
    fault: str
    cutoff_hz: float
    swing_hz: float
    dc: complex
    decimation: int
    row: Array


def cut_rows(channel: Channel, kept: list[Found], others: list[Found]) -> Iterator[Burst]:
    """Rows whose margins stop short of one another, and those of trains of any other packet."""
    widths: dict[int, float] = {}  # by carrier, as a train's repeats share theirs
    margin = MARGIN_FRAMES * channel.band.size
    for found in kept:
        among = others if found.packet.on_off else kept
        at, first, last = bisect_left(among, found[:1]), found.start - margin, found.end + margin
        first = max(first, among[at - 1].end + channel.step if at else channel.first)
        last = min(last, among[at + 1].start - channel.step) if at + 1 < len(among) else last
        span = min(first, found.start) - channel.first, max(last, found.end) - channel.first
        yield _burst(channel, found, span, widths)


def _burst(
    channel: Channel, found: Found, span: tuple[int, int], widths: dict[int, float]
) -> Burst:
    band, packet, rate, beside = (
        found.region.band,
        found.packet,
        channel.rate,
        channel.beside(found),
    )
    cutoff = max(_EDGE_BAND_HZ / rate, band.width / PASS)
    if packet.on_off:
        cutoff = max(cutoff, _CYCLES_A_PULSE / (packet.pulse * channel.step))
    step = max(min(int(_ROW_CUTOFF / cutoff), (found.end - found.start) // _FEWEST_SAMPLES), 1)
    narrowed = beside.room < min(cutoff, WHOLE_BAND)
    bare = channel.filtered(*span, found.carrier, min(cutoff, beside.room), step)
    row, (clipped, overload_db) = bare + np.complex64(channel.dc), _rails(channel, found)
    offset, finer = span[0] / step, channel.step / step
    start, length = packet.start * finer - offset, round((packet.end - packet.start) * channel.step)
    if packet.on_off:  # its pulse table has all that is needed
        if band.peak not in widths:
            body = bare[int(start) : int(start) + length // step]
            widths[band.peak] = _width(body, band, step, clipped=channel.clipped)
        width, carrier, dc = widths[band.peak], found.carrier, channel.dc
        noise = max(_noise_density(channel, found, span) * width, packet.level / MAX_SNR)
        snr_db = 10 * math.log10(packet.level / noise)
        # Within a pulse the phase is coherent, so a longer lag is more exact.
        lag = int(min(packet.pulse * channel.step / 2, _LONGEST_LAG_S * rate) / step)
        if lag and found.swing * lag * step < 0.25:
            rises, falls = (edges * finer - offset for edges in packet.pulses[:2])
            carrier = nearest_alias(turn_within(bare, rises, falls, lag), lag * step, carrier)
    else:
        rough = Measured(start, round(length / step), band.center * step)
        within = min((band.width + 1 / band.size) * step, 0.99)
        seen = measure(row, rough, clipped=clipped, within=within)
        if _HIDING * seen.width < within and not (band.is_narrow or packet.tone):
            seen = measure(
                row, rough._replace(width=band.width * step), clipped=clipped, within=within
            )
        start, _, turn, _, noise, snr_db, dc = seen
        carrier = nearest_alias(cmath.rect(1, math.tau * turn), step, band.center)
        length, width = seen.length * step, seen.width / step
    overlapped = beside.crowd or packet.touches or packet.collided
    return Burst(
        position=channel.first + span[0] + math.ceil(start * step),
        carrier_hz=carrier * rate,
        start=start * step,
        length=length,
        bandwidth_hz=width * rate,
        noise_power=noise,
        snr_db=snr_db,
        clipped=clipped,
        overload_db=overload_db,
        fault="cut" if channel.is_cut(found) else "overlapped" * overlapped,
        cutoff_hz=beside.room * rate if narrowed else math.nan,
        swing_hz=found.swing * rate,
        dc=dc,
        decimation=step,
        row=row,
    )


def _rails(channel: Channel, found: Found) -> tuple[float, float]:
    """The share of its raw samples that is clipped, and the overload while it is keyed."""
    step = (found.end - found.start) // RAIL_SAMPLES | 1
    raw = channel.raw[found.start - channel.first : found.end - channel.first : step].copy()
    if (rails := on_rails(raw))[0] <= MOST_CLIPPED:
        return rails
    at = (found.start - channel.first + step * np.arange(len(raw))) // channel.step
    return rails[0], on_rails(raw[power_of(channel.samples[at]) > found.packet.level / 2])[1]


def _width(body: Array, band: Band, step: int, *, clipped: bool) -> float:
    """Of a train's band, in cycles a sample of the stream."""
    frames = frames_of(body, size=spectrum_size(len(body)), most=_WIDTH_FRAMES)
    own = near(frames.shape[1], band.center * step, (band.width + 1 / band.size) * step)
    spectrum, noise = density(frames) * own, band.noise / step
    return occupied_band(spectrum, noise=noise, averages=len(frames), clipped=clipped)[1] / step


def _noise_density(channel: Channel, found: Found, span: tuple[int, int]) -> float:
    """From a packet's margins, which show a rise in the noise that the floor lags behind."""
    before = channel.samples[span[0] // channel.step : max(int(found.packet.start) - _EDGE, 0)]
    after = channel.samples[int(found.packet.end) + 1 + _EDGE : span[1] // channel.step]
    powers = []
    for side in (side for side in (before, after) if len(side) > _LEAST_IDLE):
        total = float(np.vdot(side, side).real)
        steady = float(abs(np.vdot(side[:-1], side[1:])))
        powers.append((total - steady * (2 * steady > total)) / len(side))  # less any line
    # One side may hold the next packet's lead-in, or the tail of a receiver's DC.
    return min(powers) / (2 * channel.cutoff) if powers else channel.band.noise
