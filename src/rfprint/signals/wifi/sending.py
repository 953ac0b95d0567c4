"""The frames that a simulated Wi-Fi radio sends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rfprint.signals.sending import Ideal, Sender, Waveform, faded_gate
from rfprint.signals.wifi import coding, dsss, mac, transmit
from rfprint.support.checks import require_between, whole_number
from rfprint.support.errors import require_choice


@dataclass(frozen=True, kw_only=True)
class WifiFrame(Waveform):
    """Data frames with random payloads: 802.11b at 1 or 2 Mb/s, 802.11n if ``mcs`` is given."""

    default_count = 100
    _OVERSAMPLING = 4
    _OVERHEAD = transmit.HEADER_OCTETS + transmit.CHECKSUM_OCTETS

    sample_rate: float = 40e6
    center_frequency: float = 5.18e9
    gap_s: float = 16e-6
    mbps: int = 12
    mcs: int | None = None
    short_preamble: bool = False  # at 2 Mb/s
    octets: int = 32  # of the whole frame
    drive: float = 0.4  # rms

    def __post_init__(self) -> None:
        require_choice(
            "rate in Mb/s",
            str(whole_number("mbps", self.mbps, 1, 54)),
            list(map(str, [*dsss.SPREAD_MBPS, *coding.LEGACY_MODES])),
        )
        whole_number("mcs", 0 if self.mcs is None else self.mcs, 0, len(coding.HT_MODES) - 1)
        whole_number("octets", self.octets, self._OVERHEAD, mac.MAX_OCTETS)
        require_between("drive", self.drive, 0, 1)
        super().__post_init__()

    @property
    def chain_rate(self) -> float:
        return self._OVERSAMPLING * 20e6

    @property
    def bandwidth_hz(self) -> float:
        return 20e6

    @property
    def _spread(self) -> bool:
        return self.mcs is None and self.mbps in dsss.SPREAD_MBPS

    @property
    def tail_s(self) -> float:
        return 1e-6 * self._spread

    @cached_property
    def longest_s(self) -> float:
        if self._spread:
            form = dsss.SHORT if self.short_preamble else dsss.LONG
            return 1e-6 * (form.data_start + 8 * self.octets / self.mbps)
        if self.mcs is None:
            return 20e-6 + 4e-6 * coding.LEGACY_MODES[self.mbps].symbols(self.octets)
        return 36e-6 + 4e-6 * coding.HT_MODES[self.mcs].symbols(self.octets)

    def address(self, number: int) -> str:
        # 02 marks an address as locally administered, so it is no maker's.
        return "02:" + number.to_bytes(5).hex(":")

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        size = 1 + self.octets - self._OVERHEAD
        drawn = np.stack(
            [
                sender.payload_rng(number).integers(256, size=size, dtype=np.uint8)
                for number in numbers
            ]
        )
        frames = transmit.data_frames(sender.address, drawn[:, 1:], sequence=np.array(numbers))
        if self._spread:
            spread = partial(
                dsss.modulate,
                mbps=self.mbps,
                short_preamble=self.short_preamble,
                oversampling=self._OVERSAMPLING,
            )
            samples, lead = np.stack([*map(spread, frames)]), dsss.SYMBOL * self._OVERSAMPLING
            return Ideal(samples, faded_gate(samples.shape[1], lead), self.drive, lead)
        samples = transmit.modulate(
            frames,
            mbps=self.mbps,
            mcs=self.mcs,
            oversampling=self._OVERSAMPLING,
            scrambler=drawn[:, 0] % 127 + 1,
        )
        gate = faded_gate(samples.shape[1], 2 * self._OVERSAMPLING)
        return Ideal(samples, gate, self.drive, lead=self._OVERSAMPLING - 1)
