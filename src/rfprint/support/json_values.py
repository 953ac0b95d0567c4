"""Values that strict JSON can hold."""

import math
import os
from typing import Any

_PLAIN = {str, int, bool, type(None)}


def json_value(value: Any) -> Any:
    """``value`` with arrays as lists, paths as text, and None for NaN and infinity."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        # Most of a verdict's fields are plain, and a busy watch prints thousands a second.
        return {
            name: each if type(each) in _PLAIN else json_value(each) for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [json_value(each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return json_value(value.tolist()) if hasattr(value, "tolist") else value
