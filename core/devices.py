"""Choosing the device that networks run on, and their numeric precision."""

import os
from collections.abc import Sequence

import numpy as np
import torch

from .arrays import Rgb, Size
from .errors import DepthcueError
from .images import resize

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TINY_INPUT_PIXELS = 16_000


def named_device(name: str | None) -> str | None:
    """Return `name`, or else the user's default in the DEPTHCUE_DEVICE environment variable."""
    return name or os.environ.get("DEPTHCUE_DEVICE") or None


def pick_device(name: str | None = None) -> torch.device:
    """Return the named device, or the one in DEPTHCUE_DEVICE, or the best one available."""
    name = named_device(name)
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if not name:
        return best
    try:
        return torch.empty(0, device=name).device
    except RuntimeError, AssertionError:  # a build without CUDA raises AssertionError
        raise DepthcueError(
            f"There is no device {name!r} on this machine.",
            f"Pass --device {best.type}, or leave the option out.",
        ) from None


def has_bfloat16(device: torch.device) -> bool:
    """Whether this device computes in bfloat16 natively. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)  # Ampere and later
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def needs_loss_scaling(device: torch.device) -> bool:
    """Whether this is an older GPU that has only float16, in which small gradients underflow."""
    return device.type == "cuda" and not has_bfloat16(device)


def mixed_precision(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 where the device has it, and to float16 on older GPUs."""
    if needs_loss_scaling(device):
        return half_on_cuda(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def half_on_cuda(device: torch.device) -> torch.autocast:
    """Autocast to float16 on a GPU, and do nothing elsewhere.

    Use it for frozen networks that output coordinates, which bfloat16 would round by several
    pixels.
    """
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


def batch_size_on(device: torch.device, size: int = 8, inputs: Size | None = None) -> int:
    """Return the batch size for inference: `size` where batching is faster, and otherwise 1.

    On a CPU, it is faster only if the `inputs` are so small that most of a pass goes to reading the
    weights.
    """
    is_tiny = inputs is not None and inputs[0] * inputs[1] <= _TINY_INPUT_PIXELS
    return size if is_tiny or device.type != "cpu" else 1


def batches_for[Item](
    device: torch.device, items: Sequence[Item], size: int
) -> list[Sequence[Item]]:
    """Cut `items` into batches of `size` on a GPU, and of one item on a CPU."""
    step = batch_size_on(device, size)
    return [items[start : start + step] for start in range(0, len(items), step)]


def imagenet_batch(images: Sequence[Rgb], size: Size, device: torch.device) -> torch.Tensor:
    """Resize uint8 RGB images to `size` and normalise them with ImageNet's mean and deviation.

    Returns a float32 tensor of N x 3 x height x width, in channels-last memory format.
    """
    pixels = torch.from_numpy(np.stack([resize(rgb, size) for rgb in images])).to(device)
    mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device) * 255
    return ((pixels - mean) / deviation).permute(0, 3, 1, 2)
