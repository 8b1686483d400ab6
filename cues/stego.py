"""STEGO's head (Hamilton et al. 2022): the sum of a linear and a two-layer map of ViT features."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor
from torch.nn import functional as F

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.torch_files import READ_ERRORS, read_torch_file

# The key prefix of each layer in the published checkpoints.
_PUBLISHED = {"linear": "net.cluster1.0", "hidden": "net.cluster2.0", "output": "net.cluster2.2"}


def apply_head(
    head: Mapping[str, Tensor], features: Tensor, for_hidden: Tensor | None = None
) -> Tensor:
    """Map ... x C features to codes. In training, `for_hidden` has the second branch's dropout."""

    def layer(name: str, x: Tensor) -> Tensor:
        return F.linear(x, head[f"{name}_weight"], head[f"{name}_bias"])

    hidden = layer("hidden", features if for_hidden is None else for_hidden).relu()
    return layer("linear", features) + layer("output", hidden)


def read_checkpoint(path: Path) -> dict[str, Array]:
    """Read the head's weights from a published checkpoint, without running any code from it."""
    try:
        tensors = read_torch_file(path)["state_dict"]
        return {
            f"{ours}_{part}": tensors[f"{theirs}.{part}"].float().squeeze().numpy()
            for ours, theirs in _PUBLISHED.items()
            for part in ("weight", "bias")
        }
    except READ_ERRORS:
        raise DepthcueError(
            f"{path} is missing, damaged or not a STEGO checkpoint.",
            "Use the published cocostuff27_vit_base_5.ckpt, or train a head with `depthcue cues "
            "fit stego`.",
        ) from None
