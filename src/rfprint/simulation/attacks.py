"""What an attacker makes of a sensor's bursts, real or simulated.

Each function gives a capture in which the victim's own receiver hears one copy of each burst, as
strong as the original and in as much noise.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.levels import MOST_CLIPPED
from rfprint.dsp.phasors import rotation
from rfprint.hardware.flaws import Hardware
from rfprint.hardware.transmitter import transmit
from rfprint.io import Capture
from rfprint.signals.ook_fsk.content import remade
from rfprint.simulation.channel import complex_normal
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between
from rfprint.support.errors import RfprintError

# A cheap transmitter that was never calibrated: its image lies about 33 dB down.
CHEAP_SDR = Hardware(iq_gain_db=0.25, iq_phase_deg=2, leakage_dbc=-30, phase_noise_deg=1)
_IDLE_S = 0.05
_KEYED = 0.01  # of full amplitude


def software_copy(bursts: Bursts, *, offset_hz: float = 0.0, seed: int = 0) -> Capture:
    """A flawless carrier, ``offset_hz`` from the victim's, keyed at the victim's own edges.

    It has the victim's clock, pulse widths and deviation. A burst that shows neither on-off nor
    frequency keying is left out.
    """
    return _heard(bursts, lambda index, _: remade(bursts, index, offset_hz), seed)


def resonator_copy(
    bursts: Bursts,
    *,
    offset_hz: float = 0.0,
    pull_hz: float = 0.0,
    pull_s: float = 100e-6,
    seed: int = 0,
) -> Capture:
    """A cheap resonator module, keyed as :func:`software_copy` is. Each pulse has a new phase.

    It starts each pulse ``pull_hz`` off its carrier, and settles with the time constant
    ``pull_s``. By default it has no impairment at all.
    """
    require_between("pull_s", pull_s, 1e-9, 1)

    def copy(index: int, rng: np.random.Generator) -> Array | None:
        if (sent := remade(bursts, index, offset_hz)) is None:
            return None
        rises = np.diff(np.abs(sent) > _KEYED, prepend=False) & (np.abs(sent) > _KEYED)
        pulse = np.cumsum(rises)
        since = np.arange(len(sent)) - np.r_[0, np.flatnonzero(rises)][pulse]
        settled = 1 - np.exp(-since / bursts.sample_rate[index] / pull_s)
        keyed: Array = sent * rotation(
            rng.random(pulse[-1] + 1)[pulse] + pull_hz * pull_s * settled
        )
        return keyed

    return _heard(bursts, copy, seed)


def replay(bursts: Bursts, *, sdr: Hardware = CHEAP_SDR, seed: int = 0) -> Capture:
    """The recorded samples, noise and all, sent again by ``sdr`` from the capture's centre."""

    def copy(index: int, rng: np.random.Generator) -> Array:
        recorded = bursts.row(index) - np.nan_to_num(bursts.dc[index])
        recorded /= math.sqrt(bursts.signal_power[index])
        normal = rng.standard_normal(len(recorded), np.float32)
        return transmit(recorded, sdr, rate=bursts.sample_rate[index], drive=1.0, normal=normal)

    return _heard(bursts, copy, seed)


def _heard(
    bursts: Bursts, copy: Callable[[int, np.random.Generator], Array | None], seed: int
) -> Capture:
    if len(set(bursts.sample_rate)) != 1:
        raise RfprintError("a copy needs bursts of one sample rate, and at least one")
    rng, rate = np.random.default_rng(seed), float(bursts.sample_rate[0])
    idle = np.zeros(math.ceil(_IDLE_S * rate), np.complex64)
    parts: list[Array] = [idle]
    for index in np.flatnonzero(np.isfinite(bursts.signal_power)).tolist():
        if (sent := copy(index, rng)) is not None:
            parts += [sent * math.sqrt(bursts.signal_power[index]), idle]
    samples = np.concatenate(parts, dtype=np.complex64)
    noise = float(np.nanmedian(bursts.noise_power * rate / bursts.bandwidth_hz))
    samples += math.sqrt(noise) * complex_normal(rng, len(samples))
    if np.median(bursts.clipped) > MOST_CLIPPED:
        rail = 0.8 * math.sqrt(np.nanmin(bursts.signal_power))
        samples = samples.view(np.float32).clip(-rail, rail).view(np.complex64)
    center = float(bursts.center_frequency[0])
    return Capture.from_samples(
        samples, sample_rate=rate, center_frequency=center if center > 0 else None, simulated=True
    )
