"""The `[sources.NAME]` tables of a recipe: the kinds of training samples, mixed by weight."""

from typing import Annotated

from msgspec import Meta, Struct

from unrain.synthesis.rain import Probability, RainDistribution


class _Source(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    weight: Annotated[float, Meta(ge=0)] = 1.0  # relative to the other sources; 0 disables it
    upscale_probability: Probability = 0.0  # of being rendered small and then enlarged
    keep_rain: bool = False  # the input is also the target, as a negative example


class _BackgroundSource(_Source, frozen=True, kw_only=True):
    # of a clip's background being one on which optical flow fails
    flow_failure_probability: Probability = 0.0


class SyntheticSource(_BackgroundSource, frozen=True, tag="synthetic"):
    """Procedural streaks or streak layers on a background."""

    rain_distribution: RainDistribution | None = None  # replaces the recipe's


class MotionBlurSource(_BackgroundSource, frozen=True, tag="motion-blur"):
    """Dense rain as image editors make it, on a background."""


class NightSource(_BackgroundSource, frozen=True, tag="night"):
    """Rain lit by lamps, on a darkened background."""

    path: str | None = None  # labeled real rain, for a fifth of the samples


class SnowSource(_BackgroundSource, frozen=True, tag="snow"):
    """Moving flakes on a background, by day or night."""

    path: str | None = None  # labeled real snow, for a fifth of the samples


class TransplantSource(_BackgroundSource, frozen=True, tag="transplant"):
    """Real streaks, added to a background."""

    path: str  # a directory of labeled real rain


class RealSource(_Source, frozen=True, tag="real"):
    """Real rain in its own scene. The target is the input minus the labeled streaks."""

    path: str  # a directory of labeled real rain


class LensDropSource(_Source, frozen=True, tag="lens-drops"):
    """Synthetic drops on a lens, in front of a background. For photo networks."""


class LensPairSource(_Source, frozen=True, tag="lens-pairs"):
    """Aligned photos with and without drops on glass, rescaled and recolored."""

    path: str  # a directory of pairs
    drop_free_probability: Probability = 0.0  # of the ground truth also being the input


SourceSettings = (
    SyntheticSource
    | MotionBlurSource
    | NightSource
    | SnowSource
    | TransplantSource
    | RealSource
    | LensDropSource
    | LensPairSource
)


def get_source_path(source: SourceSettings) -> str | None:
    """Returns the directory that `source` reads, or None if it reads none or is disabled."""
    return getattr(source, "path", None) if source.weight else None
