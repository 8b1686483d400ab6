"""STEGO's head (Hamilton et al. 2022): a linear and a two-layer map of ViT features, added."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor
from torch.nn import functional as F

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.torch_files import READ_ERRORS, read_torch_file

# Our layers, by their names in the published checkpoints.
_PUBLISHED = {"linear": "net.cluster1.0", "hidden": "net.cluster2.0", "output": "net.cluster2.2"}


def apply_head(
    head: Mapping[str, Tensor], features: Tensor, for_hidden: Tensor | None = None
) -> Tensor:
    """Features lie along the last axis. Training gives each branch its own dropout."""

    def layer(name: str, x: Tensor) -> Tensor:
        return F.linear(x, head[f"{name}_weight"], head[f"{name}_bias"])

    hidden = layer("hidden", features if for_hidden is None else for_hidden).relu()
    return layer("linear", features) + layer("output", hidden)


def read_checkpoint(path: Path) -> dict[str, Array]:
    """The head's tensors."""
    try:
        tensors = read_torch_file(path)["state_dict"]
        return {
            f"{ours}_{part}": tensors[f"{theirs}.{part}"].float().squeeze().numpy()
            for ours, theirs in _PUBLISHED.items()
            for part in ("weight", "bias")
        }
    except READ_ERRORS:
        raise DepthcueError(
            f"{path} is missing, damaged, or no checkpoint of STEGO.",
            "Name its published cocostuff27_vit_base_5.ckpt, or train a head: `cues fit stego`.",
        ) from None
