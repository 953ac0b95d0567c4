"""The sample rate at which a capture's frames fit best, for one whose stated rate is in doubt."""

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.signals.wifi.channels import holds_channel
from rfprint.signals.wifi.detection import PreambleDetector, calibrate
from rfprint.signals.wifi.preamble import RATE
from rfprint.support.arrays import Array

_COMMON_RATES = (20e6, 25e6, 30e6, 30.72e6, 32e6, 40e6, 50e6, 56e6, 61.44e6, 80e6, 100e6)
_CHANCE_FIT_DB = 6.0  # another signal, read at some rate, can fit a preamble this well
_LOWEST_MISTAKEN_RATE = 1e6  # nobody takes a Wi-Fi capture for one slower than this


def likelier_rate(samples: Array, stated: float | None) -> float | None:
    """A common rate that suits the frames in ``samples`` clearly better than the stated one."""
    if stated and stated < _LOWEST_MISTAKEN_RATE:
        return None
    merit = {}
    if stated and holds_channel(stated):
        merit[stated] = _merit(_found(samples, stated, hasty=False).snr_db)
    for rate in set(_COMMON_RATES) - {stated}:
        bursts = _found(samples, rate, hasty=True)
        # A narrower channel is no reason to doubt a stated rate, nor to guess a higher one.
        merit[rate] = _merit(bursts.snr_db[bursts.bandwidth_hz == RATE])
    best = max(merit, key=lambda rate: merit[rate])
    return best if merit[best] > 1.5 * merit.get(stated or 0, 0) else None


def _found(samples: Array, rate: float, *, hasty: bool) -> Bursts:
    detector = PreambleDetector(rate, calibrate([], FrontEnd()), hasty=hasty)
    return Bursts.concatenate([detector.push(samples), detector.flush()])


def _merit(snr_db: Array) -> float:
    """A nearly right rate finds the frames too, but fits them worse."""
    return float(np.minimum(snr_db[snr_db > _CHANCE_FIT_DB], 60).sum())
