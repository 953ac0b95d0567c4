"""The rate, centre frequency and time that SDR programs write into file names."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

_SCALES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_HIGHEST_RATE = 100e6  # a lone "20M" below this could be a rate as well as a frequency

_NUMBER = r"\d+(?:\.\d+)?"
_TOKEN = re.compile(rf"(?<![a-z\d])({_NUMBER})([kmg]?)(hz|sps|s/s|)(?![a-z\d]|\.\d)", re.I)
_PROGRAMS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"gqrx_\d{8}_\d{6}_(?P<frequency>\d+)_(?P<rate>\d+)_fc",
        r"^\d{8}T\d{6}Z_(?P<frequency>\d+)_",  # KiwiSDR
        r"-(?P<frequency>\d+(?:[_,.]\d+)?[kmg]?)Hz-(?P<rate>\d+(?:[_,.]\d+)?[kmg]?)Sps",  # URH
        r"-f(?P<frequency>\d\.\d+e\+\d+)-s(?P<rate>\d\.\d+e\+\d+)",  # osmocom_fft
        rf"^f(?P<frequency_mhz>{_NUMBER})_s(?P<rate_mhz>{_NUMBER})_bw",  # LTE-Cell-Scanner
        rf"(?<![a-z\d])sr(?P<rate>{_NUMBER}[kmg]?)(?![a-z\d])",
    )
]
# People who avoid a point in a name write 433,92MHz or 433_92MHz; but so does dev_2_868MHz look.
_SPLIT_NUMBER = re.compile(
    r"(?<![a-z\d.,])(\d+)((?:,\d{3}){2,}|[,_]\d+)(?=([kmg]?)(hz|sps|(?<=[kmg]))(?![a-z\d]))", re.I
)
_BANDS_MHZ = ((314, 316), (433, 435), (863, 870), (902, 928), (2400, 2484), (5150, 5925))
_RATES_MSPS = (1.024, 1.92, 2.048, 2.4, 2.5, 2.56, 3.2, 3.84, 7.68, 12.5, 15.36, 30.72, 61.44)

_TIMES = {
    # The digits of each, and their order.
    r"((?:19|20)\d\d)[-_]?(\d\d)[-_]?(\d\d)[T_ -](\d\d)[-_:]?(\d\d)[-_:]?(\d\d)": "%Y%m%d%H%M%S",
    r"(?<=-t)(20\d{12})": "%Y%m%d%H%M%S",  # osmocom_fft
    r"(\d\d)-(\d\d)-(\d\d)_(\d\d)-(\d\d)-(20\d\d)": "%H%M%S%d%m%Y",  # SDR++
    r"(\d\d)-([A-Z][a-z]{2})-(20\d\d) (\d{6})(?:\.\d+)?": "%d%b%Y%H%M%S",  # SDR Console
}
_UNIX_TIME = re.compile(r"1\d{9}(?![a-z\d])", re.I)


class Stated(NamedTuple):
    rate: float | None
    frequency: float | None
    time_s: float | None


def stated_in_name(stem: str, *, from_sdr: bool) -> Stated:
    """What a file's name, less its extension, says of it.

    A bare ``250k`` or ``433.92M`` counts alone only when ``from_sdr``: in the name of an array
    or a text file it may as well be a count.
    """
    rate, frequency = _by_program(stem) or _by_units(_SPLIT_NUMBER.sub(_with_point, stem), from_sdr)
    return Stated(rate or None, frequency or None, _time(stem))


def _by_program(stem: str) -> tuple[float | None, float | None] | None:
    for pattern in _PROGRAMS:
        if match := pattern.search(stem):
            found = {
                name.removesuffix("_mhz"): _hertz(text + "M" * name.endswith("_mhz"))
                for name, text in match.groupdict().items()
            }
            return found.get("rate"), found.get("frequency") or _by_units(stem, True)[1]
    return None


def _with_point(match: re.Match[str]) -> str:
    """A number that a comma or an underscore splits: joined, left apart, or dropped if in doubt."""
    whole, rest, prefix, unit = (part.lower() for part in match.groups())
    if rest[0] == ",":
        grouped = rest.count(",") > 1 or (len(rest) == 4 and prefix in ("", "k"))
        return whole + rest.replace(",", "" if grouped else ".")
    joined, digits = f"{whole}.{rest[1:]}", len(rest) - 1
    mega = float(joined) * _SCALES[prefix] / 1e6
    if unit == "sps":
        if mega not in _RATES_MSPS:
            return match[0]
        follows_tuning = match.string[: match.start()].lower().endswith(("hz_", "hz-"))
        return joined if follows_tuning or digits > 1 else "x"
    if prefix in ("", "k") or digits > 3 or (not unit and (digits < 2 or rest in ("_10", "_20"))):
        return match[0]
    if len(whole) <= 3 and any(low <= mega < high for low, high in _BANDS_MHZ):
        return joined
    return "x" if len(whole) == 3 and whole[0] != "0" and digits < 3 else match[0]


def _by_units(stem: str, from_sdr: bool) -> tuple[float | None, float | None]:
    """rtl_433's convention: ``M`` and ``Hz`` mark a frequency, ``k`` and ``sps`` a rate."""
    tokens = _TOKEN.findall(stem)

    def values(*units: str) -> list[float]:
        return [_hertz(n + prefix) for n, prefix, unit in tokens if (unit or prefix) in units]

    tokens = [(number, prefix, unit.lower()) for number, prefix, unit in tokens]
    rates, frequencies = values("sps"), values("hz")
    bare_rates, bare = values("k", "K"), values("M") or values("m")
    if (
        not rates
        and not bare_rates
        and len(values("M")) == 2
        and bare[1] <= _HIGHEST_RATE < bare[0]
    ):
        return bare[1], bare[0]
    if from_sdr or frequencies or bare:
        rates = rates or bare_rates
    if not rates:
        bare = [value for value in values("M") if from_sdr and value > _HIGHEST_RATE]
    # Of a tuning and a bandwidth, the tuning is the greater.
    return (rates[-1] if rates else None), max(frequencies + bare, default=None)


def _hertz(text: str) -> float:
    number = text.rstrip("kKmMgG")
    return round(float(re.sub("[_,]", ".", number)) * _SCALES[text[len(number) :].lower()], 6)


def _time(stem: str) -> float | None:
    """A time is local, as recorders and people write it, unless it ends in Z or is gqrx's."""
    for pattern, order in _TIMES.items():
        if match := re.search(rf"(?<!\d){pattern}(?!\d)", stem):
            is_utc = "gqrx_" in stem or re.match(r"(\.\d+)?(Z|_?UTC)", stem[match.end() :])
            with suppress(ValueError, OverflowError):
                moment = datetime.strptime("".join(match.groups()), order)
                return moment.replace(tzinfo=UTC if is_utc else None).timestamp()
    return float(match[0]) if (match := _UNIX_TIME.match(stem)) else None
