"""The one container: unconditioned bursts, and what is known about each."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError


@dataclass(frozen=True)
class FrontEnd:
    """How bursts are found. ``None`` leaves a setting to the signal family, which measures it.

    Bursts, burst files and models carry it, so that later captures are cut the same way.
    """

    signal: str | None = None  # a family's name
    detector: str | None = None  # band or sliding; for Wi-Fi, correlation or magnitude
    threshold_db: float | None = None  # rise over the noise floor that starts a burst
    window_s: float | None = None  # each half of the double sliding window
    gap_s: float | None = None  # silence that ends a burst
    min_length_s: float | None = None  # anything shorter is dropped
    segment_s: float | None = None  # a continuous signal is cut into pieces this long
    gain_db: float | None = None  # of the tuner that recorded them, which a watch sets again

    def overridden_by(self, other: FrontEnd) -> FrontEnd:
        """These settings, with those that ``other`` states taking their place."""
        stated = {name: value for name, value in vars(other).items() if value is not None}
        return dataclasses.replace(self, **stated)


class Window(NamedTuple):
    """A span of samples counted from a burst's start, at a method's working rate."""

    start: int
    length: int


# Recorded times this far apart are from different sessions.
SESSION_GAP_S = 3600.0

# A family names its own measurements, each a float32 field. Zero stands for "not measured".
_NO_FIELDS = np.dtype([])

# Each column's type, and the value that stands for "not known".
COLUMNS: dict[str, tuple[Any, Any]] = {
    "sample_rate": (np.float64, np.nan),
    "decimation": (np.int64, 1),
    "start": (np.float64, 0.0),
    "length": (np.int64, 0),
    "carrier_hz": (np.float64, np.nan),
    "center_frequency": (np.float64, np.nan),
    "bandwidth_hz": (np.float64, np.nan),
    "cutoff_hz": (np.float64, np.nan),
    "swing_hz": (np.float64, np.nan),
    "noise_power": (np.float64, np.nan),
    "snr_db": (np.float64, np.nan),
    "dc": (np.complex64, np.nan),
    "clipped": (np.float64, np.nan),
    "overload_db": (np.float64, np.nan),
    "fault": (object, ""),
    "sender": (object, ""),
    "message": (object, ""),
    "recipient": (object, ""),
    "ssid": (object, ""),
    "mode": (object, ""),
    "frame_type": (object, ""),
    "measured": (_NO_FIELDS, np.zeros((), _NO_FIELDS)),
    "device": (object, ""),
    "session": (object, ""),
    "receiver": (object, ""),
    "file": (object, ""),
    "position": (np.int64, 0),
    "transmission": (np.int64, -1),
    "time_s": (np.float64, np.nan),
    "swapped": (np.bool_, False),
    "tabular": (np.bool_, False),
    "simulated": (np.bool_, False),
}
_UNKNOWN = {name: np.full(1, missing, dtype) for name, (dtype, missing) in COLUMNS.items()}
_get_columns = attrgetter(*COLUMNS)
_NAMES = ("ssid", "sender", "device", "session", "receiver")
# With the line breaks and the overrides of direction that Unicode adds.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True, eq=False, repr=False)
class Bursts:
    """Bursts of any length, as captured, with one value per burst in each column.

    Build with :meth:`from_rows`. Indexing by a slice, mask or list shares the samples.
    Unknown numbers are NaN and unknown names are empty.
    """

    samples: Array  # complex64: every row, end to end
    offset: Array  # where each row begins in `samples`
    size: Array  # samples held of each row, margins included
    front_end: FrontEnd

    sample_rate: Array  # the capture's, in whose samples `start`, `length` and `position` count
    decimation: Array  # of a row filtered to its own band, `samples` holds one in so many
    start: Array  # where the burst begins within its row, in fractional samples
    length: Array  # samples from there on; for Wi-Fi, those of the preamble
    carrier_hz: Array  # from the capture's centre
    center_frequency: Array
    bandwidth_hz: Array  # the signal's band, around its carrier
    cutoff_hz: Array  # either side, where the row was narrowed to keep a neighbour out
    swing_hz: Array  # how far the carrier moves within an on-off burst
    noise_power: Array  # within that band
    snr_db: Array  # signal power while keyed, over `noise_power`
    dc: Array  # the receiver's offset, from idle samples; not yet subtracted
    clipped: Array  # share of the burst's samples at the converter's limit
    overload_db: Array  # by which a clipped carrier exceeds that limit, from 3 dB up
    fault: Array  # why it cannot be judged, such as overlapped or cut
    sender: Array  # the address or id that the burst bears; a label, never a feature
    message: Array  # what rtl_433 decoded from it, as JSON text
    recipient: Array  # the address that it is sent to
    ssid: Array  # the network that it announces
    mode: Array  # its format and rate, such as "802.11a/g 6 Mb/s"
    frame_type: Array  # what it is for, such as "deauthentication"
    measured: Array  # records of what was fitted to the whole frame while it was in hand
    device: Array
    session: Array
    receiver: Array
    file: Array
    position: Array  # the burst's first sample in `file`, or its row in a table
    transmission: Array  # a number that the repeats of one transmission share
    time_s: Array  # Unix time of recording
    swapped: Array  # the capture had I and Q exchanged; the row and its carrier have them put back
    tabular: Array  # a table's row: cut by someone else, with content stated to be fixed
    simulated: Array

    @classmethod
    def from_rows(
        cls, rows: Array | Sequence[Array], *, front_end: FrontEnd | None = None, **columns: Any
    ) -> Bursts:
        """Hold ``rows``: a (bursts, samples) array, or a list of arrays of any lengths.

        Real I and Q may lie apart, as (bursts, 2, samples) or (bursts, samples, 2).
        A column is one value or one per burst. By default a burst fills its row.
        """
        if np.any(np.not_equal(columns.get("decimation", 1), 1)):
            steps = _column("decimation", columns["decimation"], len(rows))
            rows = [row[::step] for row, step in zip(rows, steps, strict=True)]
        if hasattr(rows, "__array__") and np.asarray(rows).dtype != object:
            rows = _complex(np.asarray(rows), axes=2)
            size = np.full(len(rows), rows.shape[1], np.int64)
            samples = np.ascontiguousarray(rows, np.complex64).reshape(-1)
        else:
            rows = [_complex(np.asarray(row), axes=1) for row in rows]
            size = np.array([len(row) for row in rows], np.int64)
            samples = np.concatenate([np.empty(0, np.complex64), *rows], dtype=np.complex64)
        return cls.from_flat(samples, size, front_end=front_end, **columns)

    @classmethod
    def from_flat(
        cls, samples: Array, size: Array, *, front_end: FrontEnd | None = None, **columns: Any
    ) -> Bursts:
        """Hold rows that already lie end to end in ``samples``, each of the given ``size``."""
        size = np.asarray(size, np.int64)
        samples = np.ascontiguousarray(samples, np.complex64)
        if samples.shape != (size.sum(),) or (size < 0).any() or (size > samples.size).any():
            raise RfprintError(f"rows of {size.sum()} samples in all do not fit {samples.shape}")
        values = {"length": size, **columns}
        filled = {name: _column(name, value, len(size)) for name, value in values.items()}
        filled |= {name: _UNKNOWN[name].repeat(len(size)) for name in COLUMNS.keys() - filled}
        return cls(samples, np.cumsum(size) - size, size, front_end or FrontEnd(), **filled)

    @classmethod
    def concatenate(cls, parts: Sequence[Bursts]) -> Bursts:
        """Join bursts of one signal family, in order. The first part's front end is kept."""
        parts = [part for part in parts if len(part)] or parts[:1] or [_no_bursts()]
        if len(parts) == 1:
            return parts[0]
        signals = {part.signal for part in parts}
        if len(signals) > 1:
            raise RfprintError(f"cannot mix {' and '.join(sorted(signals))} bursts; set --signal")
        if len(kinds := dict.fromkeys(part.measured.dtype for part in parts)) > 1:
            fields = joined_fields(*kinds)
            parts = [part.replace(measured=part.measured_as(fields)) for part in parts]
        if all(part.samples is parts[0].samples for part in parts):
            # Slices of one table go on sharing its samples, which may fill much of memory.
            merged = {
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in ("offset", "size", *COLUMNS)
            }
            return cls(parts[0].samples, front_end=parts[0].front_end, **merged)
        return cls.from_flat(
            np.concatenate([piece for part in parts for piece in part._pieces()]),
            np.concatenate([part.size for part in parts]),
            front_end=parts[0].front_end,
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS},
        )

    @property
    def signal(self) -> str:
        """The signal family's name."""
        return self.front_end.signal or "any"

    @property
    def columns(self) -> dict[str, Array]:
        return dict(zip(COLUMNS, _get_columns(self), strict=True))

    @property
    def signal_power(self) -> Array:
        power: Array = self.noise_power * 10 ** (self.snr_db / 10)
        return power

    @property
    def shape(self) -> tuple[int]:
        """Lets scikit-learn's splitters index bursts as they do an array."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, index: Any) -> Bursts:
        if isinstance(index, int | np.integer):
            index = [index]
        chosen = {name: column[index] for name, column in self.columns.items()}
        return Bursts(self.samples, self.offset[index], self.size[index], self.front_end, **chosen)

    def __repr__(self) -> str:
        return f"<{len(self)} {self.signal} bursts of {len(set(self.device) - {''})} devices>"

    def row(self, index: int) -> Array:
        """One burst's samples with their margins, at the capture's rate."""
        held, step = self._held(index), int(self.decimation[index])
        if step == 1 or not len(held):
            return held
        # Of the spectrum's repeats, the true one lies round the carrier.
        dc, count = np.nan_to_num(self.dc[index]), len(held)
        carrier = np.nan_to_num(self.carrier_hz[index] / self.sample_rate[index])
        bins = round(carrier * step * count) - count // 2 + np.arange(count)
        spectrum = np.zeros(step * count, np.complex64)
        spectrum[bins % (step * count)] = np.fft.fft(held - dc)[bins % count]
        row: Array = np.fft.ifft(spectrum) * step + dc
        return row

    def measured_as(self, fields: np.dtype[Any]) -> Array:
        """The column ``measured`` with these fields."""
        return with_fields(self.measured, fields)

    def narrowed(self) -> Bursts:
        """The same bursts at the rates at which they are held, where measuring costs least.

        A carrier may then exceed its rate, and is right as an alias. Samples are shared.
        """
        return self._narrowed or self

    @cached_property
    def _narrowed(self) -> Bursts | None:
        if (self.decimation == 1).all():
            return None
        return self.replace(
            sample_rate=self.sample_rate / self.decimation,
            start=self.start / self.decimation,
            length=np.rint(self.length / self.decimation),
            decimation=1,
        )

    def rows(self) -> Iterator[Array]:
        return map(self.row, range(len(self)))

    def body(self, index: int) -> Array:
        """One burst's samples without their margins."""
        first = round(self.start[index])
        return self.row(index)[max(first, 0) : max(first + self.length[index], 0)]

    def replace(self, *, front_end: FrontEnd | None = None, **columns: Any) -> Bursts:
        """A copy with other columns, each one value or one per burst. Samples are shared."""
        filled = {name: _column(name, value, len(self)) for name, value in columns.items()}
        filled = self.columns | filled
        return Bursts(self.samples, self.offset, self.size, front_end or self.front_end, **filled)

    def with_samples(self, samples: Array) -> Bursts:
        """The same bursts with other samples: rows of the same sizes, end to end.

        What was ``measured`` on the old samples goes with them.
        """
        columns = self.columns | {"measured": np.zeros_like(self.measured)}
        return Bursts.from_flat(samples, self.size, front_end=self.front_end, **columns)

    def without_samples(self) -> Bursts:
        rows = np.empty((len(self), 0), np.complex64)
        return Bursts.from_rows(rows, front_end=self.front_end, **self.columns)

    def compact(self) -> Bursts:
        """The same bursts, holding only their own samples, in order."""
        pieces = self._pieces()
        if len(pieces) == 1 and len(pieces[0]) == len(self.samples):
            return self
        samples = np.concatenate([self.samples[:0], *pieces])
        return Bursts.from_flat(samples, self.size, front_end=self.front_end, **self.columns)

    def _pieces(self) -> list[Array]:
        """Views that hold the rows in order: one, where they already lie end to end."""
        if len(self) and (self.offset[1:] == (self.offset + self.size)[:-1]).all():
            return [self.samples[self.offset[0] : self.offset[-1] + self.size[-1]]]
        return [self._held(index) for index in range(len(self))]

    def _held(self, index: int) -> Array:
        return self.samples[self.offset[index] : self.offset[index] + self.size[index]]


@lru_cache(maxsize=16)
def joined_fields(*kinds: np.dtype[Any]) -> np.dtype[Any]:
    """The type of a record that has all the fields of these."""
    names = dict.fromkeys(name for kind in kinds for name in kind.names or ())
    return np.dtype([(name, "<f4") for name in names])


def with_fields(records: Array, fields: np.dtype[Any]) -> Array:
    """A copy of records with other fields, which are zero where they had none."""
    copied = np.zeros(len(records), fields)
    for name in set(records.dtype.names or ()).intersection(fields.names or ()):
        copied[name] = records[name]
    return copied


@cache
def _no_bursts() -> Bursts:
    return Bursts.from_rows([])


def _complex(values: Array, *, axes: int) -> Array:
    """Samples with so many axes, from those or from one more that holds real I and Q."""
    if values.ndim == axes:
        return values
    if values.ndim != axes + 1 or values.dtype.kind not in "if" or 2 not in values.shape[-2:]:
        raise RfprintError(
            f"{values.dtype} of shape {values.shape} is not bursts; give complex "
            "(bursts, samples), or signed real (bursts, 2, samples) or (bursts, samples, 2)"
        )
    pairs = values if values.shape[-1] == 2 else values.swapaxes(-1, -2)
    return np.ascontiguousarray(pairs, np.float32).view(np.complex64)[..., 0]


def _column(name: str, value: Any, count: int) -> Array:
    if name not in COLUMNS:
        raise RfprintError(f"bursts have no column {name!r}; they have {', '.join(COLUMNS)}")
    dtype = COLUMNS[name][0]
    values = np.asarray(value)
    if dtype is _NO_FIELDS:
        if values.dtype.names is None and values.size:
            raise RfprintError("column 'measured' takes records with named fields")
        dtype = joined_fields(values.dtype)
    if dtype is object and (values.dtype != object or name == "device"):
        values = values.astype(str)
    if name in _NAMES and _CONTROL.search("".join(map(str, set(values.ravel().tolist())))):
        values = np.asarray(np.frompyfunc(_escaped, 1, 1)(values), object)
    if values.ndim == 0:
        return np.full(count, values if name == "measured" else values.item(), dtype)
    if values.shape != (count,):
        raise RfprintError(f"column {name!r} has shape {values.shape} for {count} bursts")
    return np.ascontiguousarray(values, dtype)


def _escaped(name: object) -> str:
    """A name with its control characters spelled out, so that no output has to."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(name))
