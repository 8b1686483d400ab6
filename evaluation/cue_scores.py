"""Cues measured against what a data set knows: its depth, its instances and its poses."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.geometry import project, scale_to_median
from ..core.images import resize_nearest
from ..core.progress import Report, Status, silent
from ..cues.base import Cue, CueArrays
from ..cues.catalogue import cue_classes, known_cues
from ..cues.objects.inpainting import shared_pixels
from ..cues.objects.object_sizes import FamiliarSize
from ..cues.objects.overlap import Overlap, overlapping_pairs
from ..cues.perspective import Perspective
from ..cues.segmentation import read_objects
from ..cues.segmenters import Objects
from ..cues.segmenters.supplied import recorded_objects
from ..cues.storage import CueReader, default_variant, stored_variants
from ..datasets import Frame, Frames, open_dataset
from ..datasets.instances import has_instances
from ..datasets.leaks import UsedFrames
from ..datasets.splitting.splits import sibling_split
from ..datasets.store import Location

_CLEARLY_FARTHER = 1.1
_FEWEST_POINTS = 10  # of measured depth on an object
_VISIBLE = 0.002  # of the frame; smaller recorded objects are not expected to be found
_SAME_OBJECT = 0.5  # intersection over union
_PROBE_GRID = (48, 96)
_RIDGE = 1e-2

Samples = Iterator[tuple[str, float]]  # a measure's name, and one value of it


@dataclass(frozen=True)
class CueScore:
    """One measure of one cue's quality."""

    cue: str
    measure: str
    value: float
    count: int  # the number of pairs, objects or frames that it is taken over


def score_cues(
    location: Location,
    letters: str = "",
    split: str | None = None,
    most: int = 200,
    report: Report = silent,
) -> tuple[str, list[CueScore]]:
    """Score a data set's stored cues, and return the split's name with the scores.

    Args:
        location: The data set's folder or URL.
        letters: The cues to score. By default, all that have been extracted.
        split: A held-out split. By default, "val" if there is one, and otherwise "test".
        most: At most so many frames are scored, and so many are used to fit the probe.
        report: A callback that receives progress.
    """
    dataset = open_dataset(location)
    split = split or ("val" if "val" in dataset.splits else "test")
    extracted = {v.description["letter"] for v in stored_variants(dataset) if v.is_default}
    kinds = cue_classes(letters) or [kind for kind in known_cues() if kind.letter in extracted]
    if not kinds:
        raise DepthcueError(
            f"{dataset.location} has no cues.", "Run `depthcue cues extract` first."
        )
    cues = [default_variant(dataset, kind) for kind in kinds]
    held_out, train = dataset.frames(split), sibling_split(split, "train")
    training = dataset.frames(train) if train in dataset.splits else Frames({})
    if not any(frame.depth.any() for frame in held_out.evenly_spaced(most)):
        raise DepthcueError(
            f"The split {split!r} has no frames with depth.", "Choose another --split."
        )
    learned_from = UsedFrames.from_frames(training, report).union(*(cue.seen for cue in cues))
    if shared := learned_from.find_overlap(held_out):
        raise DepthcueError(
            f"Split {split!r} holds scenes that the probe or a cue learns from: {shared}.",
            "Scores on them would be too optimistic. Name a held-out split, as in --split test.",
        )
    stored, frames = CueReader(dataset, cues, held_out), held_out.evenly_spaced(most)
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for done, frame in enumerate(frames, start=1):
        for cue, form in zip(cues, stored(frame), strict=True):
            for measure, value in _samples(cue, form, frame):
                samples[cue.title, measure].append(value)
        report(Status("Scoring cues", done, len(frames)))
    scores = [
        CueScore(*key, float((np.median if "median" in key[1] else np.mean)(values)), len(values))
        for key, values in samples.items()
    ]
    if not training:
        report(Status(f"There are no frames in {train}, so there is no probe."))
    for cue in cues if training else []:
        errors = probe_errors(
            cue,
            *((f.evenly_spaced(most), CueReader(dataset, [cue], f)) for f in (training, held_out)),
        )
        scores.append(
            CueScore(
                cue.title,
                "probe's gain over the mean depth map",
                1 - errors[0] / errors[1],
                len(frames),
            )
        )
    return split, sorted(scores, key=lambda each: [cue.title for cue in cues].index(each.cue))


def _samples(cue: Cue, stored: CueArrays, frame: Frame) -> Samples:
    if isinstance(cue, Overlap):
        objects, ranks = read_objects(stored), stored["ranks"]
        for near, far in ordered_pairs(objects, frame.depth):
            yield "pairs in the right order", float(ranks[near] < ranks[far])
    elif isinstance(cue, FamiliarSize) and has_instances(frame):
        yield from _masks_and_sizes(cue, stored, frame)
    elif isinstance(cue, Perspective):
        yield from _vanishing_point(stored, frame)


def ordered_pairs(objects: Objects, depth: Array) -> list[tuple[int, int]]:
    """Return the (nearer, farther) indices of overlapping objects that differ clearly in depth.

    `depth` is height x width, in any unit. Their medians must differ by more than a tenth.
    """
    measured = (depth > 0) & np.isfinite(depth)
    labels, depth = objects.labels[measured], depth[measured]
    pairs, medians = overlapping_pairs(objects), {}
    for k in np.unique(pairs).tolist():
        on_it = depth[labels == k + 1]
        medians[k] = np.median(on_it) if len(on_it) >= _FEWEST_POINTS else np.nan
    either_way = [*pairs.tolist(), *pairs[:, ::-1].tolist()]
    return [(a, b) for a, b in either_way if medians[a] * _CLEARLY_FARTHER < medians[b]]


def _masks_and_sizes(cue: FamiliarSize, stored: CueArrays, frame: Frame) -> Samples:
    found, (true, true_sizes) = read_objects(stored), recorded_objects(frame)
    shared = shared_pixels(found, true)
    overlaps = shared / (found.areas[:, None] + true.areas - shared)
    sizes = cue.values(found, stored)[1:]
    for k in np.flatnonzero(found.areas >= _VISIBLE * found.labels.size):
        best = overlaps[k].max(initial=0)
        yield "masks that match a recorded object", float(best >= _SAME_OBJECT)
        if best >= _SAME_OBJECT:
            yield "their IoU", best
            if sizes[k].min() > 0:
                ours, truth = [sizes[k, 0], *sorted(sizes[k, 1:])], true_sizes[overlaps[k].argmax()]
                yield (
                    "their sizes' median relative error",
                    np.abs(np.divide(ours, np.maximum(truth, 0.01)) - 1).mean(),
                )


def _vanishing_point(stored: CueArrays, frame: Frame) -> Samples:
    """A camera that moves along a street sees it vanish where it is heading, or came from."""
    table, camera, pose = frame.sequence.table, frame.intrinsics, frame.pose
    if pose is None or camera is None or table.rows < 2:
        return
    neighbour = table.read("pose", frame.row + 1 if frame.row + 1 < table.rows else frame.row - 1)
    heading = (neighbour[:3, 3] - pose[:3, 3]) @ pose[:3, :3]
    if neighbour[3, 3] != 1 or abs(heading[2]) < 1e-6:  # it was left out, or lies to the side
        return
    if not all(
        0 <= x < n
        for x, n in zip(project(heading, camera), frame.sequence.info.size[::-1], strict=True)
    ):
        return
    x, y = stored["point"]
    ray = np.array([(x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, 1])
    cosine = abs(ray @ heading) / np.linalg.norm(ray) / np.linalg.norm(heading)
    yield (
        "median degrees off the way ahead",
        180 if stored["fallback"] else np.degrees(np.arccos(min(1, cosine))),
    )


def probe_errors(
    cue: Cue, training: tuple[list[Frame], CueReader], held_out: tuple[list[Frame], CueReader]
) -> tuple[float, float]:
    """Return the mean absolute errors in log depth of a linear probe and of the mean depth map.

    The probe is a ridge regression from that map, the cue's channels and their products with it.
    It is fitted on `training` and scored on `held_out`, which are frames with their cue's reader.
    """
    logs = np.ma.stack([_log_depth(frame) for frame in training[0]])
    if not logs.count():
        raise DepthcueError(
            "The training frames have no depth, so the probe cannot be fitted.",
            "Score the cues on a data set whose training split has depth.",
        )
    # Lidar leaves places empty, so each is drawn a little towards the mean of all.
    mean_map = (logs.sum(axis=0).filled(0) + 0.1 * logs.mean()) / (logs.count(axis=0) + 0.1)

    def pixels(frames: list[Frame], stored: CueReader) -> tuple[Array, Array]:
        rows, residuals = [], []
        for frame in frames:
            log = _log_depth(frame)
            known = ~np.ma.getmaskarray(log)
            values = cue.to_map(stored(frame)[0], frame.sequence.info.size, _PROBE_GRID)[known]
            channels = np.c_[np.ones(len(values), np.float32), np.arcsinh(values)]
            rows.append(
                np.c_[channels, channels * (mean_map - mean_map.mean())[known, None].astype("f4")]
            )
            residuals.append((log - mean_map).data[known])
        return np.concatenate(rows), np.concatenate(residuals)

    features, wanted = pixels(*training)
    products = (features.T @ features).astype(float)
    weights = np.linalg.solve(
        products + np.diag(_RIDGE * products.diagonal() + 1e-9), features.T @ wanted
    )
    features, wanted = pixels(*held_out)
    return float(np.abs(features @ weights - wanted).mean()), float(np.abs(wanted).mean())


def _log_depth(frame: Frame) -> np.ma.MaskedArray:
    depth = frame.depth if frame.sequence.info.is_metric else scale_to_median(frame.depth, 1)
    return np.ma.masked_invalid(np.ma.log(resize_nearest(depth, _PROBE_GRID)))
