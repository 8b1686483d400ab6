"""Networks that find objects and their masks in one pass."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.models import detection

from ...core.devices import batches_for, half_on_cuda
from ...core.errors import DepthcueError
from ...core.pretrained import load_weights, weights_digest
from ..base import CueInput
from .base import Objects

_GPU_BATCH = 8


class MaskRcnn:
    """Mask R-CNN from torchvision, which the thesis used."""

    def __init__(self, confidence: float, device: torch.device) -> None:
        published = detection.MaskRCNN_ResNet50_FPN_V2_Weights.COCO_V1
        try:
            tensors = published.get_state_dict(progress=False, weights_only=True)
        except (OSError, RuntimeError) as error:
            raise DepthcueError(
                f"Cannot load Mask R-CNN's weights from {published.url}: {error}",
                f"Download that file into {torch.hub.get_dir()}/checkpoints, or use --segmenter "
                "detr-sam.",
            ) from None
        self._network = detection.maskrcnn_resnet50_fpn_v2(box_score_thresh=confidence).eval()
        self._network.load_state_dict(tensors)
        self.weights = weights_digest(self._network)
        self._names: list[str] = published.meta["categories"]  # by id: 91, with gaps
        self.classes = [name for name in self._names[1:] if name != "N/A"]
        self._device = device
        self._network.to(self._device)

    def __call__(self, subjects: Sequence[CueInput]) -> Iterator[Objects]:
        for batch in batches_for(self._device, subjects, _GPU_BATCH):
            images = [
                torch.tensor(s.rgb.copy()).to(self._device).permute(2, 0, 1) / 255 for s in batch
            ]
            with torch.inference_mode(), half_on_cuda(self._device):
                results = self._network(images)
            for found in results:
                names = [self._names[label] for label in found["labels"].tolist()]
                real = [k for k, name in enumerate(names) if name in self.classes]
                masks = (found["masks"][real, 0] > 0.5).cpu().numpy()
                yield Objects.of_masks(masks, [names[k] for k in real], batch[0].size)


class TransformersSegmenter:
    """An instance, panoptic or semantic model. A semantic one gives one object for each class."""

    def __init__(
        self,
        library: Any,
        name: str,
        architecture: str,
        confidence: float,
        task: str | None,
        device: torch.device,
    ) -> None:
        if not hasattr(library, architecture):
            raise ValueError(f"transformers has no {architecture}.")
        network = load_weights(getattr(library, architecture), name)
        processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        self.weights = weights_digest(network)
        self.classes = [name.strip() for _, name in sorted(network.config.id2label.items())]
        self._device = device
        parts = {"image_processor": processor}
        if network.config.model_type == "oneformer":  # it is told its task in words
            tokenizer = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            # It uses the token ids as values, and was trained with 0 as padding.
            tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
            parts["tokenizer"] = tokenizer
        self._pipeline = library.pipeline("image-segmentation", network, device=device, **parts)
        self._options = {"subtask": task, "threshold": confidence}

    def __call__(self, subjects: Sequence[CueInput]) -> Iterator[Objects]:
        for batch in batches_for(self._device, subjects, _GPU_BATCH):
            images = [Image.fromarray(subject.rgb) for subject in batch]
            for found in self._pipeline(images, batch_size=len(batch), **self._options):
                masks = [np.asarray(each["mask"]) > 0 for each in found]
                yield Objects.of_masks(
                    masks, [each["label"].strip() for each in found], batch[0].size
                )
