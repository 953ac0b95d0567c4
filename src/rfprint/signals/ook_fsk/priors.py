"""What is assumed of a sensor's two oscillators, by what its training bursts show of them."""

from rfprint.hardware.estimates import Feature
from rfprint.signals.generic.priors import Oscillators, Sample, scaled_to

# In ppm: the spread among twins, the usual drift from day to day, and the drift that is allowed.
# A SAW resonator is sold to ±75 kHz, and heat, the battery and a hand pull it by tens of kHz.
_RESONATOR = 75, 30, 30
# A synthesiser follows its crystal: sold to ±20 ppm, steady to one within hours, and moved by ten
# in the weather that a sensor stands in.
_SENSOR_CRYSTAL = 12, 5, 12
# An RC clock has its resistor's tolerance, and follows the supply as that sags over a few presses.
_RC_CLOCK = 10_000, 2000, 3000
# A clock that holds steady may be a crystal, a ceramic resonator or a trimmed RC. Until more
# devices tell which, its twin is taken to be as near as a crystal's, and its drift a share of the
# widest spread.
_STEADY_CLOCK, _WIDEST_STEADY_PPM = (30, 40, 40), 5000
# A watch crystal is sold to ±20 ppm, and loses 40 some 35 °C from its turnover.
_WATCH_CRYSTAL = 20, 20, 40
_RESTLESS_CARRIER_PPM, _RESTLESS_CLOCK_PPM = 3, 100  # no crystal wanders so far within a session
_CRYSTALS_AGREE_PPM = 60


def sensor_oscillators(sample: Sample, *, synthesised: bool) -> Oscillators:
    restless = sample.wander("carrier_hz") > _RESTLESS_CARRIER_PPM * sample.frequency_hz / 1e6
    resonator, clocks = restless or not synthesised, sample.usual("clock_ppm")
    clock: tuple[float, float, float]
    if sample.wander("clock_ppm") > _RESTLESS_CLOCK_PPM:
        clock = _RC_CLOCK
    elif len(clocks) > 2 and clocks.std() < _CRYSTALS_AGREE_PPM:
        clock = _WATCH_CRYSTAL
    else:
        widest = scaled_to(Feature("", "", "", _WIDEST_STEADY_PPM, _STEADY_CLOCK[1]), clocks)
        clock = _STEADY_CLOCK[0], widest.drift, widest.tolerance
    # A resonator's start sets its pulses' widths, and that is a flaw which nominal lengths hide.
    hidden = ("pulse_width_us", "clipped_width_us") if resonator else ()
    return Oscillators(_RESONATOR if resonator else _SENSOR_CRYSTAL, clock, hidden)
