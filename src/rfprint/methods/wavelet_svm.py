"""DWTWS and its two rivals: wavelet features of one window of each burst, and the same SVM."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.fft

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, normalize_peak
from rfprint.features.dual_tree import dual_tree_features
from rfprint.features.out_of_band import WIDEST, margin, regrowth
from rfprint.features.scattering import default_octaves, scattering_features
from rfprint.features.segments import common_waveform, segment_length
from rfprint.features.wavelet_statistics import PLANES, dwtws, feature_names
from rfprint.methods.folds import tuning_folds, tuning_sample
from rfprint.methods.svm import Svm, fit_svm
from rfprint.methods.waveforms import WaveformMethod
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import track

_BATCH_SAMPLES = 2**18  # conditioned at a time
_CHANNEL_DRAWS = 3
_NOISIER_DB = 1.0  # than nearly all training bursts: beyond one burst's error of measurement
_SHORTEST_TRIMMED = 1024  # samples a segment; from here a quick length is within 3%
_TRIAL_BURSTS = 450  # on which settings of the features are compared


@dataclass(eq=False, kw_only=True)
class WaveletSvm(WaveformMethod):
    """Features of the window, standardised, into a one-against-rest RBF SVM.

    A window over ``segment`` samples is cut into equal segments, whose features are averaged.
    ``penalty`` (C), ``gamma`` and ``whiten`` (distances set against the scatter within devices)
    are chosen inside the training data when None. ``remove_phase`` takes out each burst's
    common phase, and with ``condition`` the family's own filtering and scaling come first.
    """

    paper: ClassVar[dict[str, Any]] = {"remove_phase": False, "condition": False}

    segment: int = 4096
    penalty: float | None = None
    gamma: float | None = None
    whiten: bool | None = None
    remove_phase: bool | None = None
    condition: bool | None = None

    def _choices(self) -> dict[str, Sequence[Any]]:
        return {"remove_phase": [True], "condition": [True]}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.chosen_.setdefault("condition", True)

    @abstractmethod
    def _measure(self, bursts: Bursts) -> Array:
        """The features of a batch: (bursts, features)."""

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        if len(self.classes_) < 2:
            raise RfprintError(
                f"{self.name} tells devices apart, but all bursts are of {self.classes_[0]!r}; "
                "add a second device, or use --method physical"
            )
        rng = np.random.default_rng(self.seed)
        self._fit_window(bursts)
        choices = self._open_choices()
        sample = bursts[rng.permutation(len(bursts))[: min(256, self._batch())]]
        self.reference_ = common_waveform(self.waveforms(sample), longest=self.segment)
        if not self.setting("remove_phase"):
            self.reference_[:] = 0  # matching silence turns no burst
        folds = tuning_folds(labels, sessions=bursts.session, time_s=bursts.time_s)
        few, renumbered = tuning_sample(labels, _TRIAL_BURSTS, rng)

        trials: dict[str, tuple[Array, Svm]] = {}

        def fitted(some: Bursts, labels: Array, folds: Array) -> tuple[Array, Svm]:
            # Settings are compared through the same channels, as some resist them far better.
            channels = np.random.default_rng([self.seed, 1])
            copies = [self.features(some)] + [
                self._features(some, self._measure, channels=channels)
                for _ in range(_CHANNEL_DRAWS * self.random_channels)
            ]
            repeated = np.tile(labels, len(copies)), np.tile(folds, len(copies))
            return copies[0], self._svm(np.concatenate(copies), *repeated, rng)

        def trial() -> float:
            features, svm = fitted(bursts[few], renumbered, folds[few])
            if len(few) == len(bursts):  # then the best trial is the final fit
                trials[str(self.chosen_)] = features, svm
            return svm.validation_loss

        choices.pop("out_of_band", None)  # which adds to the finished machine
        self._choose(choices, trial)
        features, svm = trials.get(str(self.chosen_)) or fitted(bursts, labels, folds)
        self.svm_ = dict(vars(svm))
        self._fit_further(bursts, labels, folds, sample)
        self._check_fit(bursts, labels, lambda few: self._scores(bursts[few], features[few]))

    def _fit_further(self, bursts: Bursts, labels: Array, folds: Array, sample: Bursts) -> None:
        """Learn whatever a method has beside its SVM."""

    def _svm(self, features: Array, labels: Array, folds: Array, rng: np.random.Generator) -> Svm:
        penalty, gamma, whiten = self.penalty, self.gamma, self.whiten
        if self.preset == "paper":  # which states no settings, so they are LIBSVM's own
            penalty, gamma, whiten = penalty or 1.0, gamma or 1 / features.shape[1], bool(whiten)
        return fit_svm(
            features, labels, folds=folds, rng=rng, penalty=penalty, gamma=gamma, whiten=whiten
        )

    def waveforms(self, bursts: Bursts) -> Array:
        if self.equalize or (self.setting("remove_phase") and self.setting("condition")):
            return super().waveforms(bursts)
        return normalize_peak(self._aligned(bursts))

    def _aligned(self, bursts: Bursts, *, lead: int = 0) -> Array:
        window = Window(self.window_[0] - lead, self.window_[1] + 2 * lead)
        return align(self._timed(bursts), rate=self.rate_, window=window)

    def features(self, bursts: Bursts) -> Array:
        """Each burst's features before standardisation: (bursts, features)."""
        return self._features(bursts, self._measure)

    def transform(self, bursts: Bursts) -> Array:
        return Svm(**self.svm_).standardize(self.features(self._timed(bursts)))

    def log_likelihoods(self, bursts: Bursts) -> Array:
        return self.assess(bursts)[0]

    def assess(self, bursts: Bursts) -> tuple[Array, Array]:
        bursts = self._timed(bursts)
        features = self.features(bursts)
        return self._scores(bursts, features), Svm(**self.svm_).standardize(features)

    def _scores(self, bursts: Bursts, features: Array) -> Array:
        return Svm(**self.svm_).log_likelihoods(features)

    def summary(self) -> dict[str, Any]:
        svm = Svm(**self.svm_)
        return super().summary() | {
            "features": len(svm.mean),
            "support_vectors": len(svm.support),
            "penalty": svm.penalty,
            "gamma": svm.gamma,
            "whitened": svm.whitening is not None,
            "validation_accuracy": svm.validation_accuracy,
        }

    def _batch(self) -> int:
        return max(2, _BATCH_SAMPLES // int(self.window_[1]))

    def _features(
        self,
        bursts: Bursts,
        measure: Callable[[Bursts], Array],
        *,
        channels: np.random.Generator | None = None,
    ) -> Array:
        parts = [] if len(bursts) else [measure(bursts)]
        with track("Measuring features", len(bursts)) as advance:
            for first in range(0, len(bursts), self._batch()):
                batch = bursts[first : first + self._batch()]
                if channels is not None:
                    batch = _through_channels(batch, channels)
                parts.append(measure(batch))
                advance(len(batch))
        return np.concatenate(parts)


def _through_channels(bursts: Bursts, rng: np.random.Generator) -> Bursts:
    """The captured samples are changed, so that equalisation can still follow."""
    from rfprint.simulation.channel import through_random_channels

    rows = [
        through_random_channels(row[None] - dc, rate=rate, rng=rng)[0]
        for row, dc, rate in zip(
            bursts.rows(), np.nan_to_num(bursts.dc), bursts.sample_rate, strict=True
        )
    ]
    return bursts.with_samples(np.concatenate(rows)).replace(dc=0)


@dataclass(eq=False, kw_only=True)
class Dwtws(WaveletSvm):
    """The 24 statistics of :func:`rfprint.features.dwtws`; two ``planes`` give 16.

    ``scales`` is a list, a count or ``paper``; by default training chooses paper, 64, 16 or 8.
    With ``out_of_band``, a second SVM learns only what lies beyond the signal's band
    (:func:`rfprint.features.out_of_band.regrowth`). It names the bursts that are noisier within
    the band than training was, and as clean beyond it.
    """

    name: ClassVar[str] = "dwtws"
    paper: ClassVar[dict[str, Any]] = WaveletSvm.paper | {
        "scales": "paper",
        "remove_phase": True,  # the paper's features do not depend on it
        "out_of_band": False,
    }

    planes: Sequence[str] = PLANES
    scales: int | str | Sequence[float] | None = None
    thickness: float = 0.25
    out_of_band: bool | None = None

    def get_feature_names_out(self) -> Array:
        return np.array(feature_names(self.planes), object)

    def _scores(self, bursts: Bursts, features: Array) -> Array:
        scores = super()._scores(bursts, features)
        if self.chosen_["out_of_band"]:
            noisy = np.flatnonzero(~(bursts.snr_db >= self.noisy_below_db_))
            beyond = self._features(
                bursts[noisy], partial(self._measure_beyond, most_db=self.clean_below_db_)
            )
            clean = beyond[:, -1] <= self.clean_below_db_
            scores[noisy[clean]] = Svm(**self.outer_svm_).log_likelihoods(beyond[clean])
        return scores

    def _choices(self) -> dict[str, Sequence[Any]]:
        return super()._choices() | {"scales": ("paper", 64, 16, 8), "out_of_band": [True]}

    def _trimmed(self, length: int) -> int:
        """A long window gives up its last few samples, for FFTs several times as quick."""
        each = segment_length(length, longest=self.segment)
        quick: int = length // each * 2 * scipy.fft.prev_fast_len(each // 2)
        return quick if each >= _SHORTEST_TRIMMED else length

    def _fit_further(self, bursts: Bursts, labels: Array, folds: Array, sample: Bursts) -> None:
        self.width_ = float(np.median(np.fmin(sample.bandwidth_hz / self.rate_, 1)))
        possible = self.width_ < WIDEST and not self.equalize
        if self.out_of_band and not possible:
            raise RfprintError("out_of_band needs a rate of three times the band; leave it out")
        self.chosen_["out_of_band"] &= possible
        if not self.chosen_["out_of_band"]:
            return
        rows = self._aligned(sample, lead=margin(self.width_))
        self.common_ = common_waveform(rows, longest=rows.shape[1])
        features = self._features(bursts, self._measure_beyond)
        # Level and phase are read within the band, so a second copy is misread as it is at 0 dB.
        rng = np.random.default_rng(self.seed)
        misread = self._features(bursts, partial(self._measure_beyond, rng=rng))
        outer = self._svm(np.r_[features, misread], np.tile(labels, 2), np.tile(folds, 2), rng)
        beyond, whole = outer.validation_accuracy or 0, self.svm_["validation_accuracy"] or 1
        if not self.out_of_band and beyond < (whole + 1 / len(self.classes_)) / 2:
            self.chosen_["out_of_band"] = False
            return
        self.outer_svm_ = dict(vars(outer))
        # The last feature is the residual furthest out, which is mostly the receiver's noise.
        self.clean_below_db_ = float(features[:, -1].max()) + _NOISIER_DB
        least_db = float(np.quantile(np.nan_to_num(bursts.snr_db), 0.05)) - _NOISIER_DB
        self.noisy_below_db_ = (
            np.inf if outer.validation_loss < self.svm_["validation_loss"] else least_db
        )

    def _measure(self, bursts: Bursts) -> Array:
        return self._statistics(self.waveforms(bursts), self.reference_)

    def _measure_beyond(
        self, bursts: Bursts, *, rng: np.random.Generator | None = None, most_db: float = np.inf
    ) -> Array:
        """Bursts with more than ``most_db`` furthest out are spared their statistics."""
        lead, error = margin(self.width_), np.zeros(len(bursts), complex)
        if rng is not None:
            independent_samples = self.width_ * self.window_[1]
            error += (
                rng.standard_normal((len(bursts), 2)) @ [1, 1j] / np.sqrt(2 * independent_samples)
            )
        rows = self._aligned(bursts, lead=lead)
        found = regrowth(rows, self.common_, width=self.width_, error=error)
        clean = found.features[:, -1] <= most_db
        statistics = np.zeros((len(bursts), len(feature_names(self.planes))))
        statistics[clean] = self._statistics(found.waveforms[clean], self.common_[lead:-lead])
        return np.hstack([statistics, found.features])

    def _statistics(self, waveforms: Array, reference: Array) -> Array:
        features = dwtws(
            waveforms,
            planes=self.planes,
            scales=self.setting("scales"),
            thickness=self.thickness,
            segment=self.segment,
            reference=reference,
        )
        if self.preset != "paper":
            # The slices are real, so their spectrum's phases cancel in pairs. Standardising what
            # little is left would make noise count as much as any other feature.
            odd = ("slices_phase_mean", "slices_phase_skewness")
            features[:, np.isin(feature_names(self.planes), odd)] = 0
        return features


@dataclass(eq=False, kw_only=True)
class Dtcwt(WaveletSvm):
    """Statistics of the dual-tree complex wavelet transform: 135 at four ``levels``."""

    name: ClassVar[str] = "dtcwt"

    levels: int | None = 4

    def _choices(self) -> dict[str, Sequence[Any]]:
        return super()._choices() | {"levels": (4, 6, 2)}

    def _measure(self, bursts: Bursts) -> Array:
        return dual_tree_features(
            self.waveforms(bursts),
            levels=self.setting("levels"),
            segment=self.segment,
            reference=self.reference_,
        )


@dataclass(eq=False, kw_only=True)
class Scattering(WaveletSvm):
    """About 672 coefficients of second-order wavelet scattering.

    Training chooses ``octaves`` and ``split_iq`` when they are None.
    """

    name: ClassVar[str] = "scattering"

    octaves: int | None = None
    split_iq: bool | None = None
    voices: int = 8

    def _choices(self) -> dict[str, Sequence[Any]]:
        most = default_octaves(segment_length(self.window_[1], longest=self.segment))
        return super()._choices() | {"octaves": range(most, 0, -2)[:3], "split_iq": (False, True)}

    def _measure(self, bursts: Bursts) -> Array:
        return scattering_features(
            self.waveforms(bursts),
            octaves=self.setting("octaves"),
            split_iq=self.setting("split_iq"),
            voices=self.voices,
            segment=self.segment,
            reference=self.reference_,
        )
