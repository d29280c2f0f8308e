"""The complete network of Fig. 2(a)."""

import torch
from torch import Tensor, nn

from unrain.networks.rlnet.blocks import BlockFactory, make_conv, upsample_features
from unrain.networks.rlnet.compensator import FeatureCompensator
from unrain.networks.rlnet.detector import ErrorDetector
from unrain.networks.rlnet.intermediates import FeedbackNetwork, IntermediateOutputs
from unrain.networks.rlnet.refinement import Refinement
from unrain.networks.rlnet.u_ffrb import UFFRB, make_output_head
from unrain.networks.settings import RLNetSettings

GUIDE_COPIES = 3  # of each compensator's map, in each stream
EMBEDDING_COPIES = 6  # of the rectified map, before the refinement
MERGED_CHANNELS = 3 * EMBEDDING_COPIES  # channels that the streams are reduced to


class RLNet(FeedbackNetwork):
    """Maps RGB (N, 3, H, W) in [0, 1] to its residual. H and W are multiples of 32."""

    def __init__(self, settings: RLNetSettings) -> None:
        super().__init__()
        factory = BlockFactory(
            settings.expansion, settings.normalization_scope == "local", settings.block == "ffrb"
        )
        width, branch_width = settings.width, settings.branch_width
        stream_count = len(settings.kernel_sizes)
        guide_channels = 3 * GUIDE_COPIES * settings.embedding
        self.stem = make_conv(3, width, 1)
        with torch.no_grad():  # initialized to center and scale the input
            self.stem.get_parameter("bias").copy_(-2 * self.stem.weight.sum((1, 2, 3)))
            self.stem.weight *= 4
        self.streams = nn.ModuleList(
            UFFRB(factory, width, size, guide_channels) for size in settings.kernel_sizes
        )
        self.merge = make_conv(stream_count * 2 * width, MERGED_CHANNELS)
        self.refinement = Refinement(
            factory, MERGED_CHANNELS * (1 + settings.embedding), branch_width
        )
        self.phi_1 = self.detector = None
        if settings.embedding:
            self.half_compensator = FeatureCompensator(factory, stream_count * width, branch_width)
            self.quarter_compensator = FeatureCompensator(
                factory, stream_count * width, branch_width
            )
            self.phi_1 = nn.Sequential(
                factory.make_conv_norm_activation(
                    stream_count * (2 * width + guide_channels), branch_width
                ),
                factory.make_blocks(branch_width, branch_width, 4),
                make_output_head(branch_width),
            )
        if settings.embedding and settings.detector != "none":
            signed = settings.detector == "signed"
            self.detector = ErrorDetector(factory, branch_width, settings.theta_1, signed)

    def trace(self, image: Tensor) -> IntermediateOutputs:
        streams: list[UFFRB] = list(self.streams)  # type: ignore[arg-type]
        stem = self.stem(image)
        if self.phi_1 is None:
            return IntermediateOutputs(
                self.refinement(self.merge(torch.cat([stream(stem) for stream in streams], 1)))
            )

        encoded = [stream.encode(stem) for stream in streams]
        half = self.half_compensator(torch.cat([maps[1] for maps in encoded], 1))
        quarter = self.quarter_compensator(torch.cat([maps[2] for maps in encoded], 1))
        decoded = [
            stream.decode(maps, [half] * GUIDE_COPIES, [quarter] * GUIDE_COPIES)
            for stream, maps in zip(streams, encoded, strict=True)
        ]
        outputs, half_inputs = (torch.cat(parts, 1) for parts in zip(*decoded, strict=True))
        embedding = self.phi_1(half_inputs)
        detection = self.detector(image, embedding) if self.detector else None
        merged = self.merge(outputs)
        guide = upsample_features(
            (detection.rectified if detection else embedding).to(merged.dtype)
        )
        residual = self.refinement(torch.cat([merged, *[guide] * EMBEDDING_COPIES], 1))
        compensations = (self.half_compensator, half), (self.quarter_compensator, quarter)
        return IntermediateOutputs(residual, embedding, detection, compensations)
