"""Cue O: which objects stand in front of which."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import cv2
import numpy as np
from pydantic import Field

from ...core.arrays import Array, Rgb, Size
from ...core.pretrained import absolute_if_path, file_digest
from ...core.progress import Report, Status
from ...datasets import Frames
from ...datasets.leaks import UsedFrames
from ..base import CueArrays, CueInput
from ..model_paths import candidate_paths, load_matching
from ..relative_size import RelativeSize
from ..segmentation import ObjectCue, read_objects
from ..segmenters import Objects
from ..segmenters.base import MOST_OBJECTS
from .depth_probe import fit_probe, object_log_depths
from .inpainting import growth_order, load_inpainter

if TYPE_CHECKING:
    from ..backbone import Backbone

# The weights of `contour_evidence`, alone and beside the probe's difference in log depth.
# Both were chosen on training and validation frames (docs/cues.md).
_CONTOUR_WEIGHTS = 1.0, 0.1, 0.05, 0.5
_WEIGHTS_BESIDE_PROBE = 0.15, 0.05, 0.03, 0.05
_FIT_FRAMES = 128


@dataclass(frozen=True)
class Overlap(ObjectCue):
    """1 for an object that nothing hides, one more for each layer behind, 0 for the background.

    The method `learned` needs a fit on frames with depth. Without one it orders as `contours` does.
    """

    letter = "O"
    name = "overlap"
    channels = 1
    version = 1
    is_stored = True

    method: Literal["learned", "contours", "inpainting", "lower-box"] = "learned"
    inpainter: str | None = None  # an ONNX file; without one, OpenCV inpaints
    backbone: str = RelativeSize.backbone  # the ViT whose features `learned` reads
    probe_patches: Annotated[int, Field(ge=4, le=10_000)] = 160  # how many it sees in a frame

    @property
    def runs_network(self) -> bool:
        return self.method == "inpainting" or self.has_probe

    @property
    def has_probe(self) -> bool:
        """Whether it has been fitted on frames with depth."""
        return self.fit is not None and "probe" in self.fit.arrays

    @property
    def awaits_fit(self) -> bool:
        return self.method == "learned" and not self.has_probe

    def prepared(self) -> Self:
        inpainter = self.inpainter and absolute_if_path(self.inpainter)
        cue = replace(self, inpainter=inpainter, backbone=absolute_if_path(self.backbone))
        return ObjectCue.prepared(cue)

    def stand_ins(self) -> dict[str, Any]:
        return super().stand_ins() | {"inpainter": None, "backbone": Overlap.backbone}

    def look_up(self, classes: list[str]) -> dict[str, Array]:
        if not self.inpainter:
            return {}
        return {"inpainter": _as_bytes(file_digest(Path(self.inpainter)))}

    def fitted_on(self, frames: Frames, report: Report) -> Self:
        sample = _fit_sample(frames)
        if not sample:
            report(Status("There are no training frames with depth, so O uses `contours`."))
            return replace(self, method="contours")
        backbone = self._load_backbone()
        probe = fit_probe(backbone, list(sample), self.probe_patches, report)
        # Only the pictures that it read are recorded, since every worker's task carries them.
        pictures = UsedFrames.from_frames(sample).pictures
        arrays = {"probe": probe, "backbone": _as_bytes(backbone.weights)}
        return self._with_probe(arrays, UsedFrames(frozenset(frames.scenes), pictures))

    def was_fitted_on(self, frames: Frames) -> bool:
        """The probe learns from depth, so other frames of the same scenes give another fit."""
        if not (self.has_probe and self.scenes == frames.scenes):
            return False
        sample = UsedFrames.from_frames(_fit_sample(frames))
        ours, theirs = (
            {row.tobytes() for rows in each.pictures.values() for row in rows}
            for each in (self.seen, sample)
        )
        return ours == theirs

    def with_fit_of(self, earlier: Self) -> Self | None:
        is_alike = earlier.has_probe and earlier.probe_patches == self.probe_patches
        if is_alike and earlier._digest_of("backbone") == self._load_backbone().weights:
            return replace(self.with_probe_of(earlier), backbone=self.backbone)
        return None

    def with_probe_of(self, other: Overlap) -> Self:
        """This cue's own masks, ordered by the probe that `other` has been fitted with."""
        assert other.fit
        cue = replace(
            self, method="learned", backbone=other.backbone, probe_patches=other.probe_patches
        )
        return cue._with_probe({k: other.fit.arrays[k] for k in ("probe", "backbone")}, other.seen)

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        return [{"ranks": self._ranks(subject)} for subject in subjects]

    def empty(self, size: Size) -> CueArrays:
        return {"ranks": np.zeros(MOST_OBJECTS, np.uint8)}

    def values(self, objects: Objects, stored: CueArrays) -> Array:
        return np.append(0, stored["ranks"][: len(objects.names)])

    def _ranks(self, subject: CueInput) -> Array:
        objects = read_objects(subject.source)
        pairs = overlapping_pairs(objects)
        evidence = self._evidence(subject.rgb, objects, pairs) if len(pairs) else np.zeros(0)
        surest_first = [k for k in np.argsort(-np.abs(evidence), kind="stable") if evidence[k]]
        edges = [pairs[k] if evidence[k] > 0 else pairs[k][::-1] for k in surest_first]
        ranks = layer_ranks(len(objects.names), edges)
        return np.pad(ranks, (0, MOST_OBJECTS - len(ranks)))

    def _evidence(self, rgb: Rgb, objects: Objects, pairs: Array) -> Array:
        """A number for each pair: positive if its first object is in front, and larger if surer."""
        first, second = pairs.T
        if self.method == "inpainting":
            inpaint = load_inpainter(self.inpainter, self._digest_of("inpainter"))
            return growth_order(rgb, objects, pairs, self.source.load(), inpaint)
        if self.method == "lower-box":
            return objects.boxes[first, 2] - objects.boxes[second, 2]
        contours = contour_evidence(objects, pairs)
        if not (self.fit and self.has_probe and self.method == "learned"):
            return contours @ _CONTOUR_WEIGHTS
        depths = object_log_depths(
            self._load_backbone(), self.fit.arrays["probe"], self.probe_patches, rgb, objects
        )
        return depths[second] - depths[first] + contours @ _WEIGHTS_BESIDE_PROBE

    def _with_probe(self, arrays: dict[str, Array], seen: UsedFrames) -> Self:
        cue = self.prepared()
        assert cue.fit
        return replace(cue, fit=replace(cue.fit, arrays=cue.fit.arrays | arrays, seen=seen))

    def _digest_of(self, network: str) -> str | None:
        """Of the inpainter's or the backbone's weights, if the fit has recorded them."""
        saved = self.fit.arrays.get(network) if self.fit else None
        return None if saved is None else bytes(saved).decode()

    def _load_backbone(self) -> Backbone:
        """R's blocks of it, so that a process which computes both cues holds one copy."""
        from ...core.devices import pick_device  # the other methods never import torch
        from ..backbone import load_backbone

        def load(place: str) -> Backbone:
            return load_backbone(place, RelativeSize.share_of_blocks, pick_device(self.device))

        name, digest = self.backbone, self._digest_of("backbone")
        if digest is None:
            return load(name)
        return load_matching(name, candidate_paths(name), load, lambda net: net.weights == digest)


def _fit_sample(frames: Frames) -> Frames:
    """Pick the training frames that the probe learns from."""
    return frames.with_depth().subsample(_FIT_FRAMES)


def _as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def overlapping_pairs(objects: Objects) -> Array:
    """The pairs of objects whose boxes overlap or touch, as pairs x 2 indices into `objects`."""
    boxes = objects.boxes
    reaches = (boxes[:, None, :2] <= boxes[:, 2:]).all(axis=-1)
    return np.argwhere(np.triu(reaches & reaches.T, 1))


def contour_evidence(objects: Objects, pairs: Array) -> Array:
    """Four signs that the first object of each pair is in front: pairs x 4, each from -1 to 1.

    It meets the ground lower down. It takes a bite out of the other's convex hull. It is larger.
    It lies farther from the middle of the picture, towards which rows of things recede.
    """
    boxes, areas = objects.boxes, objects.areas
    # How many pixels of each column's object lie in the convex hull of each row's.
    bites = np.zeros((len(boxes), len(boxes)))
    for k in np.unique(pairs):
        top, left, bottom, right = boxes[k]
        window = objects.labels[top:bottom, left:right]
        hull = (window == k + 1).astype(np.uint8)
        outlines, _ = cv2.findContours(hull, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), (1,))
        bites[k] = np.bincount(window[hull > 0], minlength=len(boxes) + 1)[1:]
    a, b = pairs.T
    heights, middle = boxes[:, 2] - boxes[:, 0], np.divide(objects.labels.shape, 2)
    scale = np.minimum(heights[a], heights[b])
    is_grounded = np.maximum(boxes[a, 2], boxes[b, 2]) > middle[0]  # lamps hang above the horizon
    lower = np.tanh(4 * (boxes[a, 2] - boxes[b, 2]) / scale) * is_grounded
    offsets = np.abs((boxes[:, :2] + boxes[:, 2:]) / 2 - middle).sum(axis=1)
    outer = np.tanh((offsets[a] - offsets[b]) / scale)
    noise = 0.1 * np.minimum(areas[a], areas[b])  # a mask's ragged edge nibbles too
    bite = (bites[b, a] - bites[a, b]) / (bites[b, a] + bites[a, b] + noise)
    return np.column_stack([lower, bite, np.tanh(np.log(areas[a] / areas[b])), outer])


def layer_ranks(count: int, edges: Iterable[Sequence[int] | Array]) -> Array:
    """The uint8 rank of each of `count` objects in the thesis's order graph; 1 is in front.

    An edge (a, b) says that a hides b. One that would close a cycle is dropped, so give the
    surest edges first.
    """
    behind = np.eye(count, dtype=bool)  # each row: an object, and all that lie behind it
    for front, back in edges:
        if not behind[back, front]:
            behind[behind[:, front]] |= behind[back]
    ranks = np.zeros(count, np.uint8)
    for k in np.argsort(behind.sum(axis=0)):  # those in front have fewer before them
        ranks[k] = ranks[behind[:, k]].max() + 1
    return ranks
