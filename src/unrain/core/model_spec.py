"""The interface between the pipeline and every model."""

from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from unrain.core.arrays import Float32Array

DESCRIPTOR_SIZE = 32  # values with which a rain detector describes the rain
MAX_DETECTOR_LEVELS = 4  # each halves the size

ColorSpace = Literal["rgb", "luma"]
PositiveFloat = Annotated[float, Meta(gt=0)]


class ClusterSuppression(Struct, frozen=True, forbid_unknown_fields=True):
    """Attenuates regions whose streak density exceeds `ratio * typical density + offset`."""

    ratio: PositiveFloat
    offset: PositiveFloat  # in 8-bit levels


class FaintSuppression(Struct, frozen=True, forbid_unknown_fields=True):
    """Removes faint streaks from an image whose typical streak density is below `max_density`."""

    max_density: PositiveFloat  # in 8-bit levels
    threshold: PositiveFloat  # in 8-bit levels, at density 0; it falls to 0 at `max_density`


class MisalignmentLimit(Struct, frozen=True, forbid_unknown_fields=True):
    """Limits streaks to `max_streak` where aligned frames disagree by more than `threshold`."""

    threshold: PositiveFloat  # in 8-bit levels
    max_streak: PositiveFloat  # in 8-bit levels


class Postprocessing(Struct, frozen=True, forbid_unknown_fields=True):
    """Steps applied to a network's streak prediction. None disables a step."""

    # The network runs again on downsampled copies whose shorter edge is at least this many pixels.
    multiscale_min_size: Annotated[int, Meta(ge=16)] | None = None
    cluster_suppression: ClusterSuppression | None = None
    faint_suppression: FaintSuppression | None = None
    misalignment_limit: MisalignmentLimit | None = None  # for aligned luma models


class ModelSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """The input format that a model needs, and the steps that the pipeline runs around it."""

    color_space: ColorSpace  # "luma" is the Y' of Y'CbCr, in full range
    past_frame_count: Annotated[int, Meta(ge=0, le=32)]  # input frames on each side
    future_frame_count: Annotated[int, Meta(ge=0, le=32)]
    aligned: bool  # whether they are warped onto the current frame
    size_multiple: Annotated[int, Meta(ge=1, le=256)]  # of the height and the width
    halo: Annotated[int, Meta(ge=0, le=1024)]  # the margin around a tile
    # the edge length of the veil network's input; 0 for none
    thumbnail_size: Annotated[int, Meta(ge=0, le=1024)]
    # consecutive frames that one call predicts
    output_frame_count: Annotated[int, Meta(ge=1, le=32)] = 1
    # the largest edge of a tile without its halo; 0 for any
    max_tile_size: Annotated[int, Meta(ge=0)] = 0
    refine_flow: bool = False  # whether the flow is refined at full size
    postprocessing: Postprocessing = Postprocessing()
    # the edge length of the rain detector's tiles; 0 for a model with no detector
    detector_tile_size: Annotated[int, Meta(ge=0, le=1024)] = 0

    @property
    def frame_count(self) -> int:
        return self.past_frame_count + self.output_frame_count + self.future_frame_count

    @property
    def channel_count(self) -> int:
        return 3 if self.color_space == "rgb" else 1

    @property
    def input_channel_count(self) -> int:
        return self.frame_count * self.channel_count


class Model(Protocol):
    """A loaded model. Its methods may come from several threads at once."""

    model_spec: ModelSpec
    batch_pixels: int  # the preferred number of pixels in one batch of tiles

    def detect_rain(self, frames: Float32Array) -> tuple[Float32Array, Float32Array]:
        """Maps tiles, as for `predict_streaks`, to descriptors (N, DESCRIPTOR_SIZE) and logits."""

    def predict_streaks(
        self, frames: Float32Array, descriptor: Float32Array | None = None
    ) -> Float32Array:
        """Maps frames to streak layers (N, output_frame_count * channel_count, H, W).

        `frames` is (N, input_channel_count, H, W) in [0, 1], oldest frame first. `descriptor` is
        (1, DESCRIPTOR_SIZE), for a model with a detector; None stands for unknown rain.
        """

    def predict_veil(
        self, thumbnail: Float32Array
    ) -> tuple[Float32Array, Float32Array, Float32Array]:
        """Maps RGB (1, 3, S, S) to transmission (1, 1, h, w), airlight (1, 3) and logit (1, 1)."""
