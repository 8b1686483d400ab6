"""Type names for the arrays that pass between stages. See docs/conventions.md."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rgb = NDArray[np.uint8]  # height x width x 3
Depth = NDArray[np.float32]  # height x width, metres; 0 is no measurement, infinity is sky
Pose = NDArray[np.float64]  # 4 x 4, camera to world, metres
Size = tuple[int, int]  # height, width


class Estimate(NamedTuple):
    """A model's prediction for one image."""

    depth: Depth
    peak: float  # the largest predicted depth, before it was clamped to the model's range
