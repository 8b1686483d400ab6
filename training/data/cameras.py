"""Choosing a run's input size and reference focal length from its training frames."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from ...core.arrays import Size
from ...datasets import Frames
from ...models.preprocessing import Preprocessing
from ..recipe import Recipe

_MOST_PIXELS = 500_000  # a little more than the frames that the published recipes are for


def preprocessing_for(
    frames: Frames, recipe: Recipe, parent: Preprocessing | None = None
) -> Preprocessing:
    """Return the preprocessing for training on these frames.

    A fine-tuned run keeps its `parent`'s input size and reference focal length, so that it starts
    with the same predictions.
    """
    sizes = _sizes(frames)
    ((common, _),) = sizes.most_common(1)
    height_limit = recipe.height or round((_MOST_PIXELS * common[0] / common[1]) ** 0.5)
    overrides = recipe.architecture.preprocessing_overrides
    preprocessing = parent or replace(
        Preprocessing(min(height_limit, common[0]), None, {}, common), **overrides
    )
    if preprocessing.patches and not parent:  # upsampling small frames would add no detail
        most = max(rows * columns for rows, columns in sizes) / preprocessing.patch**2
        preprocessing = replace(preprocessing, patches=min(preprocessing.patches, math.ceil(most)))
        preprocessing = replace(preprocessing, height=preprocessing.size_for(common)[0])
    if recipe.height and (parent or overrides) and "height" in recipe.explicit:
        before = preprocessing
        preprocessing = replace(before, height=recipe.height, processor=None, patches=None)
        scale = preprocessing.size_for(common)[0] / before.size_for(common)[0]
        preprocessing = replace(preprocessing, focal=before.focal and before.focal * scale)
    return with_cameras(preprocessing, frames, uses_focal="focal" not in overrides)


def with_cameras(
    preprocessing: Preprocessing, frames: Frames, uses_focal: bool = True
) -> Preprocessing:
    """Add these frames' cameras. Their median focal length becomes the reference if none is set."""
    focals = defaultdict[Size, set[float]](set)
    for sequence in frames.sequences:
        if sequence.info.intrinsics:
            focals[sequence.info.size].add(sequence.info.intrinsics.fy)
    resized_focals = [
        f * preprocessing.size_for(size)[0] / size[0] for size in focals for f in focals[size]
    ]
    median = float(np.median(resized_focals)) if resized_focals else None
    cameras = {f"{w}x{h}": min(each) for (h, w), each in focals.items() if len(each) == 1}
    infos = (sequence.info for sequence in frames.sequences)
    unknown = {f"{e.size[1]}x{e.size[0]}" for e in infos if e.is_metric and not e.intrinsics}
    return replace(
        preprocessing,
        focal=(preprocessing.focal or median) if uses_focal else None,
        usual_focal=median or preprocessing.usual_focal,
        cameras=preprocessing.cameras | cameras,
        frame=_sizes(frames).most_common(1)[0][0],
        uncalibrated=sorted(
            {*preprocessing.uncalibrated, *unknown} - {f"{w}x{h}" for h, w in focals}
        ),
    )


def _sizes(frames: Frames) -> Counter[Size]:
    sizes = Counter[Size]()
    for sequence, rows in frames.rows.items():
        sizes[sequence.info.size] += len(rows)
    return sizes
