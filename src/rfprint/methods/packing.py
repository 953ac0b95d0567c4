"""A fitted scikit-learn estimator as bytes for a model file, by skops and never by pickle."""

import sys
from typing import Any

import numpy as np

from rfprint.support.errors import RfprintError, require_extra

_KEY = "skops"


def packed(value: Any) -> Any:
    """An estimator as an array of bytes, and anything else as it is."""
    if not hasattr(value, "get_params"):
        return value
    try:
        content = _skops().dumps(value)
    except TypeError as error:
        raise RfprintError(f"the estimator cannot be saved without pickle: {error}") from error
    return {_KEY: np.frombuffer(content, np.uint8)}


def unpacked(value: Any, *, owner: Any) -> Any:
    """Undo :func:`packed`, building only what scikit-learn or the method ``owner`` brings along."""
    if not (isinstance(value, dict) and _KEY in value):
        return value
    skops, content = _skops(), value[_KEY].tobytes()
    named = set(skops.get_untrusted_types(data=skops.dumps(owner.get_params())))
    modules = {type(owner).__module__, *(name.rpartition(".")[0] for name in named)}
    needed = skops.get_untrusted_types(data=content)
    for name in set(needed) - named:
        module, _, attribute = name.rpartition(".")
        found = getattr(sys.modules.get(module), attribute, None)
        own_class = isinstance(found, type) and found.__module__ == module
        if not (own_class and (module in modules or module.startswith("sklearn."))):
            raise RfprintError(f"it holds a {name}, which is no part of {owner.name}")
    return skops.loads(content, trusted=needed)


def _skops() -> Any:
    require_extra("skops", extra="skops", purpose="a model of a scikit-learn estimator")
    import skops.io

    return skops.io
