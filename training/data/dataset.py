"""A PyTorch `Dataset` of frames and their stored cues, for your own training loop."""

import math
from typing import Any

import torch
from torch.utils.data import Dataset

from ...core.arrays import Size
from ...core.images import resize
from ...cues.inputs import AffineSampler, Inputs, window_view
from ...cues.storage import CueReader
from ...datasets import open_dataset
from ...datasets.store import Location


class DepthDataset(Dataset[dict[str, Any]]):
    """A split of a data set, for any DataLoader, with or without workers.

    `inputs` are letters: I for the image, then cues that have been extracted. With a `size`, as
    (height, width), every frame is resized to it, so that frames of any size share a batch.

    A sample holds:

    - "inputs": float32, C x H x W. The image runs from 0 to 255, and each cue has its own units.
    - "depth": float32, 1 x H x W. It is 0 wherever "valid" is false.
    - "valid" and "sky": bool, 1 x H x W. Holes, sky and the border of a frame are not valid.
    - "is_metric": whether depth is in metres, as opposed to having an unknown scale.
    - "focal": the vertical focal length in pixels of the sample, or NaN if it is unknown.
    - "id": the frame's name in the data set.
    """

    def __init__(
        self, dataset: Location, split: str = "train", inputs: str = "I", size: Size | None = None
    ) -> None:
        store = open_dataset(dataset)
        self.frames, self.inputs = store.frames(split), Inputs.of_dataset(inputs, store)
        self._cues, self._size = CueReader(store, self.inputs.cues, self.frames), size

    @property
    def channels(self) -> int:
        return self.inputs.channels

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> dict[str, Any]:
        frame = self.frames[index]
        original = frame.sequence.info.size
        size = self._size or original
        sampler = AffineSampler(window_view(original, 0, 0, original), size, torch.device("cpu"))
        image, *cues = self.inputs.decode_maps(resize(frame.rgb, size), self._cues(frame), original)
        channels = [image.values.float()] * self.inputs.image + [sampler.sample([c]) for c in cues]
        depth = sampler.nearest(torch.from_numpy(frame.valid_depth))[None]
        sky = depth.isinf()
        return {
            "inputs": torch.cat(channels, -1).permute(2, 0, 1),
            "depth": depth.masked_fill_(sky, 0),
            "valid": depth > 0,
            "sky": sky,
            "is_metric": frame.sequence.info.is_metric,
            "focal": (frame.focal or math.nan) * size[0] / original[0],
            "id": frame.id,
        }
