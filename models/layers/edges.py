"""Guided upsampling, which snaps the edges of a depth map to those of the image."""

import torch
from torch import Tensor
from torch.nn import functional as F

_RADIUS = 2  # in cells; a network blurs an edge over about this distance
_KERNEL = 2 * _RADIUS + 1
_STEP = 0.06, 0.12  # the range of log-depth steps over which sharpening fades in
# The same for the step divided by the step in a window twice as wide. A plain slope gives 0.5.
_ABRUPT = 0.55, 0.68
_POSITION_WEIGHT, _COLOUR_WEIGHT = 22, 16
_COLOUR_NOISE = 0.05


def guided_upsampling(depth: Tensor, image: Tensor) -> Tensor:
    """Upsample B x 1 x h x w depth to the size of a B x 3 x H x W image (0 to 255).

    Near a depth edge, each pixel takes the depth of either the near or the far side, depending on
    its colour and its predicted depth. Elsewhere, log depth is interpolated bilinearly. Only the
    final choice is made at full resolution, so large images stay cheap.
    """
    logs = depth.log()
    cells = F.avg_pool2d(logs, 2, ceil_mode=True)
    far, near = _max_filter(cells), -_max_filter(-cells)
    step, wider = far - near, _max_filter(far) + _max_filter(-near)
    is_edge = _ramp(step, *_STEP) * _ramp(step / wider.clamp(min=1e-6), *_ABRUPT)
    position = (cells - near) / step.clamp(min=1e-6)  # 0 on the near side, and 1 on the far side

    colours = F.interpolate(image, [2 * side for side in cells.shape[2:]], mode="bilinear")
    colours = F.avg_pool2d(colours, 2) / 255
    near_colour, far_colour = (
        _weighted_mean(colours, side**4 + 1e-6) for side in (1 - position, position)
    )
    contrast = far_colour - near_colour
    # A linear function of a pixel's colour: -1/2 for the near side's, and 1/2 for the far side's.
    slope = contrast / (contrast.square().sum(1, keepdim=True) + _COLOUR_NOISE**2)
    offset = (slope * (near_colour + far_colour) / 2).sum(1, keepdim=True)

    def upsample(maps: Tensor) -> Tensor:
        return F.interpolate(maps, image.shape[2:], mode="bilinear")

    by_colour = (upsample(slope / 255) * image).sum(1, keepdim=True) - upsample(offset)
    # Divide after upsampling, so that cells without a step, whose position is noise, have no
    # weight.
    side = upsample(cells - (near + far) / 2) / upsample(step + 1e-6)
    is_far = _COLOUR_WEIGHT * by_colour.clamp(-0.5, 0.5) + _POSITION_WEIGHT * side > 0
    chosen = torch.where(is_far, upsample(far), upsample(near))
    return torch.lerp(upsample(logs), chosen, upsample(is_edge)).exp()


def _max_filter(cells: Tensor) -> Tensor:
    across = F.max_pool2d(cells, (1, _KERNEL), 1, (0, _RADIUS))
    return F.max_pool2d(across, (_KERNEL, 1), 1, (_RADIUS, 0))


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    both = F.pad(torch.cat([values * weights, weights], 1), [_RADIUS] * 4)
    sums = F.avg_pool2d(F.avg_pool2d(both, (1, _KERNEL), 1), (_KERNEL, 1), 1)
    return sums[:, :-1] / sums[:, -1:]


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
