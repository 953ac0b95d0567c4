"""The frames that a simulated Wi-Fi radio sends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rfprint.signals.modulator import Ideal, Sender, Waveform, faded_gate
from rfprint.signals.wifi import coding, dsss, mac, transmit
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between, whole_number
from rfprint.support.errors import RfprintError, require_choice

_ANNOUNCING = ("beacon", "probe response")
_FRAME_TYPES = ("data", "deauthentication", "disassociation", *_ANNOUNCING)


@dataclass(frozen=True, kw_only=True)
class WifiFrame(Waveform):
    """Frames with random payloads: 802.11b at 1 or 2 Mb/s, 802.11n if ``mcs`` is given."""

    default_count = 100
    _OVERHEAD = transmit.HEADER_OCTETS + transmit.CHECKSUM_OCTETS

    sample_rate: float = 40e6
    center_frequency: float = 5.18e9
    gap_s: float = 16e-6
    mbps: int = 12
    mcs: int | None = None
    short_preamble: bool = False  # at 2 Mb/s
    amendment: str | None = None  # ac or ax
    chains: int = 1
    width_mhz: int = 20
    primary: int = 0  # the 20 MHz of that width to which the capture is tuned, from the lowest
    bssids: int = 1  # addresses that a radio takes in turn
    frame_type: str = "data"
    ssid: str = "lab"  # that a beacon or a probe response announces
    octets: int = 32  # of the whole frame, if its type needs no more
    drive: float = 0.4  # rms

    def __post_init__(self) -> None:
        require_choice(
            "rate in Mb/s",
            str(whole_number("mbps", self.mbps, 1, 54)),
            list(map(str, [*dsss.SPREAD_MBPS, *coding.LEGACY_MODES])),
        )
        whole_number("mcs", 0 if self.mcs is None else self.mcs, 0, len(coding.HT_MODES) - 1)
        whole_number("octets", self.octets, self._OVERHEAD, mac.MAX_OCTETS)
        require_choice("amendment", self.amendment or "ac", transmit.AMENDMENTS)
        require_choice("frame type", self.frame_type, _FRAME_TYPES)
        require_choice("width in MHz", str(self.width_mhz), list(map(str, coding.TONE_ROTATIONS)))
        whole_number("chains", self.chains, 1, len(coding.LEGACY_SHIFTS))
        whole_number("primary", self.primary, 0, self.width_mhz // 20 - 1)
        whole_number("bssids", self.bssids, 1, 16)
        require_between("the octets of an SSID", len(str(self.ssid).encode()), 0, mac.LONGEST_SSID)
        if self._spread and (self.chains, self.width_mhz) != (1, 20):
            raise RfprintError("802.11b is sent from one chain over 20 MHz; give mbps=6 or more")
        if self.width_mhz > 40 and self.mcs is not None and not self.amendment:
            raise RfprintError("802.11n is 40 MHz wide at most; give amendment=ac")
        require_between("drive", self.drive, 0, 1)
        super().__post_init__()

    @property
    def _oversampling(self) -> int:
        return 4 * self.width_mhz // 20

    @cached_property
    def _opening(self) -> Array:
        """Of each frame's body."""
        opening = mac.announcement(str(self.ssid)) * (self.frame_type in _ANNOUNCING)
        return np.frombuffer(opening, np.uint8)

    @property
    def _octets(self) -> int:
        return max(self.octets, self._OVERHEAD + len(self._opening))

    @property
    def chain_rate(self) -> float:
        return self._oversampling * 20e6

    @property
    def bandwidth_hz(self) -> float:
        return 20e6

    @property
    def _spread(self) -> bool:
        return self.mcs is None and not self.amendment and self.mbps in dsss.SPREAD_MBPS

    @property
    def tail_s(self) -> float:
        return 1e-6 * self._spread

    @cached_property
    def longest_s(self) -> float:
        if self._spread:
            form = dsss.SHORT if self.short_preamble else dsss.LONG
            return 1e-6 * (form.data_start + 8 * self._octets / self.mbps)
        return transmit.duration_s(
            self._octets, mbps=self.mbps, mcs=self.mcs, amendment=self.amendment
        )

    def address(self, number: int) -> str:
        # 02 marks an address as locally administered, so it is no maker's.
        return "02:" + number.to_bytes(5).hex(":")

    def borne(self, sender: Sender, number: int) -> str:
        # As in a multiple BSSID set, they count on in the last bits.
        last = (int(sender.address[-2:], 16) + number % self.bssids) % 256
        return f"{sender.address[:-2]}{last:02x}"

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        size = 1 + self._octets - self._OVERHEAD
        drawn = np.stack(
            [
                sender.payload_rng(number).integers(256, size=size, dtype=np.uint8)
                for number in numbers
            ]
        )
        drawn[:, 1 : 1 + len(self._opening)] = self._opening
        frames = np.concatenate([
            transmit.data_frames(
                self.borne(sender, number), body[None], sequence=number, frame_type=self.frame_type
            )
            for number, body in zip(numbers, drawn[:, 1:], strict=True)
        ])  # fmt: skip
        if self._spread:
            spread = partial(
                dsss.modulate,
                mbps=self.mbps,
                short_preamble=self.short_preamble,
                oversampling=self._oversampling,
            )
            samples, lead = np.stack([*map(spread, frames)]), dsss.SYMBOL * self._oversampling
            return Ideal(samples, faded_gate(samples.shape[1], lead), self.drive, lead)
        samples, *others = (
            transmit.modulate(
                frames,
                mbps=self.mbps,
                mcs=self.mcs,
                oversampling=self._oversampling,
                scrambler=drawn[:, 0] % 127 + 1,
                amendment=self.amendment,
                width_mhz=self.width_mhz,
                chains=self.chains,
                chain=chain,
            )
            for chain in range(self.chains)
        )
        gate = faded_gate(samples.shape[1], 2 * self._oversampling)
        oscillator_hz = 1e6 * (self.width_mhz / 2 - 10 - 20 * self.primary)
        return Ideal(samples, gate, self.drive, self._oversampling - 1, others, oscillator_hz)
