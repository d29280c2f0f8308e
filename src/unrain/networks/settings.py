"""The sizes of each network, as recipes and model cards state them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from unrain.core.model_spec import MAX_DETECTOR_LEVELS

NonNegativeInt = Annotated[int, Meta(ge=0)]
PositiveInt = Annotated[int, Meta(ge=1)]
KernelSize = Literal[1, 3, 5, 7]


class _Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    veil_width: NonNegativeInt = 32  # 0 leaves the veil network out


class UNetSettings(_Settings, frozen=True):
    """One entry per level, from half size down. The deepest level has no decoder blocks."""

    widths: tuple[PositiveInt, ...]  # channels at each level
    kernel_sizes: tuple[KernelSize, ...]  # of each level's residual blocks
    encoder_depths: tuple[NonNegativeInt, ...]  # residual blocks at each level
    decoder_depths: tuple[NonNegativeInt, ...]  # residual blocks at each level
    upsampling: Literal["nearest", "bilinear"] = "nearest"
    detector_widths: tuple[PositiveInt, ...] = ()  # one per level; () leaves the rain detector out
    detector_depths: tuple[NonNegativeInt, ...] = (0, 1, 1, 1)  # residual blocks per level

    def __post_init__(self) -> None:
        if (
            not len(self.widths)
            == len(self.kernel_sizes)
            == len(self.encoder_depths)
            == len(self.decoder_depths) + 1
        ):
            raise ValueError(
                "widths, kernel_sizes and encoder_depths need one entry per level, "
                "and decoder_depths one fewer"
            )
        if len(self.detector_widths) > min(MAX_DETECTOR_LEVELS, len(self.detector_depths)):
            raise ValueError(
                f"detector_widths can have up to {MAX_DETECTOR_LEVELS} entries, "
                "and no more than detector_depths"
            )

    @property
    def size_multiple(self) -> int:
        return 2 ** len(self.widths)


class PhotoSettings(UNetSettings, frozen=True, tag="photo-unet"):
    """The photo U-Net, wrapped in RLNet's error feedback if `feedback_width` is not 0."""

    feedback_width: NonNegativeInt = 0  # 0 leaves the error feedback out

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.feedback_width and self.detector_widths:
            raise ValueError("feedback_width needs detector_widths = []")

    @property
    def size_multiple(self) -> int:
        return max(2 ** len(self.widths), 16 if self.feedback_width else 1)


class VideoSettings(UNetSettings, frozen=True, tag="video-unet"):
    """The video U-Net, which sees `temporal_radius` aligned frames on each side."""

    temporal_radius: PositiveInt = 2  # neighbors on each side
    refine_flow: bool = False  # refine the flow at full size, which is more accurate and slower


class RLNetSettings(_Settings, frozen=True, tag="rlnet"):
    """The defaults are the paper's sizes."""

    width: PositiveInt = 24  # of each stream
    branch_width: PositiveInt = 32  # of the compensators, phi_1, the detector and the refinement
    expansion: PositiveInt = 4  # inside an FFRB
    kernel_sizes: Annotated[tuple[KernelSize, ...], Meta(min_length=1)] = (3, 5, 7)  # per stream
    block: Literal["ffrb", "residual"] = "ffrb"
    normalization_scope: Literal["global", "local"] = "global"  # that GN and SE take
    embedding: bool = True  # phi_1 and the feature compensators
    detector: Literal["absolute", "signed", "none"] = "absolute"
    theta_1: Annotated[float, Meta(gt=0)] = 0.05  # the error detector's threshold

    @property
    def size_multiple(self) -> int:
        return 32


class TransformerSettings(_Settings, frozen=True, tag="transformer"):
    """Dual-Rain's video transformer. The defaults are the paper's sizes, where it gives them."""

    width: PositiveInt = 768  # channels of a token
    mlp_width: PositiveInt = 768  # hidden channels of the MLP
    block_count: PositiveInt = 10  # of self-attention and MLP
    head_count: PositiveInt = 12  # of the attention
    patch_size: PositiveInt = 4  # pixels
    patch_frames: PositiveInt = 4  # frames in one token
    frame_count: PositiveInt = 16  # of one window
    window_size: PositiveInt = 64  # pixels

    def __post_init__(self) -> None:
        if self.width % self.head_count or self.window_size % (8 * self.patch_size):
            raise ValueError(
                "width must be a multiple of head_count, and window_size of 8 * patch_size"
            )
        if self.frame_count % self.patch_frames or self.frame_count % 4:
            raise ValueError("frame_count must be a multiple of 4 and of patch_frames")

    @property
    def size_multiple(self) -> int:
        return self.patch_size


NetworkSettings = PhotoSettings | VideoSettings | RLNetSettings | TransformerSettings
