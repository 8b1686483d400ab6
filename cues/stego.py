"""STEGO's head (Hamilton et al. 2022): a linear and a two-layer map of ViT features, added."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.arrays import Array
from ..core.errors import DepthcueError

# Our layers, by their names in the published checkpoints.
_PUBLISHED = {"linear": "net.cluster1.0", "hidden": "net.cluster2.0", "output": "net.cluster2.2"}


def code(head: Mapping[str, Tensor], features: Tensor, for_hidden: Tensor | None = None) -> Tensor:
    """Features lie along the last axis. Training gives each branch its own dropout."""

    def layer(name: str, x: Tensor) -> Tensor:
        return F.linear(x, head[f"{name}_weight"], head[f"{name}_bias"])

    hidden = layer("hidden", features if for_hidden is None else for_hidden).relu()
    return layer("linear", features) + layer("output", hidden)


def read_checkpoint(path: Path) -> dict[str, Array]:
    """The head's tensors. The objects that are pickled beside them become inert stand-ins."""
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Inert, name) for name in names]):
            tensors = torch.load(path, "cpu", weights_only=True)["state_dict"]
        return {
            f"{ours}_{part}": tensors[f"{theirs}.{part}"].float().squeeze().numpy()
            for ours, theirs in _PUBLISHED.items()
            for part in ("weight", "bias")
        }
    except OSError, ValueError, RuntimeError, KeyError, TypeError, pickle.UnpicklingError:
        raise DepthcueError(
            f"{path} is missing, damaged, or no checkpoint of STEGO.",
            "Name its published cocostuff27_vit_base_5.ckpt, or train a head: `cues fit stego`.",
        ) from None


class _Inert:
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass
