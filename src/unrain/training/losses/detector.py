"""The rain detector's loss."""

from torch import Tensor
from torch.nn import functional

from unrain.networks.detector import DetectorOutput
from unrain.training.losses.reconstruction import VISIBLE_STREAK_LEVEL

MIN_RAIN_AMOUNT = 0.006 / 255  # mean excess over VISIBLE_STREAK_LEVEL that labels a crop as rainy
FALSE_POSITIVE_WEIGHT = 3
DENSITY_GAIN = 1024


def compute_rain_detection_loss(
    detection: DetectorOutput, rain_layer: Tensor, *, rain_darkens: bool
) -> Tensor:
    """Returns the cross-entropy of `detection.logit` plus the squared error of its density map.

    `rain_layer` (N, C, H, W) is the input minus the target. A crop is a negative if that is 0
    everywhere, a positive if it is clearly visible, and otherwise has no class. Unless
    `rain_darkens`, as drops on a lens do, negative values count as compression noise.
    """
    rain = rain_layer.mean(1, keepdim=True)
    excess = (rain - VISIBLE_STREAK_LEVEL).relu()
    deficit = (-rain - VISIBLE_STREAK_LEVEL).relu()
    if rain_darkens:
        excess = excess + deficit
    amount = (excess if rain_darkens else excess - deficit).mean((1, 2, 3))
    is_rainy = (amount > MIN_RAIN_AMOUNT).float()
    is_rain_free = (rain.abs().amax((1, 2, 3)) == 0).float()
    cross_entropy = functional.binary_cross_entropy_with_logits(
        detection.logit[:, 0], is_rainy, reduction="none"
    )
    cell_size = rain.shape[2] // detection.density.shape[2]
    expected_density = (functional.avg_pool2d(excess, cell_size) * DENSITY_GAIN).log1p()
    density_error = (detection.density - expected_density).square().mean()
    class_weight = is_rainy + FALSE_POSITIVE_WEIGHT * is_rain_free
    return (cross_entropy * class_weight).mean() + density_error
