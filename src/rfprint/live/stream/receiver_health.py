"""Noticing that the receiver has gone deaf: dead, clipping all the time, or under a jammer."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from rfprint.dsp.spectra import mean_power
from rfprint.io.blocks import Block
from rfprint.model import Model
from rfprint.support.arrays import Array
from rfprint.support.events import health
from rfprint.support.health import Health
from rfprint.support.units import format_si

# A fault must fill nine tenths of a span that is longer than any press of a button. It is over
# once most of a span's last quarter is sound.
_SPAN_S, _MOST = 10.0, 0.9
_LOOKS, _LEAST_LOOKS, _LOOK_SAMPLES = 200, 4, 512
_CLIPPED_SHARE = 0.02
_RAISED_DB, _RECOVERED_DB = 12.0, 6.0  # the first costs three quarters of the range
_FULL_DB = -25.0  # where no floor is known: no usable gain lets noise fill so much of a converter
# The usual floor follows a quiet span by this share, but rises by 1 dB an hour at most: weather and
# warmth take hours, and a jammer must not creep in.
_FOLLOWING, _MOST_RISE_DB = 0.01, _SPAN_S / 3600
_CHANNEL_HZ, _CHANNEL_LOOKS = 25e3, 24  # either side of a sensor's carrier
_HARMLESS_S = 3600.0  # after which a floor over which every device is heard is the usual one

Heard = Mapping[str, tuple[float, float]]  # each device's latest time in the stream, and its SNR


class ReceiverHealth:
    """Takes short looks at a stream, and holds its floor against the usual one."""

    def __init__(
        self, health: Health, model: Model, sample_rate: float, gain_db: float | None
    ) -> None:
        self.floor_db: float | None = None
        self._health, self._rate, self._gain_db = health, sample_rate, gain_db
        density = model.noise_density
        self._usual_db = 10 * math.log10(density * sample_rate) if density else None
        self._usual_snr_db = {
            str(device): float(snr_db)
            for table in (scorer.enrolment for scorer in model.roster.kinds.values())
            for device, snr_db in zip(table.device, table.snr_db, strict=True)
        }
        self._seen_here = False  # else the usual floor is only that of the training captures
        self._accepting = _differ(gain_db, model.front_end.gain_db)
        self._stride = max(round(sample_rate * _SPAN_S / _LOOKS), _LOOK_SAMPLES)
        self._next, self._judged_any, self._raised_s = 0, False, math.inf
        self._looks: list[tuple[int, float, float]] = []  # position, power, share clipped
        self._kept: deque[tuple[float, Array]] = deque(maxlen=3 * _LOOKS)  # with their times

    @property
    def fault(self) -> str | None:
        return self._health.fault_of(self)

    def stored(self) -> dict[str, Any]:
        return {
            "usual_floor_db": self._usual_db if self._seen_here else None,
            "usual_snr_db": self._usual_snr_db,
            "gain_db": self._gain_db,
        }

    def resume(self, stored: Mapping[str, Any]) -> None:
        """Expect what an earlier watch heard, which knew this place better than the model."""
        if stored.get("usual_floor_db") is not None:
            wider_db = 10 * math.log10(self._rate / stored.get("sample_rate", self._rate))
            self._usual_db, self._seen_here = stored["usual_floor_db"] + wider_db, True
            self._accepting = _differ(self._gain_db, stored.get("gain_db"))
        self._usual_snr_db |= {k: v for k, v in stored.get("usual_snr_db", {}).items() if v}

    def accept_floor(self) -> None:
        """Take the floor as it is for the usual one."""
        if self.fault == "raised_floor":
            self._adopt()
        elif not self._judged_any:
            self._accepting = True

    def look(self, block: Block) -> None:
        """Safe beside :meth:`judge` in another thread."""
        first = max(self._next - block.position, 0)
        for start in range(first, len(block.samples), self._stride):
            samples = block.samples[start : start + _LOOK_SAMPLES]
            if len(samples) < _LOOK_SAMPLES // 8:
                break
            parts = np.abs(np.ascontiguousarray(samples).view(np.float32))
            clipped = np.count_nonzero(parts > 0.99) / len(parts) * (parts.max() <= 1)
            moved = samples.astype(np.complex128) - samples[0]
            power = mean_power(moved) - abs(moved.sum() / len(moved)) ** 2
            self._looks.append((block.position + start, power, clipped))
            self._next = block.position + start + self._stride
            if len(samples) == _LOOK_SAMPLES:
                self._kept.append(((block.position + start) / self._rate, samples.copy()))

    @property
    def usual_db(self) -> float | None:
        """The floor to expect, unless a new gain has yet to show its own."""
        return None if self._accepting else self._usual_db

    def channel_db(self, carrier_hz: float, until_s: float, span_s: float) -> float:
        """What lies on a carrier for most of a span, as the floor that a band of it would be."""
        looks = [each for at_s, each in self._kept.copy() if until_s - span_s <= at_s <= until_s]
        if len(looks) < _LEAST_LOOKS:
            return math.nan
        chosen, window = (
            np.array(looks[:: 1 + len(looks) // _CHANNEL_LOOKS]),
            np.hanning(_LOOK_SAMPLES),
        )
        spectra = np.abs(np.fft.fft((chosen - chosen.mean(1, keepdims=True)) * window)) ** 2
        offsets_hz = np.abs(np.fft.fftfreq(_LOOK_SAMPLES, 1 / self._rate) - carrier_hz)
        near = offsets_hz <= max(_CHANNEL_HZ, offsets_hz.min())
        return 10 * math.log10(
            np.quantile(spectra[:, near].mean(1), 0.25) / (window @ window) + 1e-30
        )

    def due(self, position: int, *, final: bool) -> bool:
        """Whether the stream up to ``position`` holds a span to judge."""
        looks = self._looks
        if len(looks) >= _LOOKS:
            return looks[_LOOKS - 1][0] < position
        return final and not self._judged_any and len(looks) >= _LEAST_LOOKS

    def judge(self, heard: Heard, expected: Collection[str]) -> None:
        """Judge the span that is :meth:`due`. The ``expected`` devices should be on the air."""
        span, self._looks[:_LOOKS] = self._looks[:_LOOKS], []
        self._judged_any = True
        if len(span) < _LOOKS and heard:  # a short recording may be all signal
            return
        positions, power, clipped = np.transpose(span)
        began_s, ended_s = positions[[0, -1]] / self._rate
        lately = {name: snr_db for name, (at_s, snr_db) in heard.items() if at_s >= began_s}
        dead, clipping = (power == 0) & (not lately), clipped > _CLIPPED_SHARE
        floor = np.quantile(power[~dead], 1 - _MOST) if not dead.all() else 0.0
        self.floor_db = 10 * math.log10(floor) if floor else None
        margin_db = _RECOVERED_DB if self.fault == "raised_floor" else _RAISED_DB
        limit_db = _FULL_DB if self._usual_db is None else self._usual_db + margin_db
        raised = ~clipping & (power > 10 ** (limit_db / 10))
        if np.mean(deaf := dead | clipping | raised) >= _MOST:
            shares = {
                "dead": dead.mean(),
                "clipping": clipping.mean(),
                "raised_floor": raised.mean(),
            }
            kind = max(shares, key=shares.__getitem__)
            self._raised_s = min(self._raised_s, began_s) if kind == "raised_floor" else math.inf
            if kind == "raised_floor" and self._explained(heard, expected, ended_s):
                self._adopt()
            else:
                self._report(kind)
        elif not self.fault or np.mean(deaf[-_LOOKS // 4 :]) < 0.5:
            self._recover("The receiver can hear again.")
            within = {name: db for name, db in lately.items() if heard[name][0] <= ended_s}
            self._follow(within if np.mean(deaf) < 1 - _MOST else {})

    def _explained(self, heard: Heard, expected: Collection[str], now_s: float) -> bool:
        """More gain lifts the devices with the floor, and leaves their SNR. A jammer takes it."""
        losses_db = [
            self._usual_snr_db.get(name, snr_db) - snr_db
            for name, (at_s, snr_db) in heard.items()
            if name in expected
            and at_s >= max(self._raised_s + _SPAN_S * (1 - _MOST), now_s - _HARMLESS_S)
        ]
        if self._accepting or not losses_db:
            return self._accepting
        if len(losses_db) == len(expected) and now_s - self._raised_s > _HARMLESS_S:
            return True
        return 2 * len(losses_db) >= len(expected) and statistics.median(losses_db) < _RECOVERED_DB

    def _adopt(self) -> None:
        self._usual_db, self._seen_here, self._accepting = self.floor_db, True, False
        self._recover("The higher noise floor is taken as the usual one.")

    def _follow(self, snrs_db: Mapping[str, float]) -> None:
        if self.floor_db is None:
            return
        if self._usual_db is None or self._accepting or not self._seen_here:
            self._adopt()
        else:
            self._usual_db += min(_FOLLOWING * (self.floor_db - self._usual_db), _MOST_RISE_DB)
        if self.floor_db < (self._usual_db or 0.0) + _RECOVERED_DB:
            self._usual_snr_db |= snrs_db

    def _recover(self, message: str) -> None:
        self._raised_s = math.inf
        self._health.recover(self, health("recovered", message, fault=self.fault))

    def _report(self, kind: str) -> None:
        floor_db, usual_db = self.floor_db or 0.0, self._usual_db
        above = "" if usual_db is None else f", {floor_db - usual_db:.0f} dB too high"
        message = {
            "dead": "The samples are constant, so the receiver is dead; restart it.",
            "clipping": "The receiver is clipping all the time; lower the gain, or look for a "
            "jammer.",
            "raised_floor": f"The noise floor is at {floor_db:.0f} dBFS{above}: a jammer or "
            "interference may be hiding devices. If you raised the gain, acknowledge raised_floor.",
        }[kind]
        fault = health(kind, message, floor_db=self.floor_db, usual_floor_db=usual_db)
        self._health.fail(self, fault)


def check_band(
    board: Health, model: Model, center_hz: float | None, sample_rate: float
) -> dict[str, float]:
    """Name the devices that a receiver so tuned cannot hear. Gives the others' carriers in it."""
    if not center_hz:
        described = model.describe()["devices"] if model.digests else ()
        return {each["name"]: each["fingerprint"]["carrier_hz"] for each in described}
    nearest_hz = {
        name: min((each - center_hz for each in own), key=abs)
        for name, own in model.frequencies_hz.items()
        if own
    }
    if outside := [name for name, hertz in nearest_hz.items() if abs(hertz) > sample_rate / 2]:
        listed = ", ".join(f"{n} at {format_si(center_hz + nearest_hz[n], 'Hz')}" for n in outside)
        low, high = (format_si(center_hz + side * sample_rate / 2, "Hz") for side in (-1, 1))
        message = f"Only {low} to {high} is heard, so these are not guarded: {listed}."
        board.fail(check_band, health("out_of_band", message, devices=outside))
    else:
        again = health("recovered", "Every device is within the band.", fault="out_of_band")
        board.recover(check_band, again)
    return {name: hertz for name, hertz in nearest_hz.items() if name not in outside}


def _differ(gain_db: float | None, earlier_db: float | None) -> bool:
    return None not in (gain_db, earlier_db) and gain_db != earlier_db
