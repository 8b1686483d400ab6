"""Augmented views with a fixed number of patches, for a vision transformer."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ...core.arrays import Size
from ...cues.base import CueArrays
from ...cues.inputs import Inputs
from ...datasets import Frame
from ...models.preprocessing import Preprocessing
from ..recipe import Augmentation
from . import augmentation
from .samples import Sample

_PLAIN = 0.3  # the share of views without zoom or rotation, as in prediction
_WIDER, _TALLER = 0.2, 0.05  # the shares of views with another aspect ratio
_TILT = 0.5  # limits vertical panning, so that the horizon moves less


@dataclass(frozen=True)
class RandomViews:
    """Draws views of a frame with a random aspect ratio, zoom, rotation and colours."""

    preprocessing: Preprocessing
    settings: Augmentation

    def sizes(self, frame: Size) -> list[Size]:
        """Return the sizes that a view of such a frame can have: original, wider and taller."""
        return [self.preprocessing.size_for(shape) for shape in self._shapes(frame)]

    def sample(
        self,
        frame: Frame,
        inputs: Inputs,
        stored: list[CueArrays],
        random: np.random.Generator,
        mirrored: bool,
    ) -> Sample:
        """Draw one view of the frame. `stored` holds its encoded cues."""
        settings, original = self.settings, frame.sequence.info.size
        shape = self._shapes(original)[random.choice(3, p=[1 - _WIDER - _TALLER, _WIDER, _TALLER])]
        size, is_plain = self.preprocessing.size_for(shape), random.random() < _PLAIN
        # Never upsample, or the network could infer the zoom from the blur.
        most = 1 if is_plain else max(1, min(settings.zoom or 1, shape[0] / size[0]))
        shown = np.divide(shape, most ** random.random())  # rows and columns of the frame
        down, across = (1 - shown / original) * random.uniform(-1, 1, 2) * (_TILT, 1)
        angle = math.radians(random.uniform(-1, 1) * settings.rotation)
        angle *= not is_plain and random.random() < settings.rotation_chance
        rotation = augmentation.rotation_matrix(angle)
        flip = -1 if mirrored and settings.mirror else 1
        linear = rotation * (flip * shown[1], shown[0]) / [[original[1]], [original[0]]]

        rows, columns = np.rint(np.multiply(size, original) / shown).astype(int).tolist()
        image = augmentation.random_degradation(
            self.preprocessing.resized(frame.rgb, (rows, columns)), settings, random
        )
        if (colours := augmentation.random_colours(settings, random)) is not None:
            levels = torch.arange(256.0).view(1, 256, 1)  # a lookup table avoids a power per pixel
            image = cv2.LUT(
                image, augmentation.apply_colours(levels, colours).round().byte().numpy()
            )  # type: ignore[assignment]
        zoom = size[0] / shown[0] * original[0] / self.preprocessing.size_for(original)[0]
        return Sample(
            frame,
            inputs.decode_maps(image, stored, original),
            torch.from_numpy(frame.valid_depth),
            np.c_[linear, (across, down)],
            size,
            None,
            self.preprocessing.focal_ratio(original, frame.focal) * float(zoom),
        )

    def _shapes(self, frame: Size) -> list[Size]:
        """Return the frame's size and two crops of it, with aspect ratios between 1 and 3.5."""
        (height, width), most = frame, self.settings.aspect
        lower = min(height, max(round(height / most), round(width / 3.5)))
        narrower = min(width, max(round(width / most), height))
        return [frame, (lower, width), (height, narrower)]
