"""Every enrolled device, sorted by the kinds of burst that it sends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import CAUSES, Estimates, Feature
from rfprint.scoring.aliases import near_edge, on_one_edge, unaliased
from rfprint.scoring.crystal import aligned, carrier_column
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.scorer import Scorer
from rfprint.scoring.strays import objections, without_strays
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

_OTHER_KIND = -1e3  # the log likelihood of a device that sends no such burst

Priors = Callable[[str], Sequence[Feature]]  # of each kind


@dataclass(frozen=True, eq=False)
class Roster:
    """One scorer for each kind. All have the same features, each with its own priors."""

    kinds: dict[str, Scorer]

    @cached_property
    def devices(self) -> Array:
        own = [each.profiles.devices for each in self.kinds.values()]
        return np.unique(np.concatenate(own or [np.empty(0, object)]))

    @property
    def features(self) -> tuple[Feature, ...]:
        return next((each.features for each in self.kinds.values()), ())

    @classmethod
    def fit(cls, bursts: Bursts, estimates: Estimates, priors: Priors) -> Roster:
        """Enrol labelled bursts. A session that cannot be its device's is named in a warning."""
        kinds, estimates = {}, _on_one_edge(bursts, estimates, priors)
        for kind, own in _usable(bursts, estimates).items():
            scorer = Scorer.fit(bursts[own], estimates[own], priors(kind))
            scorer = scorer.with_enrolment(aligned(scorer.enrolment, scorer.features))
            kinds[kind] = without_strays(scorer)
        return cls(kinds)

    def enrolled(
        self, bursts: Bursts, estimates: Estimates, priors: Priors, *, force: bool = False
    ) -> Roster:
        """A roster that also knows these bursts. Unless forced, it refuses another's session."""
        kinds, usable = dict(self.kinds), _usable(bursts, estimates)
        estimates = self.unaliased(bursts, _on_one_edge(bursts, estimates, priors), own=True)
        for device in () if force else np.intersect1d(bursts.device, self.devices):
            sent = [kind for kind, each in kinds.items() if device in each.profiles.devices]
            if not np.isin(estimates.kind[bursts.device == device], sent).any():
                raise refusal(f"the bursts given for {device!r} are another kind of signal")
        for kind, own in usable.items():
            if (scorer := kinds.get(kind)) is None:
                kinds[kind] = Scorer.fit(bursts[own], estimates[own], priors(kind))
                continue
            added = Enrolment.summarize(bursts[own], estimates[own], scorer.noise)
            # What the enrolled devices show beyond their carrier, new ones must show too.
            if (telling := scorer.profiles.shown & ~scorer.imitable).any():
                _require_measured(bursts[own], np.isfinite(estimates.values[own]) @ telling)
            added = aligned(added, scorer.features, known=scorer.enrolment)
            for objection in () if force else objections(scorer, added):
                raise refusal(objection.reason)
            kinds[kind] = scorer.with_enrolment(scorer.enrolment.joined(added))
        return Roster(kinds)

    def unaliased(self, bursts: Bursts, estimates: Estimates, *, own: bool = False) -> Estimates:
        """With the true carriers of devices that have drifted over the edge of the band.

        Each burst may be any device of its kind, or else only the one whose name is its ``own``.
        """
        for kind, scorer in self.kinds.items() if near_edge(bursts).any() else ():
            if (column := carrier_column(scorer.features)) is not None:
                allowed = (estimates.kind == kind)[:, None]
                if own:
                    allowed = allowed & (bursts.device[:, None] == scorer.profiles.devices)
                known_hz = np.where(allowed, scorer.profiles.mean[:, column], np.nan)
                estimates = unaliased(estimates, column, bursts, known_hz)
        return estimates

    def widened(self, added: Sequence[Feature]) -> Roster:
        """The roster with further features, which none of its devices has shown."""
        kinds, floors = {}, [feature.drift**2 for feature in added]
        for kind, scorer in self.kinds.items() if added else ():
            features = (*scorer.features, *added)
            kinds[kind] = Scorer(
                features, scorer.noise.widened(floors), scorer.enrolment.widened(len(added))
            )
        return Roster(kinds or self.kinds)

    def without(self, device: str, session: str | None = None) -> Roster:
        """The roster less a device, or less one of its sessions."""
        kinds = {}
        for kind, scorer in self.kinds.items():
            table = scorer.enrolment
            table = table[(table.device != device) | ((table.session != session) & bool(session))]
            # A session that was left out does not outlive those that outvoted it.
            table = table[np.isin(table.device, table.device[~table.left_out])]
            if len(table.device):
                kinds[kind] = scorer.with_enrolment(table)
        return Roster(kinds)

    def log_likelihoods(self, estimates: Estimates, time_s: Array) -> Array:
        """Each burst as each of ``devices``. One of no enrolled kind goes by its carrier."""
        found = np.full((len(estimates), len(self.devices)), _OTHER_KIND)
        foreign = ~np.isin(estimates.kind, list(self.kinds))
        for kind, scorer in self.kinds.items():
            rows = np.flatnonzero((estimates.kind == kind) | foreign)
            if len(rows):
                completed = scorer.noise.complete(estimates[rows])
                each = scorer.likelihoods(
                    scorer.noise.pool(completed, np.arange(len(rows)), time_s[rows])
                )
                place = np.ix_(rows, np.searchsorted(self.devices, scorer.profiles.devices))
                own = np.where(foreign[rows, None], each.imitable[:, :-2], each.whole)
                found[place] = np.maximum(found[place], own)
        return found


def _on_one_edge(bursts: Bursts, estimates: Estimates, priors: Priors) -> Estimates:
    """With each device that straddles the band's edge put on one side of it."""
    kind = next(filter(None, estimates.kind), None)
    if kind is None or (column := carrier_column(priors(kind))) is None:
        return estimates
    return on_one_edge(estimates, column, bursts, bursts.device)


def _usable(bursts: Bursts, estimates: Estimates) -> dict[str, Array]:
    """The bursts of each kind that can be enrolled. Every device must have some."""
    causes = np.where(bursts.fault == "", estimates.cause, bursts.fault)
    usable = np.isfinite(estimates.values).any(1) & (estimates.kind != "")
    # Spoiled bursts still serve a device that has no others, whose verdicts are then `poor` too.
    clean = usable & (causes == "")
    usable &= clean | ~np.isin(bursts.device, bursts.device[clean])
    # One burst of another kind among a device's own is likelier a neighbour's.
    pairs = list(zip(bursts.device[usable], estimates.kind[usable], strict=True))
    counts = Counter(pairs)
    repeated = {device for (device, _), count in counts.items() if count > 1}
    usable[usable] = [counts[pair] > 1 or pair[0] not in repeated for pair in pairs]
    _require_measured(bursts, usable, causes)
    return {kind: usable & (estimates.kind == kind) for kind in np.unique(estimates.kind[usable])}


def _require_measured(bursts: Bursts, measured: Array, causes: Array | None = None) -> None:
    if blank := set(bursts.device) - set(bursts.device[measured]):
        first = np.flatnonzero(bursts.device == min(blank))[0]
        advice = "check with 'rfprint inspect' that it is the right kind of signal, unclipped"
        raise RfprintError(
            f"{bursts.file[first] or 'the bursts'}: nothing of device {min(blank)!r} can be "
            f"measured; {advice if causes is None else CAUSES.get(causes[first], advice)}"
        )


class Refusal(RfprintError):
    """Of an enrolment, which may be forced."""

    objection = ""


def refusal(objection: str) -> Refusal:
    error = Refusal(f"{objection}. Nothing was enrolled; if you are sure of it, give --force")
    error.objection = objection
    return error
