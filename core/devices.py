"""Where networks run, and in what precision."""

import torch

from .errors import DepthcueError


def pick_device(name: str | None = None) -> torch.device:
    """The device of that name, or the best one here."""
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if name is None:
        return best
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError):  # the latter from a build without CUDA
        raise DepthcueError(
            f"There is no device {name!r} here.", f"Use {best.type!r}, or leave out --device."
        ) from None


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where it is fast. It has float32's range, so the loss needs no scaling."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
