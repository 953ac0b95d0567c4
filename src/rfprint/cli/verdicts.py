"""The commands that judge captures: identify and verify."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfprint.cli.models import say_signal
from rfprint.cli.options import (
    NAMING,
    Claim,
    Inputs,
    Json,
    ListAll,
    ModelPath,
    OwnMethod,
    Pool,
    Ppm,
    reads_samples,
)
from rfprint.cli.output import counted, number, print_json_lines, print_table, say, verdict_cell

if TYPE_CHECKING:
    from rfprint.model import Verdict

_MISMATCH = 1
_NOTHING_VERIFIED = 3
_LISTED = 40
_WEIGHED = {
    "match": "proven",
    "unproven": "unproven",
    "poor": "too poor",
    "mismatch": "contradicted",
}

Captures = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT", help="Captures, folders, burst files or tables."),
]


@reads_samples(omit=NAMING)
def identify(
    model_path: ModelPath,
    captures: Captures,
    inputs: Inputs,
    pool: Pool = 1,
    ppm: Ppm = None,
    list_all: ListAll = False,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Name the device that sent each burst."""
    from rfprint.dataset import scan
    from rfprint.model import Model, identify_stream

    model = Model.load(model_path, method=method)
    verdicts = identify_stream(
        model, scan(captures, **model.input_options(inputs)), pool=pool, ppm=ppm
    )
    show_verdicts(verdicts, list_all=list_all, as_json=as_json)
    say_signal(model)


@reads_samples(omit=NAMING)
def verify(
    model_path: ModelPath,
    captures: Captures,
    inputs: Inputs,
    claim: Claim = None,
    pool: Pool = 1,
    ppm: Ppm = None,
    list_all: ListAll = False,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Check that bursts come from the device they claim.

    A burst claims to be the device whose address it carries, or the one named by --claim. All the
    bursts of a claim are weighed together for the exit status. It is 1 if any claim is
    contradicted, 0 if none is and at least one is proven, and 3 if none is proven.
    """
    from rfprint.dataset import scan
    from rfprint.model import Model, verify_stream

    model = Model.load(model_path, method=method)
    parts = scan(captures, **model.input_options(inputs))
    claims: dict[str, str] = {}
    verdicts = verify_stream(model, parts, claim=claim, pool=pool, ppm=ppm, claims=claims)
    totals = show_verdicts(verdicts, list_all=list_all, as_json=as_json)
    say_signal(model)
    for word, meaning in _WEIGHED.items():
        if names := sorted(name for name, own in claims.items() if own == word):
            say(f"All bursts together, {meaning}: {', '.join(names)}.", stderr=as_json)
    if "mismatch" in claims.values():
        raise typer.Exit(_MISMATCH)
    if "match" not in claims.values():
        hint = " No burst carries an enrolled address: give --claim or --labels."
        only_unclaimed = set(totals) == {"unclaimed"}
        say(f"Nothing could be verified.{hint if only_unclaimed else ''}", stderr=True)
        raise typer.Exit(_NOTHING_VERIFIED)


def show_verdicts(verdicts: Iterable["Verdict"], *, list_all: bool, as_json: bool) -> Counter[str]:
    """Print verdicts, and count them by kind. A long list is summed up by file and device."""
    totals: Counter[str] = Counter()
    listed: list[Verdict] = []
    receiver_ppm = None
    groups: dict[tuple[str, str, str], _Group] = {}
    for verdict in verdicts:
        totals[verdict.verdict] += 1
        receiver_ppm = verdict.receiver_ppm
        if as_json:
            print_json_lines([verdict.to_dict()])
            continue
        if list_all or len(listed) < _LISTED:
            listed.append(verdict)
        device = (verdict.claimed or "-") if verdict.verified else verdict.best
        groups.setdefault((verdict.file, device, verdict.verdict), _Group(verdict)).add(verdict)
    if len(listed) < totals.total() and not as_json:
        _print_groups(groups, verified=listed[0].verified)
    elif listed:
        _print_each(listed)
    if totals:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in totals.most_common())
        more = " --all or --json lists each." if listed and len(listed) < totals.total() else ""
        say(f"{counted(totals.total(), 'verdict')}: {kinds}.{more}", stderr=as_json)
    if receiver_ppm:
        say(
            f"Receiver: carriers read {receiver_ppm:+.1f} ppm off, which is allowed for.",
            stderr=True,
        )
    return totals


class _Group:
    """The verdicts of one kind on one device in one file."""

    def __init__(self, first: "Verdict") -> None:
        self.count, self.score, self.snr_db, self.worst = 0, 0.0, 0.0, first

    def add(self, verdict: "Verdict") -> None:
        self.count += 1
        self.score += (verdict.score - self.score) / self.count
        self.snr_db += (verdict.snr_db - self.snr_db) / self.count
        self.worst = min(self.worst, verdict, key=lambda each: each.score)


def _print_groups(groups: dict[tuple[str, str, str], _Group], *, verified: bool) -> None:
    headers = ["claimed" if verified else "best", "verdict", ">count", ">score", ">SNR dB"]
    order = {file: index for index, (file, _, _) in enumerate(groups)}
    rows = []
    for key in sorted(groups, key=lambda key: (order[key[0]], -groups[key].count)):
        (file, device, kind), group = key, groups[key]
        cells = [device, verdict_cell(kind), group.count, number(group.score), number(group.snr_db)]
        rows.append((file, cells, group.worst.reason))
    _print_by_file(headers, rows)


def _print_each(verdicts: list["Verdict"]) -> None:
    columns = {
        ">start": [each.start for each in verdicts],
        ">bursts": [each.bursts for each in verdicts],
        "claimed": [each.claimed for each in verdicts],
        "best": [each.best for each in verdicts],
        "verdict": [verdict_cell(each.verdict) for each in verdicts],
        ">score": [number(each.score) for each in verdicts],
        ">SNR dB": [number(each.snr_db) for each in verdicts],
        ">carrier kHz": [number(each.carrier_hz / 1e3) for each in verdicts],
    }
    if not verdicts[0].verified:
        del columns["claimed"]
    if all(each.bursts == 1 for each in verdicts):
        del columns[">bursts"]
    cells = zip(*columns.values(), strict=True)
    rows = [(each.file, list(own), each.reason) for each, own in zip(verdicts, cells, strict=True)]
    _print_by_file(list(columns), rows)


def _print_by_file(headers: list[str], rows: list[tuple[str, list[object], str | None]]) -> None:
    """Print rows of (file, cells, reason). What the files' paths share goes in the title."""
    files = list(dict.fromkeys(file for file, _, _ in rows))
    shared = files[0]
    while len(files) > 1 and not all(file.startswith(shared) for file in files):
        shared = shared[: shared.rfind(os.sep, 0, -1) + 1]
    named, explained = len(files) > 1, any(reason for _, _, reason in rows)
    table, previous = [], None
    for file, cells, reason in rows:
        name = file.removeprefix(shared) if file != previous else ""
        table.append([*[name] * named, *cells, *[reason or ""] * explained])
        previous = file
    print_table([*["file"] * named, *headers, *["reason"] * explained], table, title=shared)
