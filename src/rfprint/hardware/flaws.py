"""A transmitter's flaws, and how they drift."""

from __future__ import annotations

import cmath
import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.support.errors import RfprintError

SETTLING = 8  # time constants, after which a falling envelope counts as silent

# Time scales belong to a model of radio, and carrier and leakage drift in ways of their own.
_NOT_SCALED = {"echo_s", "phase_noise_hz", "pull_s", "carrier_ppm", "leakage_dbc", "leakage_deg"}
_NOT_SCALED |= {"restart_turns"}
_NOT_NEGATIVE = {"echo_s", "phase_noise_hz", "pull_s", "phase_noise_deg", "rise_s", "fall_s"}


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """One radio's flaws. The defaults make a perfect radio."""

    carrier_ppm: float = 0.0
    iq_gain_db: float = 0.0  # I over Q
    iq_phase_deg: float = 0.0  # by which Q leads I, beyond 90
    leakage_dbc: float = -math.inf
    leakage_deg: float = 0.0
    ripple_gain: float = 0.0  # the filter is (1 + ripple_gain cos w) exp(j ripple_rad sin w),
    ripple_rad: float = 0.0
    echo_s: float = 200e-9  # where w = 2 pi f echo_s
    phase_noise_deg: float = 0.0  # rms
    phase_noise_hz: float = 100e3  # where its spectrum has fallen by half
    third_order: complex = 0j  # the amplifier gives x (1 + third |x|^2 + fifth |x|^4)
    fifth_order: complex = 0j

    clock_ppm: float = 0.0  # by which symbols come faster, beyond a crystal shared with the carrier

    # These shape how a radio is keyed. Wi-Fi and BPSK have none of them.
    pulse_error_s: float = 0.0  # by which each pulse ends late
    rise_s: float = 0.0  # time constants of the envelope
    fall_s: float = 0.0
    pull_hz: float = 0.0  # the carrier's error at each turn-on,
    pull_s: float = 100e-6  # and the time constant with which that fades
    deviation_error: float = 0.0  # as a share of the nominal deviation
    filter_error: float = 0.0  # as a share of the Gaussian filter's nominal bandwidth
    restart_turns: float = 0.0  # the range of phase in which each pulse starts; a resonator's is 1
    droop_db: float = 0.0  # by which the level falls over a long Mode S frame or a LoRa preamble

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not cmath.isfinite(value) and (name, value) != ("leakage_dbc", -math.inf):
                raise RfprintError(f"hardware has {name}={value}; give a finite number")
            if name in _NOT_NEGATIVE and value < 0:
                raise RfprintError(f"hardware has {name}={value}; give 0 or more")

    @property
    def leakage(self) -> complex:
        """The leaked carrier, beside a signal of unit power."""
        return cmath.rect(10 ** (self.leakage_dbc / 20), math.radians(self.leakage_deg))

    def replace(self, **flaws: Any) -> Hardware:
        return dataclasses.replace(self, **flaws)

    def drifted(self, rng: np.random.Generator, *, carrier_ppm: float, share: float) -> Hardware:
        """This radio on another day: the carrier moves by ``carrier_ppm`` rms, and each other
        flaw by ``share`` of itself rms (real and imaginary parts apart; leakage in any direction).
        """
        flaws = vars(self)
        steps = dict(zip(flaws, rng.standard_normal((len(flaws), 2)).tolist(), strict=True))
        moved: dict[str, Any] = {}
        for name in flaws.keys() - _NOT_SCALED:
            value, (real, imag) = flaws[name], steps[name]
            moved[name] = value.real * (1 + share * real)
            if name in _NOT_NEGATIVE:
                moved[name] = abs(moved[name])
            if isinstance(value, complex):
                moved[name] += 1j * value.imag * (1 + share * imag)
        factor = 1 + share * complex(*steps["leakage_dbc"]) / math.sqrt(2)
        if self.leakage:
            moved["leakage_dbc"] = self.leakage_dbc + 20 * math.log10(abs(factor))
            moved["leakage_deg"] = self.leakage_deg + math.degrees(cmath.phase(factor))
        moved["carrier_ppm"] = self.carrier_ppm + carrier_ppm * steps["carrier_ppm"][0]
        return self.replace(**moved)

    def restarted(
        self, rng: np.random.Generator, *, leakage_rms: float, gain_db: float, phase_deg: float
    ) -> Hardware:
        """This radio after it has calibrated itself anew. Each figure is an rms; zero keeps."""
        real, imag, gain, phase = rng.standard_normal(4).tolist()
        moved = self.replace(
            iq_gain_db=self.iq_gain_db + gain_db * gain,
            iq_phase_deg=self.iq_phase_deg + phase_deg * phase,
        )
        if not leakage_rms:
            return moved
        size, angle = cmath.polar(leakage_rms * complex(real, imag) / math.sqrt(2))
        return moved.replace(leakage_dbc=20 * math.log10(size), leakage_deg=math.degrees(angle))

    def to_dict(self) -> dict[str, Any]:
        """The flaws that are not at their defaults, for JSON. Complex values become pairs."""
        perfect = vars(Hardware())
        return {
            name: [value.real, value.imag] if isinstance(value, complex) else float(value)
            for name, value in vars(self).items()
            if value != perfect[name]
        }
