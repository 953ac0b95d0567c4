"""Radios of one model, and recordings of them."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.hardware.flaws import Hardware
from rfprint.receiver import settle_front_end, stream_bursts
from rfprint.signals import FIRST
from rfprint.simulation.link import NOMINAL_LEVEL, Link, Listener, Radio, Stream, seeded
from rfprint.simulation.recorded import Recorded
from rfprint.simulation.recording import Recording
from rfprint.simulation.settings import configure, waveform_class
from rfprint.support.checks import require_between, whole_number
from rfprint.support.errors import RfprintError
from rfprint.support.progress import track

Device: TypeAlias = int | str  # a place in the fleet, or a name

MAX_DEVICES = 100_000
MAX_SESSION = 100_000
MAX_BURSTS = 10_000_000  # in one recording

_CALIBRATION_BURSTS = 12


class Fleet:
    """Radios of one model that send ``signal``: wifi, ble, modes, bpsk, ook or fsk.

    ``devices`` is how many are drawn from the ``preset`` (reference, harsh, restarting, or for
    bpsk paper); the default is 8, or the paper's 3. ``hardware`` and ``addresses`` state them
    instead, one for each. ``source`` holds recorded bursts to send in place of ideal ones. Further
    ``settings`` are fields of :class:`Conditions` and of the signal's class, such as
    ``flaw_drift`` or ``sample_rate``.

    More devices, sessions or bursts, or another SNR, change nothing else that is drawn.
    """

    def __init__(
        self,
        signal: str = FIRST,
        *,
        devices: int | None = None,
        seed: int = 0,
        preset: str = "reference",
        hardware: Sequence[Hardware] | None = None,
        addresses: Sequence[str] | None = None,
        source: Bursts | None = None,
        **settings: Any,
    ) -> None:
        self._usual = waveform_class(signal)
        self.signal, self.preset = signal, preset
        self.seed = whole_number("seed", seed, 0, 2**64)
        self.waveform, self.conditions = configure(self._usual, preset, source, settings)
        self._listed = self._usual.listed_hardware(preset, self.waveform.chain_rate)

        _require_each("hardware", hardware, Hardware)
        _require_each("addresses", addresses, str)
        counts = {len(each) for each in (hardware, addresses) if each is not None}
        counts |= set() if devices is None else {whole_number("devices", devices, 1, MAX_DEVICES)}
        if len(counts) > 1:
            raise RfprintError("devices, hardware and addresses disagree; give one for each device")
        count = counts.pop() if counts else len(self._listed) or 8
        self.radios = tuple(
            Radio(
                f"radio{index:02d}",
                self._draw_address(index) if addresses is None else addresses[index],
                self._draw_hardware(index, 0) if hardware is None else hardware[index],
                key=(index, 0),
            )
            for index in range(whole_number("devices", count, 1, MAX_DEVICES))
        )
        for address in addresses or ():
            self.waveform.check_address(address)
        self._named = {radio.name: radio for radio in self.radios}
        self.listener = Listener()

    def _draw_hardware(self, index: int, generation: int) -> Hardware:
        rng = seeded(self.seed, Stream.HARDWARE, index, generation)
        drawn = self._usual.draw_hardware(rng, self.waveform.chain_rate)
        if index < len(self._listed) and not generation:
            return self._listed[index].replace(carrier_ppm=drawn.carrier_ppm)
        return drawn

    def _draw_address(self, index: int) -> str:
        # An odd step visits every value of the low bits, so no two addresses are alike.
        first, step = seeded(self.seed, Stream.ADDRESS).integers(2**40, size=2).tolist()
        return self.waveform.address((first + index * (step | 1)) % 2**40)

    @property
    def names(self) -> list[str]:
        return list(self._named)

    def __len__(self) -> int:
        return len(self.radios)

    def __iter__(self) -> Iterator[Radio]:
        return iter(self.radios)

    def __getitem__(self, device: Device) -> Radio:
        if isinstance(device, Integral) and -len(self) <= int(device) < len(self):
            return self.radios[int(device)]
        if device not in self._named:
            raise RfprintError(
                f"the fleet has no device {device!r}; give a name such as {self.radios[0].name}, "
                f"or 0 to {len(self) - 1}"
            )
        return self._named[str(device)]

    def __repr__(self) -> str:
        return f"<Fleet of {len(self)} {self.signal} radios: {self.preset}, seed {self.seed}>"

    def with_clone(self, victim: Device, *, hardware: Hardware | None = None) -> Fleet:
        """This fleet and, last, a radio named ``clone-of-VICTIM``.

        It has hardware of its own, but bears the victim's address and its crystal equals the
        victim's in each session, so that carrier and clock both agree.
        """
        copied = self[victim]
        index = copied.key[0]
        generation = sum(radio.key[0] == index for radio in self)
        own = hardware or self._draw_hardware(index, generation)
        clone = Radio(
            f"clone{generation if generation > 1 else ''}-of-{copied.name}",
            copied.address,
            own.replace(carrier_ppm=copied.hardware.carrier_ppm),
            key=(index, generation),
            victim=copied,
        )
        larger = copy.copy(self)
        larger.radios, larger._named = (*self.radios, clone), self._named | {clone.name: clone}
        return larger

    def heard_by(self, receiver: int, *, hardware: Hardware | None = None) -> Fleet:
        """This fleet as the receiver of that number hears it, from a place of its own.

        Its crystal and IQ imbalance are drawn, or are those of ``hardware``. Until now the
        receiver was perfect.
        """
        number = whole_number("receiver", receiver, 0, MAX_DEVICES)
        rng = seeded(self.seed, Stream.LISTENER, number)
        ppm, gain_db, phase_deg = rng.uniform(-1, 1, 3).tolist()
        drawn = Hardware(carrier_ppm=20 * ppm, iq_gain_db=0.4 * gain_db, iq_phase_deg=3 * phase_deg)
        heard = copy.copy(self)
        heard.listener = Listener(f"receiver{number:02d}", hardware or drawn, (number,))
        return heard

    def link(self, device: Device, *, session: int = 0) -> Link:
        """A device in one session: its ``hardware``, ``carrier_hz`` and ``level`` that day."""
        session = whole_number("session", session, 0, MAX_SESSION)
        return Link(self[device], session, self.waveform, self.conditions, self.seed, self.listener)

    def record(
        self, device: Device, *, session: int = 0, count: int | None = None, snr_db: float = 30.0
    ) -> Recording:
        """``count`` bursts of one device, with the signal's idle gap before, between and after.

        ``snr_db`` is the received power while keyed over the noise in the signal's band.
        """
        link, gap_s = self.link(device, session=session), self.waveform.gap_s
        numbers = range(self.burst_count(count))
        durations_s = [self.waveform.duration_s(link.sender, number) for number in numbers]
        *times_s, end_s = (gap_s + np.cumsum([0, *np.add(durations_s, gap_s)])).tolist()
        return Recording(
            [(time_s, link) for time_s in times_s],
            name=f"{link.radio.name}/{session_name(session)}",
            duration_s=end_s + link.reach / self.waveform.sample_rate,
            level=link.level,
            snr_db=snr_db,
            key=(*link.radio.key, link.session),
        )

    def record_shared(
        self,
        schedule: Iterable[tuple[float, Device]],
        *,
        session: int = 0,
        snr_db: float = 30.0,
        duration_s: float | None = None,
        reuse_noise: bool = False,
    ) -> Recording:
        """One channel on which each (time in seconds, device) of ``schedule`` starts a burst.

        ``snr_db`` holds at the nominal level, from which each device's own differs. Bursts may
        collide. By default the recording ends one gap after the last. ``reuse_noise`` cuts noise
        from a pool at random, which makes long idle stretches many times cheaper.
        """
        links: dict[str, Link] = {}
        turns: list[tuple[float, Link]] = []
        for time_s, device in schedule:
            require_between("a burst's time", time_s, 0, 1e6)
            require_between("the number of bursts", len(turns) + 1, 1, MAX_BURSTS)
            name = self[device].name
            if name not in links:
                links[name] = self.link(name, session=session)
            turns.append((time_s, links[name]))
        if not turns:
            raise RfprintError("the schedule is empty; give pairs of time and device")
        if duration_s is None:
            last_s = max(time_s for time_s, _ in turns)
            duration_s = last_s + 1.02 * self.waveform.longest_s + self.waveform.gap_s
        require_between("duration_s", duration_s, 0, 2e6)
        return Recording(
            turns,
            name=f"shared/{session_name(session)}",
            duration_s=duration_s,
            level=NOMINAL_LEVEL,
            snr_db=snr_db,
            key=(MAX_DEVICES, 0, session),
            reuse_noise=reuse_noise,
        )

    def turns(
        self,
        devices: Sequence[Device] | None = None,
        *,
        count: int,
        start_s: float | None = None,
        period_s: float | None = None,
    ) -> list[tuple[float, Device]]:
        """A schedule in which ``devices`` (by default all) take turns, ``count`` bursts each.

        A burst starts every ``period_s``; by default bursts are one idle gap apart.
        """
        order = list(self.names if devices is None else devices)
        total = whole_number(
            "the number of bursts", self.burst_count(count) * len(order), 1, MAX_BURSTS
        )
        start_s = self.waveform.gap_s if start_s is None else start_s
        period_s = period_s or self.waveform.longest_s + self.waveform.gap_s
        return [(start_s + turn * period_s, order[turn % len(order)]) for turn in range(total)]

    def bursts(
        self,
        *,
        sessions: int | Iterable[int] = (0,),
        count: int | None = None,
        snr_db: float = 30.0,
        devices: Sequence[Device] | None = None,
        front_end: FrontEnd | None = None,
    ) -> Bursts:
        """What the signal family's detector finds in a recording of each device and session.

        ``sessions`` is their numbers, or how many from 0. ``count`` bursts are sent in each, of
        which the detector may miss some. Pass a model's ``front_end`` to cut them as it does.
        """
        names = self.names if devices is None else [self[device].name for device in devices]
        pairs = [(name, session) for name in names for session in session_numbers(sessions)]
        count = self.burst_count(count)
        front_end = FrontEnd(signal=self.signal).overridden_by(front_end or FrontEnd())
        few = min(count, _CALIBRATION_BURSTS)
        looks = [
            self.record(name, session=session, count=few, snr_db=snr_db).capture
            for name, session in pairs[:: math.ceil(len(pairs) / 4) or 1]
        ]
        front_end = settle_front_end(looks, front_end)
        parts = []
        with track("Simulating", len(pairs)) as advance:
            for name, session in pairs:
                capture = self.record(name, session=session, count=count, snr_db=snr_db).capture
                found = stream_bursts(capture, front_end, advance)
                parts += [
                    each.replace(device=name, session=session_name(session)) for each in found
                ]
        return Bursts.concatenate(parts).replace(front_end=front_end, receiver=self.listener.name)

    def burst_count(self, count: int | None) -> int:
        """``count``, checked; by default one that suits the signal, or each source burst once."""
        if count is not None:
            return whole_number("the number of bursts", count, 1, MAX_BURSTS)
        if isinstance(self.waveform, Recorded):
            return len(self.waveform.source)
        return self.waveform.default_count


def session_name(session: int) -> str:
    return f"day{session:02d}"


def session_numbers(sessions: int | Iterable[int]) -> list[int]:
    """The sessions listed, or so many from 0."""
    if not isinstance(sessions, Iterable):
        return list(range(whole_number("sessions", sessions, 1, MAX_SESSION)))
    numbers = [whole_number("session", session, 0, MAX_SESSION) for session in sessions]
    if not numbers or len(set(numbers)) < len(numbers):
        raise RfprintError(f"the sessions are {numbers}; list at least one, and each only once")
    return numbers


def _require_each(name: str, values: object, kind: type) -> None:
    """Accept ``None``, or a list of values of one kind."""
    listed = isinstance(values, Sequence) and not isinstance(values, str)
    if values is not None and not (listed and all(isinstance(each, kind) for each in values)):  # type: ignore[attr-defined]
        raise RfprintError(f"{name} must be a list with one {kind.__name__} for each device")
