"""The training targets of live cues: the stored cues, and a capture's recorded objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...core.arrays import Array, Rgb, Size
from ...core.cluster import Cluster
from ...core.errors import DepthcueError
from ...core.progress import Report
from ...cues.base import Cue, CueArrays, LabelMap
from ...cues.extraction import ensure_cues
from ...cues.objects.overlap import layer_ranks
from ...cues.segmentation import ObjectCue
from ...cues.segmenters.supplied import recorded_objects
from ...cues.storage import CueReader
from ...datasets import Frame, Frames
from ...datasets.instances import has_instances
from ...evaluation.cue_scores import ordered_pairs
from ..data.sources import DataSource


@dataclass(frozen=True)
class ObjectValues(Cue):
    """Five channels: F, O, and 1 where those are known. `LiveCueTargets` supplies the values."""

    letter = "FO"
    name = "objects"
    channels = 5
    version = 1

    def encode(self, rgb: Rgb) -> CueArrays:
        raise NotImplementedError("These values come from LiveCueTargets, not from an image.")

    def decode(self, stored: CueArrays, size: Size) -> LabelMap:
        return LabelMap(stored["labels"], stored["table"].astype(np.float32))


class LiveCueTargets:
    """Reads R and `ObjectValues` for frames of several data sets, after extracting missing cues."""

    def __init__(
        self, sources: Sequence[DataSource], cues: list[Cue], recorded: set[object], report: Report
    ) -> None:
        if len({cue.source.fingerprint for cue in cues if cue.source}) > 1:
            names = " and ".join(cue.segmenter for cue in cues if isinstance(cue, ObjectCue))
            raise DepthcueError(
                f"The cues F and O were extracted from different masks, by {names}.",
                "Extract them together with `depthcue cues extract DATASET --cues FO --segmenter "
                "NAME`.",
            )
        self._cues, self._readers, self._recorded = cues, dict[object, CueReader](), recorded
        for source, is_recorded in product(sources, (True, False)):
            rows = {s: r for s, r in source.frames.rows.items() if (s in recorded) == is_recorded}
            needed = cues[:1] if is_recorded else cues
            ensure_cues(
                source.dataset, needed, Frames(rows), report, Cluster(device=cues[0].device)
            )
            self._readers |= dict.fromkeys(rows, CueReader(source.dataset, needed, Frames(rows)))

    def __call__(self, frame: Frame) -> list[CueArrays]:
        features, *forms = self._readers[frame.sequence](frame)
        if frame.sequence in self._recorded:
            labels, table = recorded_object_values(frame)
        else:
            size = frame.sequence.info.size
            sizes, ranks = (c.decode(f, size) for c, f in zip(self._cues[1:], forms, strict=True))
            assert isinstance(sizes, LabelMap) and isinstance(ranks, LabelMap)
            labels, table = sizes.labels, np.c_[sizes.table, ranks.table]
        known = np.ones(len(table))
        # A detector counts houses and trees as background, whereas recorded objects give them
        # sizes. If both kinds of frames are used, the detector's background is therefore ignored.
        known[0] = frame.sequence in self._recorded or not self._recorded
        return [features, {"labels": labels, "table": np.c_[table, known]}]


def recorded_sequences(sources: Sequence[DataSource]) -> set[object]:
    """Return the training sequences that have recorded instance masks."""
    return {s for each in sources for s in each.frames.sequences if has_instances(Frame(s, 0))}


def recorded_object_values(frame: Frame) -> LabelMap:
    """Return each recorded object's height, width and length in metres, and its occlusion rank."""
    objects, sizes = recorded_objects(frame)
    ranks: Array = layer_ranks(len(sizes), ordered_pairs(objects, frame.depth))
    return LabelMap(
        objects.labels, np.pad(np.c_[np.reshape(sizes, (-1, 3)), ranks], ((1, 0), (0, 0)))
    )
