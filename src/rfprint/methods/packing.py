"""A fitted scikit-learn estimator as bytes for a model file, by skops and never by pickle."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rfprint.support.errors import RfprintError, require_extra
from rfprint.support.progress import log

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
    with failing_clearly():
        return _loaded(value[_KEY].tobytes(), owner)


@contextmanager
def failing_clearly() -> Iterator[None]:
    """An estimator that another scikit-learn stored may fail to load or to run, in any way."""
    import sklearn
    from sklearn.exceptions import InconsistentVersionWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        try:
            yield
        except RfprintError:
            raise
        except Exception as error:
            raise RfprintError(
                f"its estimator does not work with scikit-learn {sklearn.__version__} "
                f"({type(error).__name__}: {error!s:.100}); install the versions of scikit-learn "
                "and skops that trained it, or train it again"
            ) from error
    for version in {getattr(each.message, "original_sklearn_version", "") for each in caught} - {
        ""
    }:
        log.warning(
            "The model's estimator is from scikit-learn %s and this is %s, so its scores may "
            "differ. Train it again to be sure.",
            *(version, sklearn.__version__),
        )


def _loaded(content: bytes, owner: Any) -> Any:
    skops = _skops()
    named = set(skops.get_untrusted_types(data=skops.dumps(owner.get_params())))
    modules = {type(owner).__module__, *(name.rpartition(".")[0] for name in named)}
    needed = skops.get_untrusted_types(data=content)
    for name in set(needed) - named:
        module, _, attribute = name.rpartition(".")
        found = getattr(sys.modules.get(module), attribute, None)
        own_class = isinstance(found, type) and found.__module__ == module
        if not (own_class and (module in modules or module.startswith("sklearn."))):
            raise RfprintError(
                f"it holds a {name}, which is no part of {owner.name} as installed here; "
                "use the code and the scikit-learn that trained it"
            )
    return skops.loads(content, trusted=needed)


def _skops() -> Any:
    require_extra("skops", extra="skops", purpose="a model of a scikit-learn estimator")
    import skops.io

    return skops.io
