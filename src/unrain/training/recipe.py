"""Recipes: the configuration of a training run.

The comment beside or above each field is its entry in docs/recipes.md.
"""

import logging
import tomllib
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from unrain.core.errors import UsageError
from unrain.datasets.pairs import MediaPair, Side, find_pairs
from unrain.networks.settings import (
    NetworkSettings,
    NonNegativeInt,
    PositiveInt,
    TransformerSettings,
    VideoSettings,
)
from unrain.runtime.card import read_card, resolve_model_directory
from unrain.runtime.migrations import FORMAT_VERSION, find_renamed_recipe_keys, upgrade_recipe
from unrain.synthesis.rain import Probability, RainDistribution
from unrain.training.source_settings import LensDropSource, LensPairSource, SourceSettings

logger = logging.getLogger(__name__)

BUILT_IN_DIRECTORY = Path(__file__).with_name("recipes")
PositiveFloat = Annotated[float, Meta(gt=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
Table = dict[str, Any]


class DataSource(Struct, frozen=True, forbid_unknown_fields=True):
    """A directory or a file of training data."""

    path: str  # relative to the working directory
    attribution: str = ""  # authors and terms, for the card; by default from `attribution.txt`


class PairSource(DataSource, frozen=True):
    """Rainy images or clips with their ground truth."""

    # of a sample coming from this set; rain on `backgrounds` makes up the rest
    sampling_probability: Probability = 0.5
    ground_truth_side: Side | None = None  # for images that hold both halves of a pair
    match_tone: bool = False  # for sets whose rainy half also differs in brightness and contrast
    # of a sample's rain being added to one of `backgrounds` instead
    background_swap_probability: Probability = 0.0

    def find_pairs(self) -> list[MediaPair]:
        """Returns the pairs under `path`."""
        return find_pairs(Path(self.path), self.ground_truth_side)


class DataConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The files of a run."""

    backgrounds: tuple[DataSource, ...] = ()  # rain-free photos and videos to add rain to
    streak_layers: tuple[DataSource, ...] = ()  # rain on black, or pairs to take the difference of
    pairs: tuple[PairSource, ...] = ()  # to train on
    unlabeled: tuple[DataSource, ...] = ()  # videos or frame directories with real rain
    validation: tuple[PairSource, ...] = ()  # scored by luma PSNR, and never trained on


class Feedback(Struct, frozen=True, forbid_unknown_fields=True):
    """The weights of RLNet's Eq. 18, for networks that have the parts they apply to."""

    lambda_p: NonNegativeFloat = 0.01  # the paper's lambda, which regularizes omega
    lambda_1: NonNegativeFloat = 0.6  # of the embedding loss
    lambda_2: NonNegativeFloat = 0.6  # of the error detector's loss
    lambda_3: NonNegativeFloat = 0.6  # of the feature compensators' loss
    theta_2: NonNegativeFloat = 0.15  # the strength of the compensation
    two_stage_schedule: bool = True  # lambda_2 and theta_2 follow the paper's two stages


class TeacherConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Dual-Rain's teachers, for recipes with unlabeled data."""

    batch_size: PositiveInt = 8  # unlabeled crops per step
    # one for each teacher: the student's weight in its moving average
    ema_rates: Annotated[tuple[Probability, ...], Meta(min_length=1, max_length=2)] = (0.003, 0.001)
    view_count: Annotated[int, Meta(ge=2)] = 3  # shifted windows that each teacher predicts
    max_view_variance: PositiveFloat = 2.5e-5  # V_c: the largest variance between a teacher's views
    max_teacher_difference: PositiveFloat = 0.004  # V_d: the largest difference from the mean label
    hard_augmentation: bool = True  # the student sees the clip with more rain
    easy_augmentation: bool = True  # the student sees the clip blended with its label
    use_temporal_median: bool = True  # correct the labels with the median of many aligned frames


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """The top-level keys."""

    network: NetworkSettings  # by default that of `init_model`
    data: DataConfig = DataConfig()
    sources: dict[str, SourceSettings] = {}  # by default one `synthetic` source
    rain_distribution: RainDistribution = RainDistribution()
    feedback: Feedback = Feedback()
    teachers: TeacherConfig = TeacherConfig()
    init_model: str | None = None  # a bundled model or a directory with the initial weights
    residual_init_scale: NonNegativeFloat = 1.0  # multiplies new residual branches of a U-Net
    seed: NonNegativeInt = 0  # of the initial weights and the samples

    steps: PositiveInt = 100_000  # the length of the run
    time_limit_minutes: PositiveFloat | None = None  # replaces `steps`
    batch_size: NonNegativeInt = 10  # crops per step; 0 freezes the streak network and the detector
    crop_size: PositiveInt = 80  # in pixels
    resize_to_crop: bool = False  # resize pairs to `crop_size` instead of cropping them
    # of a pair, or a sample of the default source, being made small and then enlarged
    upscale_probability: Probability = 0.0
    veil_batch_size: NonNegativeInt = 2  # thumbnails per step; 0 freezes the veil network
    sample_reuse_factor: PositiveFloat = 3.0  # how often a clip's pixels are trained on, on average

    # "log-error" is the mean log of each crop's squared error, which maximizes the mean PSNR
    objective: Literal["log-error", "l1", "l1-ssim"] = "log-error"
    # "soap" is for kernels; "soap-all" also for matrices, with a lower rate for a large fan-in
    optimizer: Literal["soap", "soap-all", "muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 3e-3  # at its peak
    weight_decay: NonNegativeFloat = 0.05  # decoupled; only for the weights of SOAP or Muon
    warmup_fraction: Probability = 0.02  # of the run
    lr_schedule: Literal["linear", "constant", "rlnet"] = "linear"  # after the warmup
    psnr_soft_cap: PositiveFloat = 48.0  # in dB; above it, a crop's "log-error" saturates
    residual_streak_weight: NonNegativeFloat = 0.0  # of the fraction of streak brightness left
    erasure_weight: NonNegativeFloat = 0.0  # of the penalty for results darker than the target
    detector_weight: NonNegativeFloat = 0.5  # of the rain detector's loss; 0 freezes the detector
    rain_darkens: bool = False  # the detector counts darkened pixels as rain, for drops on a lens
    precision: Literal["32-true", "bf16-mixed"] = "32-true"  # as in Lightning Fabric
    num_workers: NonNegativeInt = 0  # processes that generate samples; 0 does so between steps
    # crops kept on the device for steps to draw from; with 0, steps wait for new ones
    replay_buffer_size: NonNegativeInt = 0
    compile: bool = False  # use `torch.compile`, with CUDA graphs on a GPU

    validation_count: NonNegativeInt = 4  # during the run, besides those at its start and end
    keep_best: bool = True  # write the weights with the best mean validation score, not the last
    checkpoint_seconds: NonNegativeFloat = 60.0  # between checkpoints

    def __post_init__(self) -> None:
        multiple = self.network.size_multiple
        if self.crop_size % multiple:
            raise ValueError(f"`crop_size` must be a multiple of {multiple} for this network")
        for name, source in self.sources.items():
            if source.weight and not self.data.backgrounds:
                raise ValueError(f"`sources.{name}` needs `data.backgrounds`")
            is_lens_source = isinstance(source, LensDropSource | LensPairSource)
            if is_lens_source and isinstance(self.network, VideoSettings | TransformerSettings):
                raise ValueError(f"`sources.{name}` needs a photo network")
        if isinstance(self.network, TransformerSettings):  # whose input is at most one window
            msgspec.structs.force_setattr(
                self, "crop_size", min(self.crop_size, self.network.window_size)
            )

    @property
    def trains_detector(self) -> bool:
        return bool(self.batch_size and self.detector_weight)

    @property
    def trains_veil(self) -> bool:
        return bool(self.veil_batch_size and self.network.veil_width and self.data.backgrounds)


def load_recipe(name: str, settings: Sequence[str] = (), **overrides: Any) -> Recipe:
    """Loads the built-in recipe or TOML file `name`, then applies `settings` and `overrides`.

    Each of `settings` is `KEY=VALUE`. The network of `init_model` replaces a built-in recipe's
    network of the same kind, and the user's network keys apply on top of it.
    """
    defaults, changes = _read_tables(name, Path())
    for setting in settings:
        changes.append(_parse_setting(setting))
        _reject_renamed_keys(changes[-1], f"--set {setting}")
    changes.append(overrides)
    table = reduce(_merge_tables, changes, defaults)
    if network := _read_initial_network(table):
        table = reduce(_merge_tables, changes, defaults | {"network": network})
    try:
        return msgspec.convert(table, Recipe)
    except msgspec.ValidationError as error:
        raise UsageError(f"recipe {name}: {error}") from error


def _read_initial_network(table: Table) -> Table | None:
    """Returns the architecture of `init_model`, unless `table` has another kind of network."""
    init_model, network = table.get("init_model"), table.get("network", {})
    if not init_model or not isinstance(init_model, str) or not isinstance(network, dict):
        return None
    architecture = read_card(resolve_model_directory(init_model)).architecture
    if network.get("kind") not in (None, architecture.get("kind")):
        return None
    # Error feedback cannot wrap a network that has a rain detector.
    return architecture | {"detector_widths": []} if network.get("feedback_width") else architecture


def _read_tables(
    name: str, directory: Path, seen: tuple[Path, ...] = ()
) -> tuple[Table, list[Table]]:
    """Follows `extends`. Returns the merged built-in recipes, and the user's files, base first."""
    built_in = {path.stem: path for path in sorted(BUILT_IN_DIRECTORY.glob("*.toml"))}
    path = built_in.get(name, directory / name).resolve()
    if not path.is_file():
        raise UsageError(f"recipe {name}: not a file, nor one of {', '.join(built_in)}")
    if path in seen:
        raise UsageError(f"recipe {name}: extends itself")
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"recipe {name}: not readable as TOML in UTF-8: {error}") from error
    table = _upgrade_table(table, name)
    defaults: Table = {}
    changes: list[Table] = []
    if "extends" in table:
        defaults, changes = _read_tables(str(table.pop("extends")), path.parent, (*seen, path))
    if name in built_in:
        return _merge_tables(defaults, table), changes
    return defaults, [*changes, table]


def _upgrade_table(table: Table, name: str) -> Table:
    """Returns a recipe file's table in the current format, without its `format_version`."""
    version = table.pop("format_version", 1)
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise UsageError(
            f"recipe {name}: this unrain reads `format_version` 1 to {FORMAT_VERSION}, "
            f"not {version!r}"
        )
    if version == FORMAT_VERSION:
        _reject_renamed_keys(table, f"recipe {name}")
        return table
    try:
        if "veil_start" in table:
            logger.warning("recipe %s: `veil_start` was removed, and is ignored", name)
        return upgrade_recipe(table)
    except ValueError as error:
        raise UsageError(f"recipe {name}: {error}") from error


def _reject_renamed_keys(table: Table, origin: str) -> None:
    if renamed := find_renamed_recipe_keys(table):
        causes = (f"`{old}` was renamed to `{new}`" for old, new in renamed.items())
        raise UsageError(f"{origin}: {'; '.join(causes)}")


def _parse_setting(setting: str) -> Table:
    key, equals, text = setting.partition("=")
    if not equals:
        raise UsageError(f"--set {setting}: expected KEY=VALUE")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a string needs no quotes
    first, *rest = key.strip().split(".")
    for part in reversed(rest):
        value = {part: value}
    return {first: value}


def _merge_tables(base: Table, changes: Mapping[str, Any]) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        if both_tables and value.get("kind", base[key].get("kind")) != base[key].get("kind"):
            both_tables = False  # another kind of network has other settings
        merged[key] = _merge_tables(base[key], value) if both_tables else value
    return merged
