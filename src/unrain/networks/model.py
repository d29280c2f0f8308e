"""A whole model in PyTorch: its streak network, rain detector and veil network."""

from msgspec.structs import replace
from torch import nn

from unrain.core.model_spec import (
    ClusterSuppression,
    FaintSuppression,
    MisalignmentLimit,
    ModelSpec,
    Postprocessing,
)
from unrain.networks.detector import RainDetector
from unrain.networks.photo_unet import ImageStem, PhotoStreakNet
from unrain.networks.rlnet.feedback import WithFeedback
from unrain.networks.rlnet.network import RLNet
from unrain.networks.settings import (
    NetworkSettings,
    PhotoSettings,
    RLNetSettings,
    TransformerSettings,
    VideoSettings,
)
from unrain.networks.transformer import VideoTransformer
from unrain.networks.veil import THUMBNAIL_SIZE, VeilNet
from unrain.networks.video_unet import DifferenceStem, VideoStreakNet

# Defaults for a U-Net that is trained from scratch. The paper architectures have none.
DEFAULT_POSTPROCESSING = {
    PhotoSettings: Postprocessing(
        multiscale_min_size=320,
        cluster_suppression=ClusterSuppression(ratio=2.5, offset=6.0),
        faint_suppression=FaintSuppression(max_density=1.8, threshold=8.0),
    ),
    VideoSettings: Postprocessing(
        multiscale_min_size=320,
        misalignment_limit=MisalignmentLimit(threshold=3.0, max_streak=20.0),
    ),
}


class DerainNetwork(nn.Module):
    """The modules that `settings` describe, and their `model_spec`."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.streaks, model_spec = _build_streak_network(settings)
        self.veil = VeilNet(settings.veil_width) if settings.veil_width else None
        self.detector, detector_tile_size = _build_detector(settings)
        self.model_spec = replace(
            model_spec,
            thumbnail_size=THUMBNAIL_SIZE if self.veil else 0,
            postprocessing=DEFAULT_POSTPROCESSING.get(type(settings), Postprocessing()),
            detector_tile_size=detector_tile_size,
        )

    def set_postprocessing(self, postprocessing: Postprocessing) -> None:
        """Replaces the architecture's default, for weights whose card declares its own."""
        self.model_spec = replace(self.model_spec, postprocessing=postprocessing)


def _build_detector(settings: NetworkSettings) -> tuple[RainDetector | None, int]:
    """Returns the detector and its tile size, which is the crop size that it is trained at."""
    match settings:
        case PhotoSettings(detector_widths=widths, detector_depths=depths) if widths:
            return RainDetector(ImageStem(widths[0]), widths, depths), 320
        case VideoSettings(detector_widths=widths, detector_depths=depths) if widths:
            stem = DifferenceStem(settings.temporal_radius, widths[0])
            return RainDetector(stem, widths, depths), 256
    return None, 0


def _build_streak_network(settings: NetworkSettings) -> tuple[nn.Module, ModelSpec]:
    image_spec = ModelSpec("rgb", 0, 0, False, settings.size_multiple, halo=0, thumbnail_size=0)
    match settings:
        case PhotoSettings():
            photo = PhotoStreakNet(settings)
            if settings.feedback_width:
                wrapped = WithFeedback(photo, settings.feedback_width)
                return wrapped, replace(image_spec, halo=-(-photo.halo // 16) * 16 + 64)
            return photo, replace(image_spec, halo=photo.halo)
        case VideoSettings(temporal_radius=radius):
            video = VideoStreakNet(settings)
            video_spec = ModelSpec(
                "luma", radius, radius, True, settings.size_multiple, video.halo, 0
            )
            return video, replace(video_spec, refine_flow=settings.refine_flow)
        case RLNetSettings():
            # Its receptive field has a radius of about 1000 pixels, but little beyond this halo
            # matters. With its halo, a tile is about the size that the paper trains on.
            return RLNet(settings), replace(image_spec, halo=64, max_tile_size=512)
        case TransformerSettings(frame_count=frames, window_size=window):
            return VideoTransformer(settings), replace(
                image_spec,
                past_frame_count=frames // 4,
                future_frame_count=frames // 4,
                output_frame_count=frames // 2,
                halo=window // 8,
                max_tile_size=window - window // 4,
            )
