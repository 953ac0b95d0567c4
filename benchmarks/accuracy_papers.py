"""The papers' methods at their defaults, where they are hardest pressed. It takes some minutes."""

from benchmarks.harness import DATA, Row
from rfprint import evaluate
from rfprint.simulation import Fleet

EQUALIZED_TARGETS = {"iq-cnn": 75, "wisig-cnn": 75, "gabor": 50}
DWTWS_TARGETS = {10: 90, 0: 80}


def row(what, result, target):
    low, high = (100 * share for share in result.interval)
    detail = f"{result.bursts} bursts, 95% interval {low:.1f} to {high:.1f}"
    return Row(what, 100 * result.accuracy, "%", target, detail)


def run():
    found = evaluate("dwtws-ten", methods="dwtws", train_snr="original", snr_db=list(DWTWS_TARGETS))
    for result in found.results:
        what = f"dwtws, ten devices trained as recorded, in-band noise to {result.snr_text}"
        yield row(f"{what} (simulated)", result, DWTWS_TARGETS[result.snr_db])

    bursts = Fleet("wifi", devices=8).bursts(sessions=4, count=60, snr_db=30)
    settings = {"splits": "session", "train_sessions": 1, "parameters": {"equalize": True}}
    for result in evaluate(bursts, methods=list(EQUALIZED_TARGETS), **settings).results:
        what = f"{result.label}, equalised Wi-Fi at 30 dB, 60 bursts a radio, three new sessions"
        yield row(f"{what} (simulated)", result, EQUALIZED_TARGETS[result.label])

    if (folder := DATA / "sensors" / "doorbells").is_dir():
        found = evaluate(folder / "train", test=folder / "test", splits="test", methods="gabor")
        yield row("gabor on the real doorbells", found.results[0], 80)
