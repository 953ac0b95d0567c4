import csv
import json
import shutil

import numpy as np
import pytest
from matplotlib.colors import to_hex
from sklearn.metrics import roc_auc_score

from rfprint.evaluation import evaluate
from rfprint.report.evaluation import figures, write_report
from rfprint.report.gabor_plot import plot_gabor
from rfprint.simulation import Fleet

NAMES = {
    "radio00": "<img src=x onerror='document.title=1'>",
    "radio01": '=HYPERLINK("x")',
    "radio02": r"$\undefined{$ [bold]",
    "radio03": "../../无线电 " + "long" * 40,
}
BROWSER_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def page_path(fleet, tmp_path_factory):
    bursts = fleet.replace(device=[NAMES[name] for name in fleet.device])
    found = evaluate(bursts, snr_db=[20, 10], rounds=1, title="</title><b>$x^$", workers=1)
    return write_report(found, tmp_path_factory.mktemp("report"))


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_json_and_csv_hold_the_same_figures(page_path):
    whole = json.loads(page_path.with_name("results.json").read_text())
    rows = read_csv(page_path.with_name("results.csv"))
    assert whole["simulated"] and whole["devices"] == sorted(NAMES.values())
    for row, result in zip(rows, whole["results"] + whole["same_session"], strict=True):
        assert (row["method"], row["split"]) == (result["method"], result["split"])
        assert float(row["accuracy"]) == result["accuracy"]
        assert float(row["controls.carrier"]) == result["controls"]["carrier"]
        assert row["simulated"] == "True"


def test_a_name_is_no_formula_in_a_spreadsheet(page_path):
    written = {row["device"] for row in read_csv(page_path.with_name("devices.csv"))}
    assert written == {"'" + name if name[0] == "=" else name for name in NAMES.values()}


def test_each_figure_comes_for_the_screen_and_for_a_paper(page_path):
    folder = page_path.with_name("figures")
    for kind in ("splits", "snr", "roc", "confusion", "features"):
        assert (folder / f"{kind}-1.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{kind}-1.pdf").read_bytes().startswith(b"%PDF")


def test_the_page_stands_alone_in_a_browser_wide_and_narrow(page_path, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("no chromium on PATH")
    alone = shutil.copy(page_path, tmp_path)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page(offline=True)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(f"file://{alone}")
        assert page.title().startswith("</title><b>$x^$")
        assert page.inner_text("h2") == "Same session against new session"
        assert page.is_visible("#simulated")
        assert (
            page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True] * 10
        )
        page.click("#devices summary")
        cells = page.locator("#devices details[open] td:first-child").all_inner_texts()
        assert cells == sorted(NAMES.values())
        assert page.locator("#accuracy tbody tr").count() == 4
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [url for url in requests if not url.startswith("data:")] == [f"file://{alone}"]
        assert not complaints
        browser.close()


@pytest.fixture(scope="module")
def compared(fleet):
    methods = [
        "physical",
        {"name": "dtcwt", "label": "a_b & [50%]", "penalty": 10.0, "gamma": 0.01},
    ]
    settings = {"snr_db": ["original", 15, -1], "repeats": 2, "splits": "session", "rounds": 2}
    return evaluate(fleet, methods=methods, strangers=False, workers=1, **settings)


def test_pandas_takes_the_results_whole_and_the_bursts_add_up_to_them(compared, tmp_path):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(compared.records()).set_index(["label", "snr_db"]).sort_index()
    each = pd.DataFrame(compared.burst_records())
    by_seed = each.groupby(["label", "snr_db", "repeat"]).right.mean().groupby(level=[0, 1])
    assert len(by_seed) == len(table) == 6 and table.accuracy_deviation.max() > 0
    np.testing.assert_allclose(by_seed.mean(), table.accuracy)
    np.testing.assert_allclose(by_seed.std(), table.accuracy_deviation, atol=1e-12)
    assert ((each.device == each.named) == each.right).all()
    paired = compared.comparisons()[0]
    first, second = (row.accuracy for row in compared.results if row.snr_db is None)
    assert paired["interval_low"] < paired["difference"] == pytest.approx(first - second)


def test_each_bursts_scores_give_its_answer_and_the_roc(evaluated):
    pd = pytest.importorskip("pandas")
    result, strangers = evaluated.results[1], evaluated.strangers[1]
    assert (result.scores.argmax(1) == result.predictions.named).all()
    each = pd.DataFrame(evaluated.burst_records())
    assert ((each.score == each.true_score) == each.right).all()
    judged = pd.DataFrame(evaluated.stranger_records()).query("snr == '12 dB' & verdict != 'poor'")
    assert roc_auc_score(~judged.stranger, judged.score) == pytest.approx(strangers.area_under_roc)
    marks = figures(evaluated)["roc-1"].axes[0].lines[5:7]
    for mark, words in zip(marks, (["known"], ["known", "unproven"]), strict=True):
        accepted = judged.verdict.isin(words).groupby(judged.stranger).mean()
        assert mark.get_xydata()[0] == pytest.approx(100 * accepted.to_numpy()[::-1])


def test_strangers_and_the_roc_go_to_latex(evaluated):
    assert f"& {100 * evaluated.strangers[0].area_under_roc:.1f} (" in evaluated.to_latex(
        "strangers"
    )
    assert evaluated.to_latex("roc").count(r"\addplot") == 3 * len(evaluated.strangers)


def test_fifty_devices_and_strangers_are_plotted_and_none_is_the_worst_of_the_perfect():
    bursts = Fleet("wifi", devices=51).bursts(sessions=1, count=6, snr_db=40)
    found = evaluate(bursts[:-6][::2], test=bursts[1::2], splits="test", workers=1)
    plot = figures(found)["features-1"]
    assert len(plot.axes[0].texts) == 50 and plot.legends[0].texts[0].get_text() == "strangers"
    assert found.results[0].accuracy == 1 and found.results[0].worst_device is None


def test_latex_has_a_column_for_each_snr_and_keeps_names_as_text(compared):
    (row,) = [line for line in compared.to_latex().splitlines() if line.startswith("a")]
    assert row.startswith(r"a\_b \& {[}50\%] & ") and row.count(r"$\pm$") == 3


def test_a_method_keeps_its_colour_and_each_snr_has_its_confusion(compared):
    drawn = figures(compared)
    lines = [line for line in drawn["snr-1"].axes[0].lines if line.get_markersize() == 5]
    bars = drawn["splits-1"].axes[0].patches[:2]
    assert [to_hex(bar.get_facecolor()) for bar in bars] == [line.get_color() for line in lines]
    assert sum(name.startswith("confusion") for name in drawn) == 6
    assert len(drawn["emitters-1"].axes[0].lines) == 4
    assert drawn["features-2"].axes[0].get_ylabel() in compared.results[0].summary["features"]


def test_a_used_folder_keeps_nothing_of_an_earlier_run_but_the_users_files(
    compared, page_path, tmp_path, monkeypatch
):
    monkeypatch.setattr("rfprint.report.gallery._MOST_OF_A_KIND", 0)
    folder = shutil.copytree(page_path.parent, tmp_path / "used")
    (folder / "figures" / "mine.png").touch()
    write_report(compared, folder)
    assert [path.name for path in (folder / "figures").iterdir()] == ["mine.png"]
    assert not (folder / "strangers.csv").exists()


def test_frequency_rises_up_a_gabor_plot():
    bottom, top = plot_gabor(np.exp(1j * np.arange(64)), rate=1e6).axes[0].get_ylim()
    assert bottom < 0 < top
