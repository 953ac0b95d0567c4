"""The default method on real radios: trained on each set's train part, judged on its test part."""

import csv
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, Row
from rfprint import dataset
from rfprint.evaluation.controls import Bits, Carrier
from rfprint.model import train

# Each set's train and test parts, and its targets for naming and for right claims proven.
SETS = {
    "thermometers": ("sensors/thermometers/train", "sensors/thermometers/test", 96.8, None),
    "doorbells": ("sensors/doorbells/train", "sensors/doorbells/test", 100, 60),
    "tyres": ("sensors/tyres/train", "sensors/tyres/test", 83.3, None),
    "ble": ("ble/train.npz", "ble/test.npz", 99.3, None),
}


def missed_bursts(folder, found):
    """How many fewer bursts were found than an independent count lists, file by file."""
    with (DATA / "sensors" / "bursts.csv").open() as table:
        listed = {DATA / "sensors" / row["file"]: row for row in csv.DictReader(table)}
    counts = Counter(found.file)
    return sum(
        max(int(row["approximate_bursts"]) - counts[str(path)], 0)
        for path, row in listed.items()
        if path.is_relative_to(folder)
    )


def shares(words, *wanted):
    """The per cent of verdicts that are the first word wanted, and of the others in words."""
    percent = {word: 100 * np.mean(np.array(words) == word) for word in wanted}
    others = ", ".join(f"{percent[word]:.1f}% {word}" for word in wanted[1:])
    return percent[wanted[0]], f"of {len(words):,}; {others}"


def naming_row(name, model, known, later, missed, target):
    right = np.sum([verdict.best for verdict in model.identify(later)] == later.device)
    alone = {"carrier": Carrier} | ({} if known.tabular.all() else {"bits": Bits})
    controls = ", ".join(
        f"{what} alone {100 * control().fit(known).score(later):.1f}%"
        for what, control in alone.items()
    )
    detail = f"{right} of {len(later)} found; {missed} missed count as wrong; {controls}"
    return Row(f"{name}, named rightly", 100 * right / (len(later) + missed), "%", target, detail)


def claim_rows(name, model, later, target):
    """Every test burst claims to be each device in turn."""
    right, wrong, assessed = [], [], model.assess(later)
    judge = model.judge(ppm=model.receiver_ppm(assessed))
    for claim in model.devices:
        verdicts = judge(assessed, model.claims(later, claim))
        for verdict, device in zip(verdicts, later.device, strict=True):
            (right if device == claim else wrong).append(verdict.verdict)
    figure, detail = shares(right, "match", "unproven", "poor")
    yield Row(f"{name}, right claims given match", figure, "%", target, detail)
    yield Row(
        f"{name}, right claims given mismatch", shares(right, "mismatch")[0], "%", 3, at_most=True
    )
    figure, detail = shares(wrong, "match", "mismatch", "unproven", "poor")
    yield Row(f"{name}, wrong claims given match", figure, "%", 5, detail, at_most=True)


def stranger_row(name, known, later):
    """Each device in turn is left out of training, and its test bursts are identified."""
    words = [
        verdict.verdict
        for stranger in np.unique(known.device)
        for verdict in train(known[known.device != stranger]).identify(
            later[later.device == stranger]
        )
    ]
    figure, detail = shares(words, "known", "unknown", "unproven", "poor")
    return Row(f"{name}, strangers given known", figure, "%", detail=detail)


def access_point_rows():
    """Each Wi-Fi file in turn enrols the access point alone, and the others are verified."""
    bursts = dataset.load(
        [DATA / "wifi" / "air", DATA / "wifi" / "cabled"], rate=20e6, labelled=False
    )
    by_air = np.array([Path(file).parent.name == "air" for file in bursts.file])
    # Most of the client's frames have two streams and so no readable address; its carrier shows it.
    client = bursts.carrier_hz > -25e3
    matched = defaultdict(list)
    for file in np.unique(bursts.file):
        own = bursts.file == file
        model = train(bursts[own & ~client].replace(device="access point"))
        verdicts = model.verify(bursts, claim="access point")
        match = np.array([verdict.verdict for verdict in verdicts])
        alike = by_air == by_air[own][0]
        way = "over the air" if by_air[own][0] else "by cable"
        matched[f"{way}: its frames in other such files"] += list(match[alike & ~own & ~client])
        matched[f"{way}: its frames heard the other way"] += list(match[~alike & ~client])
        matched[f"{way}: its client's frames"] += list(match[client])
    for what, matches in matched.items():
        figure, detail = shares(matches, "match", "unproven", "mismatch", "poor")
        yield Row(
            f"real access point enrolled from one file {what} given match",
            figure,
            "%",
            detail=detail,
        )


def run():
    if not DATA.is_dir():
        raise SystemExit("the real recordings are absent; point RFPRINT_DATA at them")
    for name, (train_part, test_part, naming_target, match_target) in SETS.items():
        known = dataset.load([DATA / train_part])
        model = train(known)
        later = dataset.load([DATA / test_part], front_end=model.front_end)
        missed = missed_bursts(DATA / test_part, later)
        yield naming_row(f"real {name}", model, known, later, missed, naming_target)
        yield from claim_rows(f"real {name}", model, later, match_target)
        yield stranger_row(f"real {name}", known, later)
    yield from access_point_rows()
