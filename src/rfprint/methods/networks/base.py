"""What the neural methods share: parameters, conditioning, training and verdicts."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from rfprint.bursts import Bursts
from rfprint.features.narrowing import central_bins, narrow, narrowed_length
from rfprint.methods.folds import tuning_sample
from rfprint.methods.networks.checkpoint import Checkpoint, job_key
from rfprint.methods.networks.examples import AUGMENTATIONS, Examples, signal_power
from rfprint.methods.networks.export import write_onnx
from rfprint.methods.networks.inference import (
    Inputs,
    array_module,
    assess,
    choose_device,
    sharing_cores,
    vote,
)
from rfprint.methods.networks.probe import probe_accuracy
from rfprint.methods.networks.training import ROUND_BURSTS, FoldResult, Job, best_fold, train
from rfprint.methods.waveforms import WaveformMethod
from rfprint.signals import family
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between, whole_number
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.files import PathLike
from rfprint.support.json_values import json_value
from rfprint.support.progress import log, track
from rfprint.support.threads import map_batches

MAX_SAMPLES = 4096
_SAMPLES_AT_ONCE = 2**19
_PROBED_BURSTS = 200
_NOISE_FLOORS_DB = (9.0, 15.0, 21.0, 27.0, 40.0)  # from the Gabor paper's lowest SNR up
# Of the probe's lead over chance. Noise that leaves less hides what a network should learn.
_LEAD_KEPT = 0.75

Limits = dict[str, tuple[Callable[[str, Any, float, float], object], float, float]]


@dataclass(eq=False, kw_only=True)
class NetworkMethod(WaveformMethod):
    """A method that trains networks on a window of each burst.

    With ``center``, inputs lose the training mean and are scaled to unit variance.
    Training stops after ``epochs``, or once ``patience`` epochs bring no better validation loss.
    One fold sets ``validation_share`` aside; more are cross-validated, and the best is kept.
    Noise lowers each burst to an SNR drawn between ``min_snr_db`` and its own, or ``max_snr_db``
    if that is less: afresh every time (``online``), or as ``noise_draws`` fixed draws that
    successive epochs take in turn (``offline``). An interrupted training resumes from the file
    ``checkpoint``, which is removed at the end.

    ``loss(outputs, labels)`` takes the place of the usual loss; a module's own parameters are
    trained too. ``augment(samples)`` changes each training batch, as a (bursts, 2, samples) tensor
    of I and Q, after our noise is added and before anything else is made of it.
    """

    # Each numeric parameter's check and limits. One whose default is None may stay None.
    limits: ClassVar[Limits] = {
        "seed": (whole_number, 0, 2**63),
        "epochs": (whole_number, 1, 10**6),
        "patience": (whole_number, 1, 10**6),
        "batch_size": (whole_number, 1, 1024),
        "learning_rate": (require_between, 1e-9, 1),
        "validation_share": (require_between, 0, 0.9),
        "folds": (whole_number, 1, 100),
        "noise_draws": (whole_number, 1, 1000),
        "min_snr_db": (require_between, -30, 100),
        "max_snr_db": (require_between, -30, 100),
    }

    paper: ClassVar[dict[str, Any]] = {"center": False, "min_snr_db": _NOISE_FLOORS_DB[0]}

    not_stored: ClassVar[tuple[str, ...]] = (*WaveformMethod.not_stored, "loss", "augment")
    tiled: ClassVar[bool] = False  # whether a burst may give several inputs

    loss: Callable[..., Any] | None = None
    augment: Callable[..., Any] | None = None
    center: bool | None = None
    epochs: int = 40
    patience: int = 10
    batch_size: int = 32
    learning_rate: float = 1e-3
    validation_share: float = 0.1
    folds: int = 1
    augmentation: str = "online"
    noise_draws: int = 10
    min_snr_db: float | None = None
    max_snr_db: float = 40.0
    accelerator: str = "auto"
    checkpoint: PathLike | None = None

    @abstractmethod
    def planes(self, waveforms: Any, xp: Any = np) -> Any:
        """(bursts, samples) waveforms as (bursts, rows, columns), in the array module ``xp``."""

    def prepare(self, waveforms: Any, xp: Any = np) -> Inputs:
        """What the network sees of waveforms."""
        planes = self.planes(waveforms, xp)
        centered = (
            planes - xp.asarray(self.mean_, dtype=xp.float32, device=planes.device)
        ) / self.scale_
        return Inputs(centered[:, None], xp.arange(len(planes), device=planes.device))

    def input_steps(self) -> list[str]:
        """:meth:`prepare` in words."""
        return ["Subtract mean, and divide by scale."]

    def network_inputs(self, bursts: Bursts | Array) -> Array:
        """What the network and its ONNX graph take: float32 (inputs, channels, rows, columns)."""
        return np.asarray(self.prepare(self.waveforms(self.as_bursts(bursts))).values, np.float32)

    def to_onnx(self, path: PathLike) -> Path:
        """Write an ONNX graph from :meth:`network_inputs` to :meth:`log_likelihoods`.

        Returns the JSON file beside it, which describes the conditioning that must come first.
        """
        return write_onnx(self, self._networks, path)

    @abstractmethod
    def build(self) -> nn.Sequential:
        """An untrained network for ``length_`` samples and ``classes_``."""

    @property
    def members(self) -> int:
        return 1

    @property
    def splits_bursts(self) -> bool:
        """Whether each member keeps to its own share of the bursts."""
        return False

    @property
    def uses_gpu(self) -> bool:
        return choose_device(self.accelerator).type == "cuda"

    def waveforms(self, bursts: Bursts) -> Array:
        """Each burst's window, without the empty band of a long one: (bursts, length_)."""
        waveforms = np.empty((len(bursts), self.length_), np.complex64)
        step = max(1, _SAMPLES_AT_ONCE // self.window_[1])
        for first in range(0, len(bursts), step):
            part = slice(first, first + step)
            conditioned = np.nan_to_num(super().waveforms(bursts[part]), posinf=0, neginf=0)
            waveforms[part] = narrow(conditioned, self.length_)
        return waveforms

    def examples(self, bursts: Bursts, labels: Array) -> Examples:
        """The bursts as training draws its batches from them."""
        waveforms = self.waveforms(bursts)
        snr_db = np.where(np.isnan(bursts.snr_db), np.inf, bursts.snr_db.clip(-60))
        length = self.window_[1]
        response = family(self.signal_).noise_response(bursts, rate=self.rate_, length=length)
        return Examples(
            waveforms=waveforms,
            labels=labels,
            snr_db=snr_db,
            signal_power=signal_power(waveforms, snr_db, keyed=family(self.signal_).has_gaps),
            response=central_bins(response, self.length_),
            snr_range_db=None
            if self.augmentation == "none"
            else (self.setting("min_snr_db"), self.max_snr_db),
            channel_rate=self.rate_ if self.random_channels else None,
            seed=self.seed,
        )

    def log_likelihoods(self, bursts: Bursts) -> Array:
        return self.assess(bursts)[0]

    def transform(self, bursts: Bursts) -> Array:
        """An embedding; or else the members' mean log-odds, then their last hidden features."""
        return self.assess(bursts)[1]

    def assess(self, bursts: Bursts) -> tuple[Array, Array]:
        waveforms = self.waveforms(bursts)
        device = choose_device(self.accelerator)
        networks, where = [network.to(device) for network in self._networks], array_module(device)
        if not len(bursts):
            waveforms = np.zeros((1, self.length_), np.complex64)
        batch = ROUND_BURSTS // 2

        def work(part: slice) -> tuple[Array, Array]:
            xp = where["xp"]
            inputs = self.prepare(xp.asarray(waveforms[part], device=where["device"]), xp)
            found = [assess(network, inputs, part.stop - part.start) for network in networks]
            scores, features = zip(*found, strict=True)
            odds = np.mean(scores, axis=0)
            advance(part.stop - part.start)
            odds -= odds.mean(1, keepdims=True)
            vectors = np.hstack(features if self.embeds else [odds, *features])
            return vote(scores), vectors.astype(np.float32)

        with (
            sharing_cores(-(-len(waveforms) // batch)),
            track(f"Running {self.name}", len(waveforms)) as advance,
        ):
            parts = map_batches(work, len(waveforms), batch=batch)
        scores, vectors = (np.concatenate(part)[: len(bursts)] for part in zip(*parts, strict=True))
        return scores, vectors

    def summary(self) -> dict[str, Any]:
        results = [FoldResult(*row) for row in self.fold_results_.tolist()]
        fold, errors = best_fold(results), json_value([each.error for each in results])
        facts = {
            "networks": len(self.weights_),
            "epochs": int(results[fold].epochs),
            "validation_error": errors[fold],
        }
        if len(errors) > 1:
            facts |= {"best_fold": fold + 1, "fold_errors": errors}
        return super().summary() | facts

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._check_parameters()
        whole_number("length_", self.length_, 1, MAX_SAMPLES)
        try:
            self._take_weights(self.weights_)
        except RuntimeError as error:
            raise RfprintError("its weights do not fit its settings; train it again") from error

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        device = choose_device(self.accelerator)
        if len(self.classes_) < 2:
            raise RfprintError(
                f"{self.name} learns what tells devices apart and needs two or more; "
                "add a device, or use the physical method"
            )
        counts = np.bincount(labels)
        if self.folds > max(counts[counts > 1].sum(), 1):
            raise RfprintError(f"{len(bursts)} bursts cannot fill {self.folds} folds; set fewer")
        examples = self.fit_inputs(bursts, labels)
        self._survey(examples.waveforms)

        settings = self.get_params() | {"accelerator": None, "checkpoint": None, "name": self.name}
        key = job_key(
            settings | self.chosen_, examples.waveforms, labels, examples.snr_db, examples.response
        )
        job = Job(self, examples, device)
        weights, self.fold_results_ = train(job, Checkpoint(self.checkpoint, key))
        self._take_weights([{k: v.cpu().numpy() for k, v in one.items()} for one in weights])
        self._check_fit(bursts, labels)

    def fit_inputs(self, bursts: Bursts, labels: Array) -> Examples:
        """Settle the window, the open parameters and the centring: all that precedes a network."""
        self._check_parameters()
        self._fit_window(bursts)
        self._fit_length(bursts)
        choices = self._open_choices()
        examples = self.examples(bursts, labels)
        rng = np.random.default_rng(self.seed)
        few, renumbered = tuning_sample(labels, _PROBED_BURSTS, rng)

        def probe(snr_range_db: tuple[float, float] | None) -> float:
            noisy = replace(examples, snr_range_db=snr_range_db).batch(few, 0)
            return probe_accuracy(self.planes(noisy), renumbered)

        floors = choices.pop("min_snr_db")
        if examples.snr_range_db and len(floors) > 1:
            chance = 1 / (renumbered.max() + 1)
            least = chance + _LEAD_KEPT * (probe(None) - chance)
            floor = next((db for db in floors[:-1] if probe((db, db)) >= least), floors[-1])
            self.chosen_["min_snr_db"] = floor
            examples = replace(examples, snr_range_db=(floor, self.max_snr_db))
        # Another value must beat the usual one by more than the probe's own error.
        self._choose(choices, lambda: -probe(examples.snr_range_db), margin=0.5 / len(few) ** 0.5)

        self.mean_, self.scale_ = np.zeros((), np.float32), 1.0
        if self.setting("center"):
            # Devices differ by a hundredth of what they share, which a network is slow to remove.
            planes = self.planes(examples.batch(rng.permutation(len(labels))[:_PROBED_BURSTS], rng))
            self.mean_ = planes.mean(0, dtype=np.float32)
            self.scale_ = float((planes - self.mean_).std()) or 1.0
        return examples

    def _choices(self) -> dict[str, Sequence[Any]]:
        floors = sorted({min(db, self.max_snr_db) for db in _NOISE_FLOORS_DB})
        return {"center": [True], "min_snr_db": floors}

    def _survey(self, waveforms: Array) -> None:
        """Look over the training waveforms before any network is built."""

    def _check_parameters(self) -> None:
        require_choice("augmentation", self.augmentation, AUGMENTATIONS)
        for name, (check, low, high) in self.limits.items():
            if getattr(self, name) is not None or getattr(type(self), name) is not None:
                check(name, getattr(self, name), low, high)
        require_between("max_snr_db", self.max_snr_db, self.min_snr_db or -30, 100)

    def _fit_length(self, bursts: Bursts) -> None:
        band = float(np.median(np.nan_to_num(bursts.bandwidth_hz / self.rate_, nan=1.0)))
        if narrowed_length(self.window_[1], band=band) > MAX_SAMPLES:
            if self.window is not None:
                raise RfprintError(
                    f"a window of {self.window_[1]} samples is more than {self.name} takes of so "
                    f"wide a signal; give --window at most {MAX_SAMPLES}"
                )
            self.window_[1] = MAX_SAMPLES
            self.window_reason_ += f", cut to {MAX_SAMPLES} samples"
            log.info("%s takes only the window's first %d samples", self.name, MAX_SAMPLES)
        self.length_ = narrowed_length(self.window_[1], band=band)
        self.band_ = band * self.window_[1] / self.length_  # in cycles a sample, once narrowed

    def _take_weights(self, weights: list[dict[str, Array]]) -> None:
        self.weights_ = weights
        self._networks = []
        for one in weights:
            with torch.random.fork_rng([]):
                self._networks.append(self.build())
            self._networks[-1].load_state_dict({k: torch.tensor(v) for k, v in one.items()})
