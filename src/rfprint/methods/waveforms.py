"""The conditioning shared by the methods that look at a burst's waveform."""

from dataclasses import dataclass
from typing import Any

from rfprint.bursts import Bursts, FrontEnd, Window
from rfprint.methods.base import Method
from rfprint.receiver import synchronized
from rfprint.signals import family
from rfprint.signals.keyed.waveforms import checked_window
from rfprint.support.arrays import Array
from rfprint.support.progress import log
from rfprint.support.units import format_si


@dataclass(eq=False, kw_only=True)
class WaveformMethod(Method):
    """A method over one window of every burst.

    ``window`` is (start, length) in samples at the working rate. The default is the known
    preamble, or else the start that all devices share, so that id bits are not learned.
    """

    window: tuple[int, int] | None = None

    def _fit_window(self, bursts: Bursts) -> None:
        self.signal_ = bursts.signal
        self.rate_ = family(self.signal_).working_rate(bursts)
        if self.window is None:
            window, reason = family(self.signal_).default_window(bursts, rate=self.rate_)
        else:
            window, reason = checked_window(bursts, self.window, rate=self.rate_), "as asked"
        self.window_ = [int(window.start), int(window.length)]
        self.window_reason_ = reason
        log.info("Window %d:%d at %s: %s", *self.window_, format_si(self.rate_, "S/s"), reason)

    def waveforms(self, bursts: Bursts) -> Array:
        """The conditioned window of each burst: complex64 (bursts, length)."""
        window = Window(*self.window_)
        bursts = synchronized(bursts, bursts.front_end.overridden_by(FrontEnd(self.signal_)))
        if self.equalize:
            return family(self.signal_).equalized(bursts, window=window)
        return family(self.signal_).condition(bursts, rate=self.rate_, window=window)

    def summary(self) -> dict[str, Any]:
        return {"window": self.window_, "window_reason": self.window_reason_}
