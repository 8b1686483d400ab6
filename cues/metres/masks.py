"""The masks that sizes are measured on. They are those of the cue F, and stored with it."""

from collections.abc import Callable

from ...core.cluster import Cluster
from ...core.progress import Report
from ...datasets import Dataset, Frame, Frames
from ..extraction import ensure_cues
from ..objects.object_sizes import ApparentSize
from ..segmentation import ObjectCue, read_objects
from ..segmenters import DEFAULT, Objects
from ..storage import CueReader, with_stored_names


def masks_cue(segmenter: str | None, device: str | None) -> ObjectCue:
    """A cue that stores nothing but masks. Its `source` is the stage that segments an image."""
    return ApparentSize(segmenter or DEFAULT, device=device).prepared()


def stored_objects(
    dataset: Dataset, cue: ObjectCue, frames: Frames, cluster: Cluster, report: Report
) -> Callable[[Frame], Objects]:
    """Extract the masks that `frames` lack, and return a function that reads a frame's objects."""
    stages = with_stored_names(dataset, cue).stages
    ensure_cues(dataset, stages, frames, report, cluster)
    reader = CueReader(dataset, stages, frames)
    return lambda frame: read_objects(reader(frame)[0])
