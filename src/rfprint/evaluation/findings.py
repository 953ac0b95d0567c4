"""Saying in plain words what a figure does not show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rfprint.bursts import SESSION_GAP_S, Bursts
from rfprint.evaluation.controls import IdleNoise
from rfprint.evaluation.divisions import Division
from rfprint.evaluation.recipe import Recipe
from rfprint.evaluation.results import Condition, Result, StrangerResult
from rfprint.evaluation.splits import SHARING_SESSIONS, SPLITS, codes, has_several, shares_sessions
from rfprint.evaluation.statistics import accuracy_interval
from rfprint.evaluation.tally import reached_share
from rfprint.evaluation.variants import Variant
from rfprint.methods.physical import Physical
from rfprint.signals import family

_LARGE_FALL = 0.1
_LISTED = 6


def about_data(bursts: Bursts, divisions: Sequence[Division], recipe: Recipe) -> Iterator[str]:
    """What the data and its splits allow a figure to mean."""
    labels = [division.split for division in divisions]
    if recipe.shuffle_labels:
        yield "The labels were shuffled, so every figure should be near chance."
    if SPLITS["test"] in labels:
        yield from _about_test_data(bursts, divisions[labels.index(SPLITS["test"])])
    elif not has_several(bursts, "session"):
        yield (
            "Device and session are confounded: each device was recorded in one session, so a "
            "method can score by its channel, level or noise. Record each device again, on "
            "another day or in another place, to learn what lasts."
        )
    if SPLITS["random"] in labels:
        yield (
            "Random k-fold puts neighbouring bursts of the same session on both sides, as most "
            "papers do. It does not show that a device is recognised later."
        )
    for column, what in (
        ("receiver", "receiver"),
        ("center_frequency", "centre frequency"),
        ("sample_rate", "sample rate"),
    ):
        if codes(getattr(bursts, column)).max() and not has_several(bursts, column):
            yield f"Device and {what} are confounded: each device keeps to one, and they differ."
    for division in divisions:
        if division.split == SPLITS["receiver"] and any(
            shares_sessions(bursts, fold) for fold in division.folds
        ):
            yield (
                "New receiver: the data cannot also keep days apart, so a device is tested in a "
                "session that another receiver was trained on, and its drift is not tried."
            )
        if division.duplicates:
            yield (
                f"{division.split.capitalize()}: {division.duplicates} test bursts were duplicates "
                "of training bursts, and were left out."
            )
        tested = np.concatenate([fold.test for fold in division.folds])
        if untested := set(bursts.device) - set(bursts.device[tested]):
            yield f"{division.split.capitalize()}: no test burst for {_listed(sorted(untested))}."
    yield from _about_snr(bursts, recipe)


def about_shots(bursts: Bursts, divisions: Sequence[Division], recipe: Recipe) -> Iterator[str]:
    """A device cannot be enrolled from more bursts than the training side has of it."""
    folds = [fold for each in divisions if not each.for_comparison for fold in each.folds]
    fewest = min(np.bincount(codes(bursts.device[fold.train])).min() for fold in folds)
    if short := [str(count) for count in recipe.shots if count > fewest]:
        yield (
            f"A device has only {fewest} bursts on the training side, so at {_listed(short)} "
            "shots it was enrolled from fewer than stated."
        )


def about_noise(bursts: Bursts, variants: Sequence[Variant], recipe: Recipe) -> Iterator[str]:
    """Noise cannot be added to the part of a frame that was measured and then let go."""
    noisy = any(isinstance(level, float) for level in (*recipe.snr_db, *recipe.train_snr))
    measured = bursts.measured != np.zeros_like(bursts.measured)
    measured &= family(bursts.signal).measures_past_rows
    if recipe.timing != "keep":  # a table's rows keep their frames, which are measured again
        measured &= ~bursts.tabular
    if noisy and measured.any() and any(each.method == Physical.name for each in variants):
        yield (
            f"With added noise, {Physical.name} measures only each frame's preamble, as the other "
            "methods do. It does better on whole frames: for that figure, record or simulate at "
            "the SNR in question."
        )


def _about_test_data(bursts: Bursts, division: Division) -> Iterator[str]:
    train, test = bursts[division.folds[0].train], bursts[division.folds[0].test]
    if strangers := set(test.device) - set(train.device):
        yield f"Only in the test data, so counted as strangers: {_listed(sorted(strangers))}."
    close, unknown = [], []
    for device in sorted(set(test.device) & set(train.device)):
        trained_s = np.sort(train.time_s[train.device == device])
        tested_s = test.time_s[test.device == device]
        if np.isnan(trained_s).any() or np.isnan(tested_s).any():
            unknown.append(device)
            continue
        first, last = np.searchsorted(
            trained_s, np.add.outer([-SESSION_GAP_S, SESSION_GAP_S], tested_s)
        )
        if (last > first).any():
            close.append(device)
    if close:
        yield (
            f"The test data of {_listed(close)} was recorded within an hour of the training "
            "data. That is the same session, where device and session are confounded."
        )
    if unknown:
        yield (
            "The recordings bear no times, so nothing shows that the test data is from a new "
            "session. If it is not, device and session are confounded."
        )


def _about_snr(bursts: Bursts, recipe: Recipe) -> Iterator[str]:
    targets = {level for level in (*recipe.snr_db, *recipe.train_snr) if isinstance(level, float)}
    for target_db in sorted(targets):
        if (short := 1 - reached_share(bursts.snr_db, target_db)) > 0.1:
            yield (
                f"{target_db:g} dB was not reached by {short:.0%} of the bursts: they were "
                "recorded with more noise than that, and were used as they are."
            )
    if targets and (unknown := np.isnan(bursts.snr_db).mean()):
        yield (
            f"The SNR of {unknown:.0%} of the bursts could not be measured. They were taken to "
            "be free of noise, so their true SNR is below the one stated."
        )


def about_results(results: Sequence[Result], strangers: Sequence[StrangerResult]) -> Iterator[str]:
    """Where a method fails to beat what needs no fingerprint, or does not last."""
    scored = [result for result in results if result.accuracy is not None]
    yield from _against_controls(scored)
    yield from _falls(scored)
    for split in dict.fromkeys(result.split for result in scored):
        telling = [
            result.controls[IdleNoise.name]
            for result in scored
            if result.split == split and not result.shots and _idle_noise_tells(result)
        ]
        if telling:
            yield (
                f"{split.capitalize()}: idle noise alone names up to {max(telling):.0%} rightly, "
                "so the recording gives the device away before it transmits."
            )
    for result in strangers:
        if (result.equal_error_rate or 0) > 0.25:
            yield (
                f"{result.split.capitalize()}: {result.label} at {result.snr_text} SNR cannot tell "
                f"strangers from enrolled devices well (equal error {result.equal_error_rate:.0%})."
            )
        seen, asked = result.false_rejection_seen or 0, result.false_rejection_asked
        if seen > 2 * asked + 0.02:
            yield (
                f"{result.split.capitalize()}: {result.label} at {result.snr_text} SNR rejected "
                f"{seen:.0%} of enrolled devices' bursts, where {100 * asked:g}% was asked for."
            )
    failed: list[Condition] = [each for each in (*results, *strangers) if each.error]
    for error in dict.fromkeys(result.error for result in failed):
        yield f"No figure for {_listed(r.label for r in failed if r.error == error)}: {error}"


def _against_controls(results: Sequence[Result]) -> Iterator[str]:
    shortfalls: dict[tuple[str, str], dict[str, dict[str, None]]] = {}
    for result in results:
        if (words := _shortfall(result)) is not None:
            where = "the original SNR" if result.snr_db is None else f"{result.snr_db:g} dB"
            by_label = shortfalls.setdefault((result.split, words), {})
            by_label.setdefault(_trained(result, results), {})[where] = None
    several_snrs = len({result.snr_db for result in results}) > 1
    for (split, words), by_label in shortfalls.items():
        names = [
            f"{label} (at {', '.join(snrs)})" if several_snrs else label
            for label, snrs in by_label.items()
        ]
        yield f"{split.capitalize()}: {_listed(names)} did {words}."


def _shortfall(result: Result) -> str | None:
    accuracy, low = result.accuracy or 0, (result.interval or (0, 0))[0]
    controls = {f"{name} alone": share for name, share in result.controls.items()}
    rival, share = "chance", result.chance
    if low > share:
        rival, share = max(controls.items(), key=lambda item: item[1], default=(rival, share))
    if low > share:
        return None
    return f"{'no' if accuracy <= share else 'not do clearly'} better than {rival}"


def _falls(results: Sequence[Result]) -> Iterator[str]:
    same = {
        (r.label, r.train_snr, r.snr_db): r
        for r in results
        if r.split in SHARING_SESSIONS and not r.shots
    }
    falls: dict[str, dict[str, tuple[float, str]]] = {}
    for result in results:
        before = same.get((result.label, result.train_snr, result.snr_db))
        if before is None or result.shots or result.split in SHARING_SESSIONS:
            continue
        fall, label = (before.accuracy or 0) - (result.accuracy or 0), _trained(result, results)
        if fall > falls.get(result.split, {}).get(label, (_LARGE_FALL, ""))[0]:
            words = f"{label} from {before.accuracy:.0%} to {result.accuracy:.0%}"
            words += "" if result.snr_db is None else f" at {result.snr_db:g} dB"
            falls.setdefault(result.split, {})[label] = fall, words
    for split, by_label in falls.items():
        yield (
            f"{split.capitalize()}: accuracy falls below that in the same session, "
            f"{_listed(words for _, words in by_label.values())}. Part of what was learned "
            "belongs to the recording and not to the radio."
        )


def _idle_noise_tells(result: Result) -> bool:
    share = result.controls.get(IdleNoise.name, 0)
    low, _ = accuracy_interval(np.full(result.bursts, share))
    return low > result.chance + 0.25 * (1 - result.chance)


def _trained(result: Result, among: Sequence[Result]) -> str:
    several = among[0].train_snr != among[-1].train_snr
    name = f"{result.label} with {result.train_snr_text} training" if several else result.label
    return name + f" from {result.shots_text}" * bool(result.shots)


def _listed(names: Iterable[str]) -> str:
    *most, last = dict.fromkeys(names)
    if len(most) >= _LISTED:
        most, last = most[: _LISTED - 1], f"{len(most) - _LISTED + 2} more"
    return f"{', '.join(most)} and {last}" if most else last
