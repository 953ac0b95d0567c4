"""DWTWS and its two rivals: wavelet features of one window of each burst, and the same SVM."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from rfprint.bursts import Bursts
from rfprint.features.dual_tree import dual_tree_features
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
_TRIAL_BURSTS = 450  # on which settings of the features are compared


@dataclass(eq=False, kw_only=True)
class WaveletSvm(WaveformMethod):
    """Features of the window, standardised, into a one-against-rest RBF SVM.

    A window over ``segment`` samples is cut into equal segments, whose features are averaged.
    ``penalty`` (C), ``gamma`` and ``whiten`` (distances set against the scatter within devices)
    are chosen inside the training data when None.
    """

    segment: int = 4096
    penalty: float | None = None
    gamma: float | None = None
    whiten: bool | None = None

    @abstractmethod
    def _choices(self) -> dict[str, Sequence[Any]]:
        """The values among which each feature parameter is chosen when None, the usual first."""

    @abstractmethod
    def _measure(self, waveforms: Array) -> Array:
        """The features of conditioned waveforms: (bursts, features)."""

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        if len(self.classes_) < 2:
            raise RfprintError(
                f"{self.name} tells devices apart, but all bursts are of {self.classes_[0]!r}; "
                "add a second device, or use --method physical"
            )
        rng = np.random.default_rng(self.seed)
        self._fit_window(bursts)
        sample = rng.permutation(len(bursts))[: min(256, self._batch())]
        self.reference_ = common_waveform(self.waveforms(bursts[sample]), longest=self.segment)
        folds = tuning_folds(labels, sessions=bursts.session, time_s=bursts.time_s)
        tune = partial(fit_svm, rng=rng, penalty=self.penalty, gamma=self.gamma, whiten=self.whiten)
        few, renumbered = tuning_sample(labels, _TRIAL_BURSTS, rng)
        self._choose(
            lambda: tune(self.features(bursts[few]), renumbered, folds=folds[few]).validation_loss
        )
        copies = [self.features(bursts)]
        if self.random_channels:
            copies += [self._features(bursts, channels=rng) for _ in range(_CHANNEL_DRAWS)]
        svm = tune(
            np.concatenate(copies), np.tile(labels, len(copies)), folds=np.tile(folds, len(copies))
        )
        self.svm_ = dict(vars(svm))

    def _choose(self, loss: Callable[[], float]) -> None:
        """Set ``chosen_``: each open parameter in turn takes the value with the least ``loss``."""
        choices = {
            name: values if getattr(self, name) is None else [getattr(self, name)]
            for name, values in self._choices().items()
        }
        best = self.chosen_ = {name: values[0] for name, values in choices.items()}
        others = [{name: value} for name, values in choices.items() for value in values[1:]]
        least = loss() if others else 0.0
        for change in others:
            self.chosen_ = best | change
            if (tried := loss()) < least:
                best, least = self.chosen_, tried
        self.chosen_ = best

    def features(self, bursts: Bursts) -> Array:
        """Each burst's features before standardisation: (bursts, features)."""
        return self._features(bursts)

    def transform(self, bursts: Bursts) -> Array:
        return self.assess(bursts)[1]

    def log_likelihoods(self, bursts: Bursts) -> Array:
        return self.assess(bursts)[0]

    def assess(self, bursts: Bursts) -> tuple[Array, Array]:
        svm, features = Svm(**self.svm_), self.features(bursts)
        return svm.log_likelihoods(features), svm.standardize(features)

    def summary(self) -> dict[str, Any]:
        svm = Svm(**self.svm_)
        return super().summary() | {
            **self.chosen_,
            "features": len(svm.mean),
            "support_vectors": len(svm.support),
            "penalty": svm.penalty,
            "gamma": svm.gamma,
            "whitened": svm.whitening is not None,
            "validation_accuracy": svm.validation_accuracy,
        }

    def _batch(self) -> int:
        return max(2, _BATCH_SAMPLES // int(self.window_[1]))

    def _features(self, bursts: Bursts, *, channels: np.random.Generator | None = None) -> Array:
        parts = [self._measure(np.empty((0, self.window_[1]), np.complex64))]
        with track("Measuring features", len(bursts)) as advance:
            for first in range(0, len(bursts), self._batch()):
                batch = bursts[first : first + self._batch()]
                if channels is not None:
                    batch = _through_channels(batch, channels)
                parts.append(self._measure(self.waveforms(batch)))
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

    The paper does not state its ``scales``, so by default training chooses 64, 32, 16 or 8.
    """

    name: ClassVar[str] = "dwtws"

    planes: Sequence[str] = PLANES
    scales: int | None = None
    thickness: float = 0.25

    def _choices(self) -> dict[str, Sequence[Any]]:
        return {"scales": (64, 32, 16, 8)}

    def _measure(self, waveforms: Array) -> Array:
        features = dwtws(
            waveforms,
            planes=self.planes,
            **self.chosen_,
            thickness=self.thickness,
            segment=self.segment,
            reference=self.reference_,
        )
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
        return {"levels": (4, 6, 2)}

    def _measure(self, waveforms: Array) -> Array:
        return dual_tree_features(
            waveforms, **self.chosen_, segment=self.segment, reference=self.reference_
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
        return {"octaves": range(most, 0, -2)[:3], "split_iq": (False, True)}

    def _measure(self, waveforms: Array) -> Array:
        return scattering_features(
            waveforms,
            **self.chosen_,
            voices=self.voices,
            segment=self.segment,
            reference=self.reference_,
        )
