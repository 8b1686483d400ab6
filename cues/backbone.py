"""A frozen vision transformer that turns images into patch features."""

import hashlib
import math
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from ..core.arrays import Array, Rgb, Size
from ..core.devices import has_bfloat16, pick_device
from ..core.errors import DepthcueError
from ..core.images import resize

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255
_GPU_BATCH = 16
_loading = threading.Lock()


class Backbone:
    """The first blocks of DINO, DINOv2 or their kin from transformers, by hub name or folder."""

    def __init__(self, name: str, share_of_blocks: float) -> None:
        self.network = _load(name, share_of_blocks).eval().requires_grad_(False)
        self.patch_size: int = self.network.config.patch_size
        digest = hashlib.sha256()
        # Sorted by content, so that a release of transformers may rename or reorder them.
        for part in sorted(
            hashlib.sha256(p.numpy().data).digest() for p in self.network.parameters()
        ):
            digest.update(part)
        self.weights = digest.hexdigest()[:12]

        self.device = pick_device()
        self.dtype = torch.bfloat16 if has_bfloat16(self.device) else torch.float32
        if self.device.type == "cuda":
            self.dtype = torch.float16  # what these networks were trained in
        # Only the products are in low precision: the residual stream has outliers.
        for layer in self.network.to(self.device).modules():
            if isinstance(layer, torch.nn.Linear):
                layer.to(self.dtype)

    def features(self, images: Sequence[Rgb], grid: Size) -> Iterator[Array]:
        """For each image, resized to `grid` patches: float32, rows x columns x features."""
        size = grid[0] * self.patch_size, grid[1] * self.patch_size
        batch = 1 if self.device.type == "cpu" else _GPU_BATCH  # a CPU gains nothing from more
        for start in range(0, len(images), batch):
            pixels = np.stack([resize(rgb, size) for rgb in images[start : start + batch]])
            yield from self._forward(pixels, grid)

    @torch.inference_mode()
    def _forward(self, pixels: Array, grid: Size) -> Array:
        mean, std = (torch.from_numpy(x).to(self.device) for x in (_IMAGENET_MEAN, _IMAGENET_STD))
        batch = ((torch.from_numpy(pixels).to(self.device) - mean) / std).permute(0, 3, 1, 2)
        # The first DINO fits its position table to another size only when it is asked to.
        asked = (
            {"interpolate_pos_encoding": True} if self.network.config.model_type == "vit" else {}
        )
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            tokens = self.network(batch, **asked).last_hidden_state
        patches = tokens[:, -grid[0] * grid[1] :]  # class and register tokens come first
        return np.asarray(patches.float().unflatten(1, grid).cpu())


def load_backbone(name: str, share_of_blocks: float) -> Backbone:
    """Loaded once a process, also where a worker has several threads."""
    with _loading:
        return _cached_backbone(name, share_of_blocks)


_cached_backbone = cache(Backbone)


def _load(name: str, share_of_blocks: float) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # The name may come from somebody else's run or data set, so it must bring no code.
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not config.model_type.startswith(("dinov2", "dinov3_vit", "vit")):
            raise ValueError("it is not a plain vision transformer, as DINO and DINOv2 are.")
        config.num_hidden_layers = math.ceil(config.num_hidden_layers * share_of_blocks)
        network, notes = transformers.AutoModel.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            attn_implementation="sdpa",
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
        )
        # DINO's checkpoints have no pooler, which we do not use.
        if any(not key.startswith("pooler.") for key in notes["missing_keys"]):
            raise ValueError("some of its weights are missing.")
    except (OSError, ValueError) as error:
        raise DepthcueError(
            f"Cannot load the backbone {name}: {str(error).splitlines()[0]}",
            "Check the name and the connection to huggingface.co, or name a folder that holds "
            "the model as safetensors: --set R.backbone=FOLDER.",
        ) from None
    if network.config.model_type == "vit":
        network.pooler = None  # its random weights would change the fingerprint
    return network
