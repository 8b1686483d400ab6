"""Saving tensors and JSON data in one safetensors file. Opening it runs no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .errors import DepthcueError
from .files import write_file

FORMAT_VERSION = 2  # of runs


class DamagedFileError(DepthcueError):
    """A tensor file cannot be parsed, or its checksum is wrong."""


def write_tensors(path: Path, tensors: Mapping[str, Tensor], data: dict[str, Any]) -> None:
    """Atomically write named tensors and JSON-compatible `data`, with a checksum of both."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"format_version": FORMAT_VERSION, **data})
    write_file(path, save(plain, {"depthcue": text, "crc32": _checksum(plain, text)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read the tensors (on the CPU) and the data that `write_tensors` wrote."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            # Copied, since Windows cannot replace a file that is still mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        data = json.loads(metadata["depthcue"])
        if metadata.get("crc32") not in (None, _checksum(tensors, metadata["depthcue"])):
            raise ValueError
    except SafetensorError, KeyError, ValueError:
        raise DamagedFileError(
            f"{path} is damaged, or was not written by depthcue.",
            "Check the path. If it is right, restore the file from a backup.",
        ) from None
    if data["format_version"] > FORMAT_VERSION:
        raise DepthcueError(
            f"{path} has format version {data['format_version']}; "
            f"this depthcue reads up to version {FORMAT_VERSION}.",
            "Upgrade depthcue.",
        )
    return tensors, data


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename each tensor from `name` to `prefix.name`."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def strip_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Select the tensors named `prefix.name`, and rename them to `name`."""
    start = f"{prefix}."
    return {k.removeprefix(start): v for k, v in tensors.items() if k.startswith(start)}


def _checksum(tensors: Mapping[str, Tensor], text: str) -> str:
    """safetensors has no checksum, so a flipped bit would silently change a weight."""
    checksum = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{tensor.dtype}{[*tensor.shape]}".encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)
