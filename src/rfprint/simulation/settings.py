"""From a user's named settings to a kind of burst and its conditions."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.signals import family
from rfprint.signals.modulator import Waveform
from rfprint.simulation.channel import Conditions
from rfprint.simulation.recorded import Recorded
from rfprint.support.errors import RfprintError, require_choice

_LEAST_GAP = 256  # samples between recorded bursts


def waveform_class(signal: str) -> type[Waveform]:
    """What a simulated radio sends, by its own name or, for the first, by its family's."""
    waveforms = family(signal).waveforms
    if not waveforms:
        raise RfprintError(f"the {signal} family cannot be simulated; choose another signal")
    return waveforms.get(signal, next(iter(waveforms.values())))


def configure(
    usual: type[Waveform], preset: str, source: Bursts | None, settings: Mapping[str, Any]
) -> tuple[Waveform, Conditions]:
    """Share ``settings`` out between the signal's class and the preset's conditions."""
    kind = usual if source is None else Recorded
    require_choice("preset", preset, usual.presets)
    conditions = Conditions(carrier_drift_ppm=usual.carrier_drift_ppm, **usual.presets[preset])
    own = [field.name for field in dataclasses.fields(kind) if field.name != "source"]
    for name in settings:
        require_choice("setting", name, [*own, *vars(conditions)])
    stated = {name: value for name, value in settings.items() if name in own}
    varied = {name: value for name, value in settings.items() if name not in own}
    defaults = {} if source is None else _like_source(usual(), source)  # type: ignore[call-arg]
    return kind(**(defaults | stated)), dataclasses.replace(conditions, **varied)


def _like_source(usual: Waveform, source: Bursts) -> dict[str, Any]:
    if not isinstance(source, Bursts) or not len(source):
        raise RfprintError("the source holds no bursts; find some with rfprint.load")
    if not np.isfinite(source.sample_rate + source.signal_power).all():
        raise RfprintError(
            f"{source.file[0] or 'the source'}: has bursts that are silent or of unknown rate; "
            "give another capture, or --rate"
        )
    tuned_hz, rate = float(source.center_frequency[0]), float(source.sample_rate[0])
    longest_s = float(np.max(source.length / source.sample_rate))
    return {
        "source": source,
        "sample_rate": rate,
        "center_frequency": tuned_hz if tuned_hz > 0 else usual.center_frequency,
        "gap_s": max(longest_s * usual.gap_s / usual.longest_s, _LEAST_GAP / rate),
        "drive": getattr(usual, "drive", None),
    }
