"""RLNet's ablations at a small size, with equal steps: trained on heavy rain, scored on both kinds.

python benchmarks/rlnet_ablation.py [RUN...] [--steps N] [--seed N] [--set KEY=VALUE]

A finished run is read from its directory, and an interrupted one resumes. The three `photo` runs
compare the default photo network alone, with the feedback, and with the feedback removed halfway,
each trained for the same time.
"""

import argparse
from pathlib import Path

import torch

from unrain.datasets.pairs import find_pairs
from unrain.evaluation.samples import read_samples
from unrain.networks.rlnet.blocks import downsample_features
from unrain.networks.rlnet.intermediates import FeedbackNetwork
from unrain.runtime.card import CARD_FILENAME, ModelCard, read_card
from unrain.runtime.torch_backend import load_network
from unrain.training.losses.objective import to_tensor
from unrain.training.recipe import load_recipe
from unrain.training.run import train_model

HEAVY_RAIN_SETTINGS = [
    'data.pairs=[{path="data/train/rain-heavy",'
    "sampling_probability=1,background_swap_probability=0.9}]",
    "validation_count=0",
]
NO_EMBEDDING, NO_THETA_2 = "network.embedding=false", "feedback.theta_2=0"
RUNS = {  # name: run_settings, and the paper's PSNR on Rain200H
    "M1": ([NO_EMBEDDING, "network.kernel_sizes=[3]", "network.block=residual"], 26.91),
    "M2": ([NO_EMBEDDING, "network.kernel_sizes=[3]"], 27.13),
    "M3": ([NO_EMBEDDING], 27.42),
    "M4": (["network.detector=none", NO_THETA_2], 27.39),
    "M5": (["feedback.lambda_2=0", NO_THETA_2], 27.40),
    "M6": ([NO_THETA_2], 28.69),
    "M7": ([], 28.87),
    "RLNet-": (["network.detector=signed"], 27.57),
}
STREAKS_ONLY_SETTINGS = ["veil_batch_size=0", "network.veil_width=0", "network.detector_widths=[]"]
# The fast network's loss is a logarithm, whose gradients are about 30 times those of L1.
FEEDBACK_SETTINGS = [
    "network.feedback_width=16",
    "feedback={lambda_1=18,lambda_2=18,two_stage_schedule=false}",
]


def train_or_load(
    recipe: str, directory: Path, settings: list[str], **overrides: object
) -> ModelCard:
    if not (directory / CARD_FILENAME).exists():
        train_model(load_recipe(f"configs/{recipe}.toml", settings, **overrides), directory)
    return read_card(directory)


@torch.inference_mode()
def format_embedding_errors(directory: Path) -> str:
    """Returns the embedding's mean error on rain100h in levels, before and after rectification."""
    network, errors = load_network(directory).streaks, []
    for pair in find_pairs(Path("data/val/rain100h")):
        (sample,) = read_samples(pair, has_ground_truth=True)
        crops = [image.to_rgb8()[:320, :320] for image in (sample.input, sample.ground_truth)]
        rainy, clean = to_tensor(crops, torch.device("cpu")).split(1)
        trace = network.trace(rainy) if isinstance(network, FeedbackNetwork) else None
        if not trace or trace.embedding is None:
            return ""
        maps = [trace.embedding, *([trace.detection.rectified] if trace.detection else [])]
        errors.append([(each - downsample_features(rainy - clean)).abs().mean() for each in maps])
    return " to ".join(f"{255 * error:.1f}" for error in torch.tensor(errors).mean(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*RUNS, "photo", "photo+E", "photo+-E"]
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of {names}; M1 to M7 by default")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--minutes", type=float, default=10, help="for the photo runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], help="such as network.theta_1=0.03")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/rlnet-ablation"))
    options = parser.parse_args()
    common_settings = [*HEAVY_RAIN_SETTINGS, f"seed={options.seed}", *options.set]

    print("| Run | Paper | rain100h | rain100l | Embedding's error | Steps | Core-hours |")
    print("|---" * 7 + "|")
    for name in options.runs or names[:7]:
        budget = options.steps if name in RUNS else options.minutes
        directory = options.output / "_".join(map(str, [name, budget, options.seed, *options.set]))
        run_settings, paper_psnr = RUNS.get(name, (STREAKS_ONLY_SETTINGS, ""))
        if name in RUNS:
            card = train_or_load(
                "rlnet", directory, common_settings + run_settings, steps=options.steps
            )
        elif name == "photo+-E":
            first_directory, half_minutes = directory / "with-feedback", options.minutes / 2
            train_or_load(
                "photo",
                first_directory,
                common_settings + run_settings + FEEDBACK_SETTINGS,
                time_limit_minutes=half_minutes,
            )
            card = train_or_load(
                "photo",
                directory,
                common_settings + run_settings,
                time_limit_minutes=half_minutes,
                init_model=str(first_directory),
            )
        else:
            run_settings = run_settings + FEEDBACK_SETTINGS * (name == "photo+E")
            card = train_or_load(
                "photo",
                directory,
                common_settings + run_settings,
                time_limit_minutes=options.minutes,
            )
        heavy, light = (card.scores[f"data/val/rain100{kind}/psnr_y"] for kind in "hl")
        steps = sum(stage.steps for stage in card.training_stages)
        hours = sum(stage.core_hours for stage in card.training_stages)
        scores = f"{heavy:.2f} | {light:.2f} | {format_embedding_errors(directory)}"
        print(f"| {name} | {paper_psnr} | {scores} | {steps} | {hours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
