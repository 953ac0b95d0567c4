"""Methods: conditioning, features and a classifier, as scikit-learn style estimators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rfprint.support.errors import RfprintError, require_extra
from rfprint.support.registry import Registry

if TYPE_CHECKING:
    from rfprint.methods.base import Method

METHODS = Registry(
    "method",
    "rfprint.methods",
    {
        "physical": "rfprint.methods.physical:Physical",
        "gabor": "rfprint.methods.networks.gabor:Gabor",
        "dwtws": "rfprint.methods.wavelet_svm:Dwtws",
        "dtcwt": "rfprint.methods.wavelet_svm:Dtcwt",
        "scattering": "rfprint.methods.wavelet_svm:Scattering",
        "cwt-cnn": "rfprint.methods.networks.rivals:CwtCnn",
        "iq-cnn": "rfprint.methods.networks.rivals:IqCnn",
        "wisig-cnn": "rfprint.methods.networks.rivals:WisigCnn",
        "resnet": "rfprint.methods.networks.rivals:ResNet",
    },
)


def make_method(source: Any, /, **parameters: Any) -> Method:
    """An unfitted method, from what ``--method`` takes or from an object, which is copied.

    Text is a method's name, or ``MODULE:NAME``. An object is, or when called gives, a
    :class:`Method`, a scikit-learn estimator or a ``torch.nn.Module``.
    """
    from rfprint.methods.outside import as_method, imported

    if not isinstance(source, str):
        return as_method(source).set_params(**parameters)
    if ".networks." in METHODS.own.get(source, ""):
        require_extra("torch", extra="cnn", purpose=f"the {source} method")
    method = as_method(imported(source) if ":" in source else METHODS.load(source))
    vars(method)["name"] = source
    return method.set_params(**parameters)


def restore_method(stored: dict[str, Any], source: Any = None) -> Method:
    """The method of a model file. Unless it is installed, the caller names it as ``source``."""
    if source is None and stored["name"] not in METHODS:
        raise RfprintError(
            f"its method {stored['name']!r} is not installed, and a model file imports nothing; "
            "name it again with --method MODULE:NAME"
        )
    method = make_method(stored["name"] if source is None else source, **stored["parameters"])
    method.restore(stored["state"])
    return method
