"""A researcher's own method, estimator or network, made into a :class:`Method`."""

import copy
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.methods.base import Method
from rfprint.methods.packing import failing_clearly
from rfprint.methods.waveforms import WaveformMethod
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

_LEAST_PROBABILITY = 1e-6  # keeps one overconfident burst from vetoing a pool
_WANTED = "a Method, a scikit-learn classifier or a torch.nn.Module"


def imported(name: str) -> Any:
    """What ``MODULE:NAME`` names, from the working folder or the path."""
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise RfprintError(f"the method {name!r} cannot be imported: {error}") from error
    finally:
        # The module may import its neighbours later, but they must not shadow libraries.
        sys.path.remove(folder)
        sys.path += [folder] * (folder not in sys.path)


def as_method(given: Any) -> Method:
    """A method of its own for ``given``, or for what calling it gives."""
    made = given
    if isinstance(given, type) or (callable(given) and not _is_network(given)):
        if "classes" in inspect.signature(given).parameters:
            return _network_method(given, name=getattr(given, "__name__", "network"))
        try:
            inspect.signature(given).bind()
        except TypeError as error:
            raise RfprintError(f"{given!r} cannot be called to give {_WANTED}: {error}") from error
        made = given()
    if isinstance(made, Method):
        return copy.deepcopy(made)
    if _is_network(made):
        return _network_method(given, name=type(made).__name__)
    if not all(hasattr(made, call) for call in ("fit", "predict", "get_params")):
        raise RfprintError(f"method {made!r:.80} must be a name, or {_WANTED}")
    method = EstimatorMethod(estimator=made)
    vars(method)["name"] = type(made[-1] if hasattr(made, "steps") else made).__name__
    return method


def _is_network(given: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.nn.Module)


def _network_method(network: Any, *, name: str) -> Method:
    from rfprint.methods.networks.outside import ModuleMethod

    method = ModuleMethod(network=network)
    vars(method)["name"] = name
    return method


@dataclass(eq=False, kw_only=True)
class EstimatorMethod(WaveformMethod):
    """A scikit-learn classifier on conditioned waveforms: a row holds all of I, then all of Q."""

    estimator: Any

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        from sklearn.base import clone

        if self.random_channels:
            raise RfprintError(f"{self.name} sees each burst once; leave out --random-channels")
        self._fit_window(bursts)
        self._open_choices()
        estimator = clone(self.estimator)
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: self.seed % 2**32})
        self.estimator_ = estimator.fit(self._rows(bursts), labels)
        self._check_fit(bursts, labels)

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        with failing_clearly():
            self._scores(np.random.default_rng(0).random((1, 2 * self.window_[1]), np.float32))

    def log_likelihoods(self, bursts: Bursts) -> Array:
        return self._scores(self._rows(bursts))

    def _scores(self, rows: Array) -> Array:
        scores: Array = np.empty((0, len(self.classes_)))
        if not len(rows):
            return scores
        if hasattr(self.estimator_, "predict_proba"):
            scores = np.log(self.estimator_.predict_proba(rows) + _LEAST_PROBABILITY)
        elif hasattr(self.estimator_, "decision_function"):
            scores = self.estimator_.decision_function(rows)
        else:
            scores = np.eye(len(self.classes_))[self.estimator_.predict(rows)]
        return np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores

    def transform(self, bursts: Bursts) -> Array:
        scores = self.log_likelihoods(bursts)
        odds: Array = scores - scores.mean(1, keepdims=True)
        return odds

    def _rows(self, bursts: Bursts) -> Array:
        waveforms = self.waveforms(bursts)
        return np.hstack([waveforms.real, waveforms.imag])
