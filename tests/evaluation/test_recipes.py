import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfprint.evaluation import Recipe, evaluate, load_recipe, recipe_names
from rfprint.evaluation.variants import expand_variants
from rfprint.simulation import Fleet
from rfprint.support.errors import RfprintError


@pytest.mark.parametrize("name", recipe_names())
def test_a_shipped_recipe_is_valid_at_both_sizes(name):
    pytest.importorskip("torch")
    quick, full = (load_recipe(name, size=size) for size in ("quick", "full"))
    assert 0 < quick.expected_cpu_minutes < full.expected_cpu_minutes
    for recipe in (quick, full):
        assert expand_variants(recipe)
        drawn = {k: v for k, v in recipe.fleet.items() if k not in ("sessions", "bursts", "snr_db")}
        assert len(Fleet(**drawn)) > 1


def test_a_file_runs_with_its_quick_table_and_the_callers_settings_on_top(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        """
        snr_db = [30, 20]
        strangers = false
        fleet = {devices = 3, sessions = 1, bursts = 5000, snr_db = 35}
        methods = [{name = "physical", vary = {seed = [1, 2]}}]
        [quick]
        fleet = {bursts = 8}
        """
    )
    found = evaluate(path, snr_db=25, workers=1)
    assert found.simulated and (found.data["devices"], found.data["bursts"]) == (3, 24)
    rows = [(result.label, result.snr_db) for result in found.results]
    assert rows == [("physical seed=1", 25), ("physical seed=2", 25)]


def test_paths_in_a_recipe_count_from_its_folder(tmp_path):
    (tmp_path / "mine.toml").write_text('data = "captures"')
    assert load_recipe(tmp_path / "mine.toml").data == (str(tmp_path / "captures"),)


@given(st.text(min_size=1))
def test_settings_survive_being_written_and_read(tmp_path, text):
    methods = ["physical", {"name": "dwtws", "label": text, "vary": {"whiten": [True, False]}}]
    recipe = Recipe(title=text, methods=methods, snr_db=["original", -5], strangers=False)
    (tmp_path / "saved.toml").write_text(recipe.to_toml(), encoding="utf-8")
    assert load_recipe(tmp_path / "saved.toml") == recipe


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("snr_db = [", "mine.toml"),
        ("snr = 3", "snr_db"),
        ("folds = 2.5", "folds"),
        ("quick = 1", "quick"),
        ("methods = []", "methods"),
        ("methods = [3]", "method 3"),
        ("methods = [{name = 'physical', vary = {seed = 3}}]", "vary"),
        ("methods = [{name = 'dwtws', segment = 'long'}]", "segment"),
        ("fleet = {colour = 'red'}", "colour"),
        ("fleet = {flaw_drift = 'much'}", "flaw_drift"),
        ("data = 'x'\ninput = {speed = 1}", "speed"),
        ("seed = 1", "data="),
    ],
)
def test_a_bad_recipe_is_refused_by_name(tmp_path, text, named):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(RfprintError, match=named):
        evaluate(tmp_path / "mine.toml")
