"""A part of the burst whose content is stated to be fixed, held against its usual waveform.

Known content gives a reference for time and phase, so that a turn-on can be timed and small
flaws fitted, without deciding any symbol.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align
from rfprint.dsp.baseband import change_point, lag_products
from rfprint.dsp.levels import MOST_CLIPPED
from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array

_MOST_SAMPLES = 1024
_LEAST_KEYED = 12
_LEARNED_BURSTS = 1024
_TOE, _FOOT, _SHOULDER = 0.15, 0.3, 0.7  # of full amplitude
_LEAST_TURN_ON_SNR_DB = 14.5  # below it, noise reaches the foot and passes for the turn-on
_SPOILED_BY_CLIPPING = {"fixed_compression_pct"} | {
    f"fixed_{flaw}_{axis}_pct" for flaw in ("image", "leakage") for axis in "iq"
}

Columns = dict[str, tuple[Array, Array]]


@dataclass(frozen=True)
class Shape:
    """The usual waveform of a window, and where in it every training device is keyed."""

    rate: float
    window: list[int]
    reference: Array
    keyed: Array

    @classmethod
    def fit(cls, bursts: Bursts, window: Window, *, rate: float, band_hz: float) -> Shape | None:
        """Learn from ``window``, given at ``rate``, as far as 1,024 samples at twice the band.

        Gives ``None`` where the bursts turn out to share no waveform there.
        """
        own_rate = min(rate, 2 * band_hz)
        start, length = (round(samples * own_rate / rate) for samples in window)
        window = Window(start, min(max(length, 4), _MOST_SAMPLES))
        bursts = bursts[:: 1 + len(bursts) // _LEARNED_BURSTS]
        waveforms = _leveled(align(bursts, rate=own_rate, window=window))
        envelopes = [
            np.median(np.abs(waveforms[bursts.device == name]), axis=0)
            for name in np.unique(bursts.device)
        ]
        keyed = np.quantile(envelopes, 0.05, axis=0, method="lower") > 0.5
        # The most typical burst seeds the reference, which the mean of all then replaces.
        advances = lag_products(waveforms * keyed, 1)
        reference = waveforms[np.abs(advances @ advances.mean(0).conj()).argmax()]
        for _ in range(3):
            reference = _locked(waveforms, reference * keyed)[0].mean(0)
        # The carrier counts from the middle of the reference's own swing.
        middle = np.angle(lag_products(reference * keyed, 1).sum())
        reference = reference * np.exp(-1j * middle * np.arange(window.length))
        keyed &= np.abs(reference) > 0.5
        if keyed.sum() < _LEAST_KEYED:
            return None
        return cls(own_rate, list(window), reference, keyed)

    def stored(self) -> dict[str, Any]:
        return {
            "rate": self.rate,
            "window": self.window,
            "reference": self.reference,
            "keyed": self.keyed,
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Shape:
        return cls(stored["rate"], stored["window"], stored["reference"], stored["keyed"])

    def read(self, bursts: Bursts) -> Columns:
        """Every burst's value and variance of each feature."""
        waveforms = _leveled(align(bursts, rate=self.rate, window=Window(*self.window)))
        clipped = bursts.clipped > MOST_CLIPPED
        waveforms, spin = _locked(waveforms, self.reference * self.keyed)
        fit, noise = self._fit_flaws(waveforms)
        hertz = self.rate / (2 * np.pi)
        slope, variance = fit.pop("carrier_hz")
        columns = {name: pair for name, pair in fit.items() if name != "delay"}
        columns["carrier_hz"] = bursts.carrier_hz + hertz * (spin + slope), hertz**2 * variance
        # A misfit beyond the noise is the receiver's distortion, which does not average out.
        distortion = np.fmax(noise - 10 ** (-bursts.snr_db / 10), 0)
        for name in columns.keys() & _SPOILED_BY_CLIPPING:
            percent, variance = columns[name]
            columns[name] = np.where(clipped, np.nan, percent), variance + 1e4 * distortion / 4
        waveforms = waveforms * np.exp(-1j * slope[:, None] * np.arange(waveforms.shape[1]))
        turn_on = self._read_turn_on(waveforms, fit["delay"][0], noise, clipped)
        drowned = bursts.snr_db < _LEAST_TURN_ON_SNR_DB
        columns |= {name: (np.where(drowned, np.nan, v), e) for name, (v, e) in turn_on.items()}
        silent = ~waveforms[:, self.keyed].any(1) | np.isnan(bursts.carrier_hz)
        return {name: (np.where(silent, np.nan, v), e) for name, (v, e) in columns.items()}

    def _fit_flaws(self, waveforms: Array) -> tuple[Columns, Array]:
        """Small departures from the reference by least squares, and the power that is left."""
        reference, keyed = self.reference, self.keyed
        time = np.arange(len(reference)) - np.flatnonzero(keyed).mean()
        amplitude = np.abs(reference)
        # Amplitude and phase are differenced apart, which holds even at one sample a symbol.
        phase = np.unwrap(np.angle(reference))
        steady = amplitude[keyed].std() < 0.15 and np.ptp(np.flatnonzero(keyed)) < 1.2 * keyed.sum()
        if steady:
            slope = 1j * reference * np.gradient(phase)
            bend = 1j * reference * np.diff(phase, 2, prepend=phase[0], append=phase[-1])
        else:
            slope = np.gradient(reference)
            bend = np.diff(reference, 2, prepend=reference[0], append=reference[-1])
        basis = {
            "gain": reference,
            "phase": 1j * reference,
            "carrier_hz": 1j * time * reference,
            "delay": -slope,
            "fixed_smoothing_pct": bend / 100,
            "fixed_image_i_pct": reference.conj() / 100,
            "fixed_image_q_pct": 1j * reference.conj() / 100,
            "fixed_leakage_i_pct": np.full(len(time), 0.01),
            "fixed_leakage_q_pct": np.full(len(time), 0.01j),
        }
        if steady:
            basis["fixed_deviation_pct"] = 1j * reference * (phase - phase[keyed].mean()) / 100
        else:
            basis["fixed_compression_pct"] = -reference * amplitude**2 / 100
        design = np.array(list(basis.values()))[:, keyed]
        # A flaw that this waveform cannot tell from an earlier one is left out.
        lengths = np.linalg.norm(design, axis=1)
        novel = np.abs(np.diag(np.linalg.qr(np.hstack([design.real, design.imag]).T, mode="r")))
        distinct = novel > 0.15 * lengths + 1e-12
        distinct[:3] = True
        design = design[distinct]
        inverse = np.linalg.inv((design @ design.conj().T).real)
        errors = waveforms[:, keyed] - reference[keyed]
        fit = (errors @ design.conj().T).real @ inverse
        noise = power_of(errors - fit @ design).sum(1) / (keyed.sum() - len(design) / 2)
        names = np.array(list(basis))[distinct].tolist()
        columns = {"delay": (np.zeros(len(fit)), noise)} | {
            name: (fit[:, index], noise * inverse[index, index] / 2)
            for index, name in enumerate(names)
        }
        return columns, noise

    def _read_turn_on(
        self, waveforms: Array, delay: Array, noise: Array, clipped: Array
    ) -> Columns:
        """When the transmitter came on, against the content, and how its frequency settled."""
        power = power_of(waveforms).astype(float)
        toe, foot, shoulder = (
            np.array([change_point(row, level**2, 4 * level**2) for row in power])
            for level in (_TOE, _FOOT, _SHOULDER)
        )
        above_noise = np.quantile(power, 0.1, axis=1) < _TOE**2 / 20
        ramp = np.maximum(shoulder - foot, 0.3)
        # An edge that lingers, or that a collision hides, is poorly timed.
        unsure = (0.15 * ramp) ** 2 + (0.4 * np.clip(foot - toe - 1, 0, 10) * above_noise) ** 2
        shown = np.where(foot > 0, 1.0, np.nan)
        sample_us, hertz = 1e6 / self.rate, self.rate / (2 * np.pi)
        advances = lag_products(waveforms, 1)
        # Triangular weights follow a fractional start smoothly, and pass over alternating symbols.
        age = np.arange(advances.shape[1]) - foot[:, None]
        early, late = (np.maximum(1 - np.abs(age - at) / half, 0) for at, half in ((2, 2), (8, 6)))
        swings = np.abs(np.angle(lag_products(advances, 1)))
        swing = (swings * late[:, 1:]).sum(1) / 6
        early, late = (np.angle((advances * weights).sum(1)) for weights in (early, late))
        return {
            "turn_on_us": (
                shown * sample_us * (foot - delay),
                sample_us**2 * (noise + unsure),
            ),
            # An overdriven receiver steepens a ramp, so only gross differences count then.
            "ramp_db": (shown * 10 * np.log10(ramp), 19 * noise + 2.0 * clipped),
            "early_pull_hz": (shown * hertz * early, hertz**2 * noise / 8),
            "late_pull_hz": (
                shown * hertz * late,
                hertz**2 * noise / 32,
            ),
            "swing_hz": (shown * hertz * swing, hertz**2 * noise),
        }


def _leveled(waveforms: Array) -> Array:
    """Waveforms scaled to a keyed amplitude of one."""
    amplitude = np.abs(waveforms)
    keyed = amplitude >= np.quantile(amplitude, 0.95, axis=1, keepdims=True) / 2
    level = (amplitude * keyed).sum(1, keepdims=True) / keyed.sum(1, keepdims=True)
    leveled: Array = waveforms / (level + 1e-30)
    return leveled


def _locked(waveforms: Array, reference: Array) -> tuple[Array, Array]:
    """Waveforms turned onto the reference, and the radians a sample that each had to lose."""
    size = 8 << (len(reference) - 1).bit_length()
    spectra = np.fft.fft((waveforms * reference.conj()).astype(np.complex64), size)
    peaks = np.abs(spectra).argmax(1)
    spin = 2 * np.pi * np.fft.fftfreq(size)[peaks]
    phase = np.angle(spectra[np.arange(len(peaks)), peaks])
    return waveforms * np.exp(
        -1j * (phase[:, None] + spin[:, None] * np.arange(len(reference)))
    ), spin
