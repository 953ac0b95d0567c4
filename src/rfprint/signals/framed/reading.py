"""From a candidate to a burst: its DC, lock, symbols, columns and measurements."""

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp import clipped_share
from rfprint.dsp.spectra import power_of
from rfprint.hardware.estimates import as_records
from rfprint.signals.framed.format import AnyFormat, Frames
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_SNR_LIMITS_DB = -40.0, 60.0
_DC_STRETCHES = 20


def locked(form: AnyFormat, rough: Bursts) -> tuple[Bursts, Array]:
    """Candidates with their DC, start and carrier, and the share that the sync word explains."""
    symbol = rough.sample_rate[0] / form.symbol_rate
    first = np.rint(rough.start - form.before * symbol).astype(np.int64)
    first, last = (
        rough.offset + np.clip(first + span, 0, rough.size)
        for span in (0, round(form.idle * symbol))
    )
    return form.lock(rough.replace(dc=_steady_means(rough.samples, first, last), mode=form.name))


def demodulated(form: AnyFormat, bursts: Bursts) -> Frames:
    """The frames of locked bursts of one rate, as far as their rows go."""
    held = (bursts.size * bursts.decimation - bursts.start).max() / bursts.sample_rate[0]
    last = np.clip(held * form.symbol_rate, len(form.sync_word), form.longest) + form.after
    frames: Frames = form.demodulate(form.baseband(bursts, -form.before, int(last)))
    return frames


def described(form: AnyFormat, bursts: Bursts, frames: Frames) -> Bursts:
    """The bursts with the columns that follow from their frames."""
    samples, per_symbol, _ = frames.baseband
    idle = power_of(samples[:, : round(form.idle * per_symbol)])
    held = np.count_nonzero(idle, axis=1)
    # What fails to fit is noise at most, and stands in where idle samples are lacking or busy.
    quiet = idle.sum(1, dtype=float) / np.maximum(held, 1)
    noise = np.where((held > form.idle / 4) & (quiet < 2 * frames.misfit), quiet, frames.misfit)
    in_band = noise * form.bandwidth_hz / (per_symbol * form.symbol_rate)
    signal = np.maximum(np.square(frames.level, dtype=float), 1e-60)
    snr_db = np.where(frames.counts > 0, 10 * np.log10(signal / (in_band + 1e-60)), -np.inf)
    snr_db = snr_db.clip(*_SNR_LIMITS_DB)
    bursts = bursts.replace(
        length=np.rint(frames.counts * bursts.sample_rate / form.symbol_rate),
        bandwidth_hz=form.bandwidth_hz,
        noise_power=signal * 10 ** (-snr_db / 10),
        snr_db=snr_db,
        sender=frames.senders,
        frame_type=form.frame_types(frames),
    )
    return bursts.replace(clipped=clipped_share(bursts))


def measured(form: AnyFormat, bursts: Bursts, frames: Frames) -> Bursts:
    """The bursts with their senders' flaws. One that is no frame shows only its carrier."""
    flaws = {
        name: (np.where(frames.found | (name == "shift_hz"), values, np.nan), variances)
        for name, (values, variances) in form.measure(bursts, frames).items()
    }
    return bursts.replace(measured=as_records(flaws))


@kernel
def _steady_means(samples: Array, firsts: Array, lasts: Array) -> Array:
    """Each stretch's mean, drawn toward zero as far as its scatter could explain it."""
    means = np.empty(len(firsts), np.complex64)
    for row in range(len(firsts)):
        idle = samples[firsts[row] : lasts[row]]
        step, mean, power = max(len(idle) // _DC_STRETCHES, 1), 0j, 1e-36
        for first in range(0, len(idle) if len(idle) > 3 else 0, step):
            count, total = min(step, len(idle) - first), 0j
            for at in range(count):
                total += idle[np.uint64(first + at)]
            mean += total * (1 / len(idle))
            power += (total.real**2 + total.imag**2) * step / (count * count * len(idle))
        steadiness = _DC_STRETCHES / 2 * (mean.real**2 + mean.imag**2) / power
        means[row] = mean * min(max(steadiness - 1, 0.0), 1.0)
    return means
