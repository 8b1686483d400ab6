"""Where networks run, and in what precision."""

import os
from collections.abc import Sequence

import numpy as np
import torch

from .arrays import Rgb, Size
from .errors import DepthcueError
from .images import resize

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def named_device(name: str | None) -> str | None:
    """DEPTHCUE_DEVICE is the user's own default. Nothing here sets it."""
    return name or os.environ.get("DEPTHCUE_DEVICE") or None


def pick_device(name: str | None = None) -> torch.device:
    """The device of that name; or the one that DEPTHCUE_DEVICE names; or the best one here."""
    name = named_device(name)
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if not name:
        return best
    try:
        return torch.empty(0, device=name).device
    except RuntimeError, AssertionError:  # the latter from a build without CUDA
        raise DepthcueError(
            f"There is no device {name!r} here.", f"Use {best.type!r}, or leave out --device."
        ) from None


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def needs_loss_scaling(device: torch.device) -> bool:
    """Older GPUs have float16 only, in which small gradients vanish."""
    return device.type == "cuda" and not has_bfloat16(device)


def mixed_precision(device: torch.device) -> torch.autocast:
    if needs_loss_scaling(device):
        return half_on_cuda(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def half_on_cuda(device: torch.device) -> torch.autocast:
    """For frozen networks that give coordinates, which bfloat16 would round by several pixels."""
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


def batch_size_on(device: torch.device, on_a_gpu: int = 8) -> int:
    """A CPU gains nothing from more than one image at a time."""
    return 1 if device.type == "cpu" else on_a_gpu


def batches_for[Item](
    device: torch.device, items: Sequence[Item], size: int
) -> list[Sequence[Item]]:
    step = batch_size_on(device, size)
    return [items[start : start + step] for start in range(0, len(items), step)]


def imagenet_batch(images: Sequence[Rgb], size: Size, device: torch.device) -> torch.Tensor:
    """Images at one size, normalised as most pretrained networks expect, with channels last."""
    pixels = torch.from_numpy(np.stack([resize(rgb, size) for rgb in images])).to(device)
    mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device) * 255
    return ((pixels - mean) / deviation).permute(0, 3, 1, 2)
