"""A run's optics: the size at which it sees frames, and its reference focal length."""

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
    """A run that starts from a `parent` keeps its size and reference, and so its predictions."""
    sizes = _sizes(frames)
    ((usual, _),) = sizes.most_common(1)
    tallest = recipe.height or round((_MOST_PIXELS * usual[0] / usual[1]) ** 0.5)
    own = recipe.architecture.preprocessing_overrides
    preprocessing = parent or replace(Preprocessing(min(tallest, usual[0]), None, {}, usual), **own)
    if preprocessing.patches and not parent:  # enlarging small frames would show nothing new
        most = max(rows * columns for rows, columns in sizes) / preprocessing.patch**2
        preprocessing = replace(preprocessing, patches=min(preprocessing.patches, math.ceil(most)))
        preprocessing = replace(preprocessing, height=preprocessing.size_for(usual)[0])
    if recipe.height and (parent or own) and "height" in recipe.explicit:
        before, preprocessing = (
            preprocessing,
            replace(preprocessing, height=recipe.height, processor=None, patches=None),
        )
        scale = preprocessing.size_for(usual)[0] / before.size_for(usual)[0]
        preprocessing = replace(preprocessing, focal=before.focal and before.focal * scale)
    return with_cameras(preprocessing, frames, uses_focal="focal" not in own)


def with_cameras(
    preprocessing: Preprocessing, frames: Frames, uses_focal: bool = True
) -> Preprocessing:
    """After learning from these frames. If it has no reference focal length, it takes theirs."""
    focals = defaultdict[Size, set[float]](set)
    for sequence in frames.sequences:
        if sequence.info.intrinsics:
            focals[sequence.info.size].add(sequence.info.intrinsics.fy)
    seen = [f * preprocessing.size_for(size)[0] / size[0] for size in focals for f in focals[size]]
    median = float(np.median(seen)) if seen else None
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
