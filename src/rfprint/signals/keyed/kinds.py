"""A kind of burst: what all devices of one make send alike, whatever their ids and payloads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rfprint.dsp.ranks import middle
from rfprint.signals.keyed import timing
from rfprint.signals.keyed.pulses import learn_pull_share, phase_scatter
from rfprint.signals.keyed.symbols import (
    learn_period,
    learn_settling,
    read_symbols,
)
from rfprint.signals.keyed.views import View
from rfprint.support.arrays import Array

KEYINGS = {"ook": "on-off", "fsk": "FSK", "bpsk": "BPSK", "other": "unknown keying"}
# A scatter of phase of 6° rms from pulse to pulse: more than a receiver's oscillator adds.
FLAWLESS = 0.03


@dataclass(frozen=True)
class Kind:
    """The nominal form. What is NaN or empty was not learned, and is not asked of a burst."""

    name: str
    keying: str
    band_hz: float
    rate_hz: float  # at which it is measured
    symbol_s: float
    pulses_s: Array = field(default_factory=lambda: np.empty(0))
    gaps_s: Array = field(default_factory=lambda: np.empty(0))
    code: str = ""  # the line code; or where no timing was found, the keying that showed
    deviation_hz: float = math.nan
    length_s: float = math.nan
    packet_pulses: float = math.nan
    least_scatter: float = math.nan  # of the phase between pulses
    most_scatter: float = math.nan
    pull_share: float = 1.0  # of a pull at turn-on, which a pulse's early parts still show
    settling: float = 6.0  # the time constant of an FSK sender's pull, in symbols

    @classmethod
    def learn(cls, keying: str, views: Sequence[View]) -> Kind | None:
        """From bursts at one rate. ``None`` where they keep to no timing."""
        band_hz, rate_hz, length_s = np.median(
            [[v.band * v.rate, v.rate, v.length_s] for v in views], axis=0
        ).tolist()
        if keying == "other":
            shown = Counter(view.keying for view in views).most_common(1)[0][0]
            name = f"{KEYINGS[shown]}, {_rounded(band_hz / 1e3)} kHz wide"
            return cls(name, keying, band_hz, rate_hz, 1 / band_hz, code=shown, length_s=length_s)
        if keying == "ook":
            return cls._learn_pulses(views, band_hz, rate_hz, length_s)
        if math.isnan(symbol_s := learn_period(views, keying)):
            return None
        name = f"{KEYINGS[keying]}, {_rounded(1e-3 / symbol_s)} kBd"
        kind = cls(name, keying, band_hz, rate_hz, symbol_s, length_s=length_s)
        if keying != "fsk":
            return kind
        # One burst that describes itself needs no more than its deviation.
        settling = learn_settling(views, symbol_s) if len(views) > 1 else kind.settling
        read = [own for view in views if (own := read_symbols(view, keying, symbol_s, settling))]
        if not read:
            return None
        deviation_hz = float(np.median([own["deviation_hz"][0] for own in read]))
        name += f", ±{_rounded(deviation_hz / 1e3)} kHz"
        return replace(kind, name=name, deviation_hz=deviation_hz, settling=settling)

    @classmethod
    def _learn_pulses(
        cls, views: Sequence[View], band_hz: float, rate_hz: float, length_s: float
    ) -> Kind | None:
        views = [view for view in views if len(view.runs_s[0]) >= 3]
        if not (views := [view for view in views if view.clean] or views):
            return None
        nominal = timing.learn_lengths([view.runs_s for view in views])
        pulses, gaps = map(np.concatenate, zip(*(view.runs_s for view in views), strict=True))
        code = timing.line_code((pulses, gaps), nominal)
        symbol_s = float(timing.main_lengths(pulses, nominal[0])[0])
        packet = max(timing.packet_pulses(view.runs_s, nominal[1]) for view in views)
        scatter, noise = np.array([phase_scatter(view, nominal) for view in views]).T
        shown = scatter[noise < 0.2]
        least, most = np.quantile(shown, [0.1, 0.9]).tolist() if len(shown) else (math.nan,) * 2
        return cls(
            f"on-off, {code}, {_rounded(1e6 * symbol_s)} µs",
            *("ook", band_hz, rate_hz, symbol_s, *nominal, code),
            length_s=length_s,
            packet_pulses=math.nan if code == "level" else packet,
            least_scatter=least,
            most_scatter=most,
            pull_share=learn_pull_share(views, float(nominal[0][0])),
        )

    @cached_property
    def nominal(self) -> timing.Runs:
        return self.pulses_s, self.gaps_s

    @property
    def synthesised(self) -> bool:
        """Whether the oscillator runs on between pulses, as one locked to a crystal does."""
        return self.keying != "ook" or self.most_scatter < FLAWLESS


def measuring_rate(keying: str, rough: View) -> float:
    """A rate for such bursts: 32 samples in a short pulse show its edges, 3 a cycle its symbols."""
    if keying != "ook":
        return rough.rate
    return 32 / min(middle(side[side <= middle(side)]) for side in rough.runs_s)


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")
