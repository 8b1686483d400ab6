"""A run's optics: the size at which it sees frames, and its reference focal length."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from ...core.arrays import Size
from ...datasets import Frames
from ...models.optics import Optics
from ..recipe import Recipe

_MOST_PIXELS = 500_000  # a little more than the frames that the published recipes are for


def optics_of(frames: Frames, recipe: Recipe, parent: Optics | None = None) -> Optics:
    """A run that starts from a `parent` keeps its size and reference, and so its predictions."""
    sizes = _sizes(frames)
    ((usual, _),) = sizes.most_common(1)
    tallest = recipe.height or round((_MOST_PIXELS * usual[0] / usual[1]) ** 0.5)
    own = recipe.architecture.resizing
    optics = parent or replace(Optics(min(tallest, usual[0]), None, {}, usual), **own)
    if optics.patches and not parent:  # enlarging small frames would show nothing new
        most = max(rows * columns for rows, columns in sizes) / optics.patch**2
        optics = replace(optics, patches=min(optics.patches, math.ceil(most)))
        optics = replace(optics, height=optics.size_for(usual)[0])
    if recipe.height and (parent or own) and "height" in recipe.asked:
        before, optics = optics, replace(optics, height=recipe.height, processor=None, patches=None)
        scale = optics.size_for(usual)[0] / before.size_for(usual)[0]
        optics = replace(optics, focal=before.focal and before.focal * scale)
    return with_cameras(optics, frames, uses_focal="focal" not in own)


def with_cameras(optics: Optics, frames: Frames, uses_focal: bool = True) -> Optics:
    """After learning from these frames. If it has no reference focal length, it takes theirs."""
    focals = defaultdict[Size, set[float]](set)
    for sequence in frames.sequences:
        if sequence.info.intrinsics:
            focals[sequence.info.size].add(sequence.info.intrinsics.fy)
    seen = [f * optics.size_for(size)[0] / size[0] for size in focals for f in focals[size]]
    median = float(np.median(seen)) if seen else None
    cameras = {f"{w}x{h}": min(each) for (h, w), each in focals.items() if len(each) == 1}
    infos = (sequence.info for sequence in frames.sequences)
    unknown = {f"{e.size[1]}x{e.size[0]}" for e in infos if e.is_metric and not e.intrinsics}
    return replace(
        optics,
        focal=(optics.focal or median) if uses_focal else None,
        usual_focal=median or optics.usual_focal,
        cameras=optics.cameras | cameras,
        frame=_sizes(frames).most_common(1)[0][0],
        uncalibrated=sorted({*optics.uncalibrated, *unknown} - {f"{w}x{h}" for h, w in focals}),
    )


def _sizes(frames: Frames) -> Counter[Size]:
    sizes = Counter[Size]()
    for sequence, rows in frames.rows.items():
        sizes[sequence.info.size] += len(rows)
    return sizes
