"""Methods: conditioning, features and a classifier, as scikit-learn style estimators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rfprint.support.errors import require_extra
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
    },
)


def make_method(name: str, /, **parameters: Any) -> Method:
    """An unfitted method, by the name that ``--method`` takes."""
    if ".networks." in METHODS.own.get(name, ""):
        require_extra("torch", extra="cnn", purpose=f"the {name} method")
    method: Method = METHODS.load(name)()
    return method.set_params(**parameters)
