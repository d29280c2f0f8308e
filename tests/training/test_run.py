"""Complete training runs."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from samples import find_free_port, load_image, save_image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unrain.runtime.card import SHIPPED
from unrain.runtime.torch_backend import load_network
from unrain.training import run, trainer
from unrain.training.best_weights import BestWeights
from unrain.training.data import supervised
from unrain.training.recipe import load_recipe

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
TINY = [
    *("network.widths=[16,16]", "network.kernel_sizes=[3,3]", "network.encoder_depths=[1,1]"),
    *(
        "network.decoder_depths=[1]",
        "network.veil_width=8",
        "crop_size=32",
        "batch_size=8",
        "veil_batch_size=1",
    ),
]


def test_training_on_pairs_improves_psnr(unrain, training_data, tmp_path):
    tiny = [word for setting in TINY for word in ("--set", setting)]
    command = (
        "train",
        "photo",
        "-o",
        "model",
        "--pairs",
        tmp_path / "pairs",
        "--val",
        "pairs",
        *tiny,
    )
    unrain(*command, "--steps", 150)
    text = Path("model/card.json").read_text()
    card, before = json.loads(text), json.loads(unrain("evaluate", "pairs", "--json").out)
    assert card["scores"]["pairs/psnr_y"] > before["mean"]["psnr_y"] + 2
    assert card["training_stages"][0]["steps"] == 150
    assert card["parameter_count"] == sum(
        w.size for w in load_file("model/weights.safetensors").values()
    )
    assert str(tmp_path) not in text
    assert b"site-packages" not in Path("model/streaks.onnx").read_bytes()
    assert {"loss/streaks", "pairs/psnr_y"} <= set(
        EventAccumulator("model/logs").Reload().Tags()["scalars"]
    )
    unrain("pairs/rainy/0.png", "-o", "out.png", "--model", "model")
    assert load_image("out.png").mean() < load_image("pairs/rainy/0.png").mean()
    assert "already exists" in unrain(*command, "--steps", 1, status=1).err


@pytest.mark.parametrize("kind", ["photo", "video"])
def test_interrupted_run_resumes_exactly(training_data, exported_weights, monkeypatch, kind):
    monkeypatch.setattr(supervised, "IMAGE_CHUNK_STEPS", 5)
    monkeypatch.setattr(supervised, "CLIP_CHUNK_STEPS", 5)
    sources = {"backgrounds": [{"path": "dry"}], "pairs": [{"path": "pairs"}]}
    settings = [*TINY, "network.detector_widths=[8,8]", "erasure_weight=0.1"]
    recipe = load_recipe(kind, settings, steps=12, checkpoint_seconds=0, data=sources)

    def interrupt_run(state, scores):
        if state.step == 8:
            raise KeyboardInterrupt

    run.train_model(recipe, Path("whole"))
    with pytest.raises(KeyboardInterrupt):
        run.train_model(recipe, Path("broken"), report=interrupt_run)
    with pytest.raises(Exception, match=r"other settings \(seed\)"):
        run.train_model(msgspec.structs.replace(recipe, seed=1), Path("broken"))
    steps = []
    run.train_model(recipe, Path("broken"), report=lambda state, _: steps.append(state.step))
    assert steps[0] == 7
    whole, resumed = exported_weights
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


@pytest.mark.parametrize("kind", ["photo", "video"])
def test_training_from_replay_buffer(training_data, exported_weights, kind):
    sources = {
        "backgrounds": [{"path": "dry"}],
        "pairs": [{"path": "pairs"}],
        "validation": [{"path": "pairs"}],
    }
    recipe = load_recipe(
        kind,
        TINY,
        steps=100,
        replay_buffer_size=150,
        num_workers=1,
        validation_count=0,
        data=sources,
    )
    reports = []
    card = run.train_model(recipe, Path("model"), report=lambda _, scores: reports.append(scores))
    assert card.scores["pairs/psnr_y"] > reports[0]["pairs/psnr_y"] + 0.5
    assert [path.name for path in Path("model").iterdir()] == ["logs"]


def test_starting_weights_are_written_when_no_step_beats_them(
    unrain, training_data, exported_weights
):
    options = ["--pairs", "pairs", "--val", "pairs", "--model", "photo", "--steps", 2]
    for setting in ("learning_rate=0.1", "warmup_fraction=0", "crop_size=32", "validation_count=0"):
        options += ["--set", setting]
    assert "no step beat the starting weights" in unrain("train", "photo", "-o", "a", *options).err
    unrain("train", "photo", "-o", "b", *options, "--set", "keep_best=false")
    start = load_network(SHIPPED / "photo").state_dict()
    best, last = exported_weights
    assert all(torch.equal(best[name], start[name]) for name in start)
    assert not torch.equal(last["streaks.head.weight"], start["streaks.head.weight"])


def test_best_weights_survive_an_interruption(tmp_path):
    network = torch.nn.Linear(1, 1, bias=False)
    for step, score in enumerate([30, 32, 31]):
        network.weight.data.fill_(step)
        best_weights = BestWeights(network, tmp_path, is_resumed=step > 0)
        best_weights.update({"set": score}, step)
    best_weights.restore()
    assert (best_weights.step, best_weights.scores, network.weight.item()) == (1, {"set": 32}, 1)


def test_side_by_side_pairs_train_with_logged_progress(unrain, training_data, exported_weights):
    halves = [load_image(f"pairs/{half}/0.png") for half in ("clean", "rainy")]
    save_image(Path("joined/0.png"), np.hstack(halves))
    options = ["--pairs", "joined", "--dry-side", "left", "--steps", 2]
    result = unrain("train", "photo", "-o", "model", *options, *(f"--set={each}" for each in TINY))
    assert "step 1: 50%" in result.err
    assert len(exported_weights) == 1


def test_card_records_recipe_parent_and_attribution(training_data, exported_weights, tmp_path):
    Path("dry/attribution.txt").write_text("A. Author; CC0\n")
    data = {"backgrounds": [{"path": str(tmp_path / "dry")}]}
    recipe = load_recipe("photo", init_model="photo", steps=1, crop_size=32, seed=9, data=data)
    card = run.train_model(recipe, Path("model"))
    stage, parent_weights = card.training_stages[-1], SHIPPED / "photo/weights.safetensors"
    assert stage.parent_sha256 == hashlib.sha256(parent_weights.read_bytes()).hexdigest()
    assert (stage.recipe["seed"], stage.recipe["data"]["backgrounds"][0]["path"]) == (9, "dry")
    assert card.training_data["dry"] == "A. Author; CC0"


def test_divergence_raises_an_error(unrain, training_data):
    settings = ["learning_rate=1e9", "crop_size=32", "batch_size=2", "veil_batch_size=0"]
    words = [word for setting in settings for word in ("--set", setting)]
    result = unrain(
        "train", "photo", "--dry", "dry", "-o", "out", "--steps", "50", *words, status=1
    )
    assert "diverged" in result.err
    assert not Path("out/card.json").exists()


def test_time_limit_sets_the_step_count(training_data, exported_weights, monkeypatch):
    clock = SimpleNamespace(now=0.0, process_time=lambda: 0.0)
    clock.monotonic = lambda: clock.now
    for module in (run, trainer):
        monkeypatch.setattr(module, "time", clock)

    def advance_clock(state, scores):
        clock.now += 5 * bool(state.step)

    data = {"backgrounds": [{"path": "dry"}]}
    recipe = load_recipe("photo", TINY, time_limit_minutes=1, steps=1, data=data)
    card = run.train_model(recipe, Path("model"), elapsed_seconds=25, report=advance_clock)
    # 20 seconds remain besides the export: the steps end at 0, 5, 10, 15 and 20.
    assert card.training_stages[-1].steps == 5


def test_two_processes_match_one_process(training_data):
    """Both runs end by saving their weights in place of the slow export."""
    Path("short.py").write_text(
        "import torch, unrain.cli, unrain.training.run as run\n"
        "run.export_model = lambda net, card, folder: torch.save(net.state_dict(), folder / 'w')\n"
        "unrain.cli.main()\n"
    )
    words = ["short.py", "train", "photo", "--dry", "dry", "--steps", "5"]
    words += ["--set", "network.detector_widths=[8,8]"]
    words += ["--set", "learning_rate=6e-3"]  # SOAP's first steps are short
    words += [word for setting in TINY for word in ("--set", setting)]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    for launcher, directory in (
        ([], "one"),
        ([*torchrun, f"--master-port={find_free_port()}"], "two"),
    ):
        command = [sys.executable, *launcher, *words, "-o", directory]
        subprocess.run(command, check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK})
    one, two = torch.load("one/w"), torch.load("two/w")
    assert one["streaks.head.weight"].abs().mean() > 3e-4
    assert max((one[name] - two[name]).abs().mean() for name in one) < 2e-5
