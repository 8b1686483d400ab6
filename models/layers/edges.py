"""Enlarging a depth map so that its edges fall where the image's do."""

import torch
from torch import Tensor
from torch.nn import functional as F

_REACH = 2  # cells to either side of an edge, over which a network's depth is blurred
_SIDE = 2 * _REACH + 1
_STEP = 0.06, 0.12  # in log depth: smaller steps are left alone, and larger ones are sharpened
_ABRUPT = 0.55, 0.68  # a step's share of the range at twice the reach; on a slope it is a half
_PLACE_WEIGHT, _COLOUR_WEIGHT = 22, 16
_COLOUR_NOISE = 0.05


def guided_upsampling(depth: Tensor, image: Tensor) -> Tensor:
    """From B x 1 x h x w depth to the size of the image, whose values run from 0 to 255.

    Near a step in depth, each pixel takes either the near side's depth or the far side's, by its
    colour and by the side that the network puts it on. Elsewhere this is bilinear in log depth.
    All but that last choice is worked out in coarse cells, so a large image costs little more.
    """
    logs = depth.log()
    cells = F.avg_pool2d(logs, 2, ceil_mode=True)
    far, near = _largest(cells), -_largest(-cells)
    step, wider = far - near, _largest(far) + _largest(-near)
    is_edge = _ramp(step, *_STEP) * _ramp(step / wider.clamp(min=1e-6), *_ABRUPT)
    place = (cells - near) / step.clamp(min=1e-6)  # 0 on the near side, and 1 on the far side

    colours = F.interpolate(image, [2 * side for side in cells.shape[2:]], mode="bilinear")
    colours = F.avg_pool2d(colours, 2) / 255
    of_near, of_far = (_weighted_mean(colours, side**4 + 1e-6) for side in (1 - place, place))
    contrast = of_far - of_near
    # A linear function of a pixel's colour: -1/2 for the near side's, and 1/2 for the far side's.
    slope = contrast / (contrast.square().sum(1, keepdim=True) + _COLOUR_NOISE**2)
    offset = (slope * (of_near + of_far) / 2).sum(1, keepdim=True)

    def enlarged(maps: Tensor) -> Tensor:
        return F.interpolate(maps, image.shape[2:], mode="bilinear")

    by_colour = (enlarged(slope / 255) * image).sum(1, keepdim=True) - enlarged(offset)
    # Divided after enlarging: the place of a cell without a step means nothing, and must not count.
    side = enlarged(cells - (near + far) / 2) / enlarged(step + 1e-6)
    is_far = _COLOUR_WEIGHT * by_colour.clamp(-0.5, 0.5) + _PLACE_WEIGHT * side > 0
    chosen = torch.where(is_far, enlarged(far), enlarged(near))
    return torch.lerp(enlarged(logs), chosen, enlarged(is_edge)).exp()


def _largest(cells: Tensor) -> Tensor:
    across = F.max_pool2d(cells, (1, _SIDE), 1, (0, _REACH))
    return F.max_pool2d(across, (_SIDE, 1), 1, (_REACH, 0))


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    both = F.pad(torch.cat([values * weights, weights], 1), [_REACH] * 4)
    sums = F.avg_pool2d(F.avg_pool2d(both, (1, _SIDE), 1), (_SIDE, 1), 1)
    return sums[:, :-1] / sums[:, -1:]


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
