"""A frozen vision transformer that turns images into patch features."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..core.arrays import Array, Rgb, Size
from ..core.devices import batches_for, has_bfloat16, imagenet_batch
from ..core.pretrained import load_once, load_weights, using_transformers, weights_digest

_GPU_BATCH = 16


class Backbone:
    """The first blocks of DINO, DINOv2 or a similar transformers ViT, by Hub name or folder."""

    def __init__(self, name: str, share_of_blocks: float, device: torch.device) -> None:
        with using_transformers(
            name, "pass a folder that contains a ViT with --set R.backbone=FOLDER"
        ) as library:
            config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if not config.model_type.startswith(("dinov2", "dinov3_vit", "vit")):
                raise ValueError("it is not a plain vision transformer such as DINO or DINOv2.")
            config.num_hidden_layers = math.ceil(config.num_hidden_layers * share_of_blocks)
            options = {"config": config, "attn_implementation": "sdpa"}
            self.network = load_weights(library.AutoModel, name, **options)
        self.patch_size: int = config.patch_size
        self.width: int = config.hidden_size
        self.weights = weights_digest(self.network)

        self.device = device
        self.dtype = torch.bfloat16 if has_bfloat16(self.device) else torch.float32
        if self.device.type == "cuda":
            self.dtype = torch.float16  # what these networks were trained in
        # Only the linear layers use low precision, because the residual stream has outliers.
        for layer in self.network.to(self.device).modules():
            if isinstance(layer, torch.nn.Linear):
                layer.to(self.dtype)

    def features(self, images: Sequence[Rgb], grid: Size) -> Iterator[Tensor]:
        """Resize each image to `grid` patches, and yield float32 rows x columns x features."""
        for batch in batches_for(self.device, images, _GPU_BATCH):
            yield from self._forward(batch, grid)

    def tensor(self, array: Array) -> Tensor:
        """Copy an array to the backbone's device."""
        return torch.tensor(array, device=self.device)

    @torch.no_grad()
    def _forward(self, images: Sequence[Rgb], grid: Size) -> Tensor:
        size = grid[0] * self.patch_size, grid[1] * self.patch_size
        # The original DINO interpolates its position embedding only when asked to.
        is_first_dino = self.network.config.model_type == "vit"
        asked = {"interpolate_pos_encoding": True} if is_first_dino else {}
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            tokens = self.network(imagenet_batch(images, size, self.device), **asked)[0]
        patches: Tensor = tokens[:, -grid[0] * grid[1] :]  # class and register tokens come first
        return patches.float().unflatten(1, grid)


load_backbone = load_once(Backbone)
