"""Channel widths. One of 10 or 5 MHz is a 20 MHz one whose clock is two or four times slower."""

from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.signals.wifi.preamble import RATE
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.units import format_si

WIDTHS_HZ = (RATE, RATE / 2, RATE / 4)
NEAR_CENTER_HZ = 0.5e6  # a carrier within this much needs no tuning to be found
_MEASURED_RATE = 1 - 1e-4  # a driver may report the rate that it measured


class Channel(NamedTuple):
    offset_hz: float  # from the capture's centre
    width_hz: float


def holds_channel(sample_rate: float, width_hz: float = WIDTHS_HZ[-1]) -> bool:
    return sample_rate >= width_hz * _MEASURED_RATE


def has_room(sample_rate: float, width_hz: float) -> bool:
    """Whether a capture also holds the channel a quarter of a width from this one."""
    return sample_rate > 1.2 * width_hz


def widest(sample_rate: Array | float) -> Array:
    """The widest channel that a capture can hold."""
    if np.isnan(sample_rate).any():
        raise RfprintError("the sample rate is unknown; give it with --rate")
    if not holds_channel(lowest := float(np.min(sample_rate, initial=np.inf))):
        raise RfprintError(
            f"{format_si(lowest, 'S/s')} cannot hold a Wi-Fi channel; "
            "record at 20 MS/s or more, correct --rate, or use --signal any"
        )
    return np.select([sample_rate >= width * _MEASURED_RATE for width in WIDTHS_HZ], WIDTHS_HZ)


def widths(bursts: Bursts) -> Array:
    """Each burst's channel width. A row that states none is taken to fill its capture."""
    if (bursts.bandwidth_hz == RATE).all():
        return bursts.bandwidth_hz
    stated = np.isin(bursts.bandwidth_hz, WIDTHS_HZ)
    return np.where(stated, bursts.bandwidth_hz, widest(bursts.sample_rate))


def at_full_clock(bursts: Bursts) -> Bursts:
    """The same samples, relabelled as a 20 MHz channel's, which is all that the rest knows."""
    speed = RATE / widths(bursts)
    if (speed == 1).all():
        return bursts
    return bursts.replace(
        sample_rate=bursts.sample_rate * speed,
        carrier_hz=bursts.carrier_hz * speed,
        bandwidth_hz=RATE,
    )


def channel_offsets(carrier_hz: Array) -> Array:
    """Where each carrier's channel lies, roughly: 0 for one at the capture's centre or unknown."""
    rounded = np.round(carrier_hz / NEAR_CENTER_HZ) * NEAR_CENTER_HZ
    return np.where(np.abs(carrier_hz) > NEAR_CENTER_HZ, rounded, 0)


def remarks(bursts: Bursts) -> list[str]:
    """What a user may not expect of the channels that these bursts were found on."""
    said = []
    if bursts.swapped.any():
        said.append("I and Q are exchanged in this capture; they were put back.")
    for width_hz in np.intersect1d(bursts.bandwidth_hz, WIDTHS_HZ[1:]).tolist():
        rate = bursts.sample_rate[bursts.bandwidth_hz == width_hz][0] * RATE / width_hz
        said.append(
            f"The frames are on a {width_hz / 1e6:g} MHz channel; if they are ordinary 20 MHz "
            f"ones, try --rate {rate / 1e6:g}M."
        )
    for offset_mhz in np.unique(np.round(channel_offsets(bursts.carrier_hz) / 1e6)).tolist():
        if offset_mhz:
            said.append(f"A channel lies {offset_mhz:+g} MHz from the capture's centre.")
    return said
