"""Data preparation, and the recipes of the bundled models."""

import hashlib
import importlib
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import load_image, make_background, save_image

from unrain.training.data.real_rain import STREAK_OFFSET, read_labeled_rain
from unrain.training.recipe import load_recipe
from unrain.training.source_settings import get_source_path

ROOT = Path(__file__).parents[2]
STREAK_COLUMNS = np.s_[:, 10::20]


@pytest.fixture
def prepare_data(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module("prepare_data")


def run_git(*arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    command = ["git", "-C", "remote/owner/name", *identity, *arguments]
    return subprocess.check_output(command, text=True).split()


def test_sets_are_fetched_verified_and_prepared(prepare_data, tmp_path, capsys):
    clean = make_background(96, 128) // 2
    rainy = clean.copy()
    rainy[STREAK_COLUMNS] += 50
    save_image(Path("remote/owner/name/gt/a.png"), clean)
    save_image(Path("remote/owner/name/input/a.png"), rainy)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add a pair"]):
        run_git(*arguments)
    commit, *blob_ids = run_git("rev-parse", "HEAD", "HEAD:gt/a.png", "HEAD:input/a.png")
    checksum = hashlib.sha256("".join(sorted(blob_ids)).encode()).hexdigest()
    source = f'repository = "owner/name", commit = "{commit}", path = "input/{{}}.png"'
    table = 'credit = "Author"\nterms = "CC0"\nmax_size = 64\n'
    table += f'inputs = [{{ {source}, ground_truth_path = "gt/{{}}.png" }}]\n'
    sets = [("pairs", "rainy-pairs", checksum), ("small", "photos", checksum), ("bad", "files", 0)]
    Path("sets.toml").write_text(
        "".join(
            f'[{name}]\nkind = "{kind}"\nchecksum = "{sha}"\n{table}' for name, kind, sha in sets
        )
    )

    assert prepare_data.main(["--manifest=sets.toml", f"--remote={tmp_path}/remote/{{}}"]) == 1
    assert "bad: not prepared: the checksum is" in capsys.readouterr().err
    assert not Path("data/bad").exists()
    assert load_image("data/small/a.jpg").shape == (48, 64, 3)
    assert Path("data/pairs/attribution.txt").read_text() == "Author; CC0\n"
    (scene,) = read_labeled_rain(Path("data/pairs"), 3, is_video=False)
    streaks = scene.streaks[0].astype(int) - STREAK_OFFSET
    assert streaks[STREAK_COLUMNS].mean() > 30
    assert np.abs(streaks[:, ::20]).mean() < 2


@pytest.mark.parametrize(
    "name", ["photo", "photo-large", "video", "video-large", "lens", "rlnet", "dualrain", "veil"]
)
def test_bundled_recipe_uses_only_listed_data(prepare_data, name):
    settings = ["init_model=video"] if name == "veil" else []
    recipe = load_recipe(str(ROOT / f"configs/{name}.toml"), settings)
    data = recipe.data
    sets = (*data.backgrounds, *data.streak_layers, *data.pairs, *data.validation)
    paths = {each.path for each in sets} | set(map(get_source_path, recipe.sources.values()))
    listed = [Path("data", name) for name in prepare_data.read_manifest(prepare_data.MANIFEST_PATH)]
    for path in paths - {None}:
        assert any(directory.is_relative_to(path) for directory in listed)
