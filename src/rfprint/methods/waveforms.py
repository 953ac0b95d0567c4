"""The conditioning shared by the methods that look at a burst's waveform."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rfprint.bursts import Bursts, FrontEnd, Window
from rfprint.methods.base import Method
from rfprint.methods.folds import subsample
from rfprint.receiver import synchronized
from rfprint.signals import family
from rfprint.signals.generic.windows import checked_window
from rfprint.support.arrays import Array
from rfprint.support.errors import require_choice
from rfprint.support.progress import log
from rfprint.support.units import format_si

PRESETS = ("tuned", "paper")
_CHECKED_BURSTS = 100
_LEAST_FIT = 0.8  # of the training bursts; a classifier with any hold on them names more


@dataclass(eq=False, kw_only=True)
class WaveformMethod(Method):
    """A method over one window of every burst.

    ``window`` is (start, length) in samples at the working rate. The default is the known
    preamble, or else the start that all devices share, so that id bits are not learned.
    A parameter that is None takes the value that training chooses, or with ``preset="paper"``
    the value that leaves the published method without our additions.
    """

    paper: ClassVar[dict[str, Any]] = {}

    window: tuple[int, int] | None = None
    preset: str = "tuned"

    def setting(self, name: str) -> Any:
        """A parameter as it was stated, or else as training settled it."""
        return self.chosen_[name] if getattr(self, name) is None else getattr(self, name)

    def _choices(self) -> dict[str, Sequence[Any]]:
        """The values that each parameter may take when it is None, the usual one first."""
        return {}

    def _open_choices(self) -> dict[str, Sequence[Any]]:
        """Those that the parameters and the preset leave. ``chosen_`` starts at the usual ones."""
        require_choice("preset", self.preset, PRESETS)
        fixed = self.paper if self.preset == "paper" else {}
        fixed = fixed | {name: v for name, v in self.get_params().items() if v is not None}
        choices = {
            name: [fixed[name]] if name in fixed else values
            for name, values in self._choices().items()
        }
        self.chosen_ = {name: values[0] for name, values in choices.items()}
        return choices

    def _choose(
        self, choices: dict[str, Sequence[Any]], loss: Callable[[], float], *, margin: float = 0.0
    ) -> None:
        """Each parameter in turn takes the value of least ``loss``, if less by ``margin``."""
        others = [{name: value} for name, values in choices.items() for value in values[1:]]
        best, least = self.chosen_, loss() - margin if others else 0.0
        for change in others:
            self.chosen_ = best | change
            if (tried := loss()) < least:
                best, least = self.chosen_, tried
        self.chosen_ = best

    def _check_fit(
        self, bursts: Bursts, labels: Array, score: Callable[[Array], Array] | None = None
    ) -> None:
        """``score`` is a quicker way to the log-likelihoods of the bursts at some indices."""
        most = max(_CHECKED_BURSTS, len(self.classes_))
        few = subsample(labels, most, np.random.default_rng(self.seed))
        scores = score(few) if score else self.log_likelihoods(bursts[few])
        right = (scores.argmax(1) == labels[few]) & ~np.isnan(scores).all(1)
        self.training_accuracy_ = float(right.mean())
        if self.training_accuracy_ < _LEAST_FIT:
            log.warning(
                "%s does not fit its own training data: it names %.0f%% of it, where chance is "
                "%.0f%%. Train it for longer or with less added noise, or use another method.",
                *(self.name, 100 * self.training_accuracy_, 100 / len(self.classes_)),
            )

    def _fit_window(self, bursts: Bursts) -> None:
        self.signal_ = bursts.signal
        self.rate_ = family(self.signal_).working_rate(bursts)
        if self.window is None:
            window, reason = family(self.signal_).default_window(bursts, rate=self.rate_)
            window = Window(window.start, self._trimmed(int(window.length)))
        else:
            window, reason = checked_window(bursts, self.window, rate=self.rate_), "as asked"
        self.window_ = [int(window.start), int(window.length)]
        self.window_reason_ = reason
        log.info("Window %d:%d at %s: %s", *self.window_, format_si(self.rate_, "S/s"), reason)

    def _trimmed(self, length: int) -> int:
        """How much of a default window of this length the method uses."""
        return length

    def waveforms(self, bursts: Bursts) -> Array:
        """The conditioned window of each burst: complex64 (bursts, length)."""
        window, bursts = Window(*self.window_), self._timed(bursts)
        if not (comparable := self.comparable(bursts)).all():  # they must not sway the others
            bursts = bursts.replace(
                mode=np.where(comparable, bursts.mode, vars(self).get("mode_", ""))
            )
        if self.equalize:
            return family(self.signal_).equalized(bursts, window=window)
        return family(self.signal_).condition(bursts, rate=self.rate_, window=window)

    def _timed(self, bursts: Bursts) -> Bursts:
        bursts = self.as_bursts(bursts)
        return synchronized(bursts, bursts.front_end.overridden_by(FrontEnd(self.signal_)))

    def summary(self) -> dict[str, Any]:
        return {
            "window": self.window_,
            "window_reason": self.window_reason_,
            **self.chosen_,
            "training_accuracy": self.training_accuracy_,
        }
