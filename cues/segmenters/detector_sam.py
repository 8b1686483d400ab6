"""A detector's boxes, turned into masks by SAM 2."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import clip_boxes_to_image, nms

from ...core.arrays import Array, Rgb, Size
from ...core.devices import batches_for, half_on_cuda, imagenet_batch, mixed_precision
from ...core.geometry import Window
from ...core.images import resize
from ...core.pretrained import load_weights, weights_digest
from ..base import CueInput
from .base import Objects

_DETECTOR_ZOOM, _SAM_ZOOM = 2, 3  # the largest upsampling factors
_MARGIN = 0.04  # around the objects, as a share of the frame's shorter side
_SAM_STRIDE = 32
_OUTSIDE = -10.0  # a mask's logit where SAM has not looked
_SAME_OBJECT = 0.85  # boxes with a higher IoU are duplicates
_COCO_GAPS = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}  # the unused ones among COCO's 91 ids
_GPU_BATCH = 8
_BOXES_AT_ONCE = 16


class DetectorWithSam:
    """Any transformers detector with any SAM 2. Its output must not change: runs rely on it."""

    def __init__(
        self, library: Any, detector: str, sam: str, confidence: float, device: torch.device
    ) -> None:
        self._processor = library.AutoImageProcessor.from_pretrained(
            detector, trust_remote_code=False
        )
        self._detector = load_weights(library.AutoModelForObjectDetection, detector)
        if (
            "sam2"
            not in library.AutoConfig.from_pretrained(sam, trust_remote_code=False).model_type
        ):
            raise ValueError(f"{sam} is not a SAM 2.")
        self._sam = load_weights(library.Sam2Model, sam)
        self.weights = weights_digest(self._detector, self._sam)
        names = self._detector.config.id2label
        self._names = {k: n for k, n in names.items() if len(names) != 91 or k not in _COCO_GAPS}
        self.classes = list(self._names.values())
        self._confidence, self._device = confidence, device
        for network in (self._detector, self._sam):
            network.to(self._device, memory_format=torch.channels_last)

    def __call__(self, subjects: Sequence[CueInput]) -> Iterator[Objects]:
        for batch in batches_for(self._device, subjects, _GPU_BATCH):
            images, size = [subject.rgb for subject in batch], batch[0].size
            for rgb, (boxes, names) in zip(images, self._detect(images, size), strict=True):
                yield Objects.of_masks(self._masks(rgb, boxes) if names else [], names, size)

    @torch.inference_mode()
    def _detect(self, images: list[Rgb], size: Size) -> list[tuple[Tensor, list[str]]]:
        usual, limit = self._processor.size, {}
        if usual.get("longest_edge"):
            shortest = min(usual["shortest_edge"], max(64, _DETECTOR_ZOOM * min(size)))
            limit["size"] = {"shortest_edge": shortest, "longest_edge": usual["longest_edge"]}
        pictures = [Image.fromarray(rgb) for rgb in images]
        inputs = self._processor(pictures, return_tensors="pt", **limit)
        pixels = inputs["pixel_values"].to(self._device, memory_format=torch.channels_last)
        with half_on_cuda(self._device):
            outputs = self._detector(pixels)
        found = []
        sizes = [size] * len(images)
        for each in self._processor.post_process_object_detection(outputs, self._confidence, sizes):
            boxes, labels = (
                clip_boxes_to_image(each["boxes"].float(), size),
                each["labels"].tolist(),
            )
            single = nms(boxes, each["scores"].float(), _SAME_OBJECT).tolist()
            kept = [k for k in single if labels[k] in self._names]
            found.append((boxes[kept], [self._names[labels[k]] for k in kept]))
        return found

    @torch.inference_mode()
    def _masks(self, rgb: Rgb, boxes: Tensor) -> Array:
        """Return a boolean mask for each box. SAM sees only the region that contains the boxes."""
        size, side = np.array(rgb.shape[:2]), self._sam.prompt_encoder.input_image_size
        shares = boxes / torch.tensor(size[::-1].tolist() * 2, device=self._device)
        corners, margin = shares.cpu().numpy().reshape(-1, 2)[:, ::-1], _MARGIN * size.min() / size
        low, high = (
            (corners.min(axis=0) - margin).clip(0),
            (corners.max(axis=0) + margin).clip(max=1),
        )
        square = np.minimum(side, _SAM_ZOOM * size.clip(_SAM_STRIDE)).astype(float)
        square *= min(1, math.sqrt(self._most_pixels(size) / np.prod((high - low) * square)))
        cells = np.rint(square / _SAM_STRIDE).astype(int)
        first, last = np.floor(low * cells).astype(int), np.ceil(high * cells).astype(int)
        part = Window.from_bounds(*zip(first * _SAM_STRIDE, last * _SAM_STRIDE, strict=True))
        height, width = (cells * _SAM_STRIDE).tolist()
        pixels = imagenet_batch(
            [part.extract(resize(rgb, (height, width)))], part[2:], self._device
        )

        masks = np.zeros((len(boxes), *size), bool)
        whole = np.full((height // 4, width // 4), _OUTSIDE, np.float32)
        window = Window(*(each // 4 for each in part)).extract(whole)
        found = self._logits(pixels, shares * side, first / cells, last / cells)
        for mask, logits in zip(masks, found, strict=True):
            window[:] = logits
            mask[:] = cv2.resize(whole, mask.shape[::-1]) > 0
        return masks

    def _most_pixels(self, size: Array) -> float:
        """Return SAM's pixel budget for a frame of this size. Its usual input has a million."""
        return 550_000

    def _logits(self, pixels: Tensor, boxes: Tensor, low: Array, high: Array) -> Iterator[Array]:
        """Run SAM on a part of its square input, which its own forward pass cannot do.

        `low` and `high` are the corners of that part, as fractions of the square.
        """
        fine, middle, coarse = self._encode(pixels)
        rows, columns = (
            start + (stop - start) * (torch.arange(n, device=self._device) + 0.5) / n
            for n, start, stop in zip(coarse.shape[2:], low.tolist(), high.tolist(), strict=True)
        )
        places = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)
        prompts, decoder = self._sam.prompt_encoder, self._sam.mask_decoder
        image = {
            "image_embeddings": (
                coarse + self._sam.no_memory_embedding.view(1, -1, 1, 1)
            ).contiguous(),
            "image_positional_embeddings": self._sam.shared_image_embedding(places).permute(
                2, 0, 1
            )[None],
            "high_resolution_features": [fine, middle],
            "dense_prompt_embeddings": prompts.no_mask_embed.weight.view(1, -1, 1, 1),
        }
        for some in boxes.split(_BOXES_AT_ONCE):
            sparse, _ = prompts(None, None, some[None], None)
            logits, *_ = decoder(sparse_prompt_embeddings=sparse, multimask_output=False, **image)
            yield from logits[0, :, 0].cpu().numpy()

    def _encode(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The maps that SAM's decoder reads, at strides of 4, 8 and 16."""
        with mixed_precision(self._device):
            encoded = self._sam.vision_encoder(pixels)
        fine, middle, coarse = (level.float() for level in encoded.fpn_hidden_states)
        return self._sam.mask_decoder.conv_s0(fine), self._sam.mask_decoder.conv_s1(middle), coarse
