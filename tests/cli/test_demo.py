from pathlib import Path


def test_the_demo_runs_over_an_earlier_one_and_ends_with_a_report(rfprint, tmp_path):
    (tmp_path / ".rfprint-demo").touch()
    (tmp_path / "first-day").mkdir()
    (tmp_path / "first-day" / "stale.cu8").touch()
    (tmp_path / "mine.txt").write_text("kept")
    (done,) = rfprint("demo", "-o", tmp_path, "--json").json
    assert all(
        names[device] > 0.95 * sum(names.values()) for device, names in done["named"].items()
    )
    assert [each["sure"] for each in done["survey"]["emitters"]] == [True] * 4
    assert "same session" in Path(done["report"]).read_text(encoding="utf-8").lower()
    assert (tmp_path / "mine.txt").read_text() == "kept"
