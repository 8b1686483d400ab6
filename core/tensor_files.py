"""Tensors and plain data in one safetensors file, so that opening it runs no code."""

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
    pass


def write_tensors(path: Path, tensors: Mapping[str, Tensor], data: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"format_version": FORMAT_VERSION, **data})
    write_file(path, save(plain, {"depthcue": text, "crc32": _checksum(plain, text)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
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
            "If it is depthcue's, restore it from a copy. Otherwise, check the path.",
        ) from None
    if data["format_version"] > FORMAT_VERSION:
        raise DepthcueError(
            f"{path} has format version {data['format_version']}; "
            f"this depthcue reads up to version {FORMAT_VERSION}.",
            "Upgrade depthcue.",
        )
    return tensors, data


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def strip_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {k.removeprefix(start): v for k, v in tensors.items() if k.startswith(start)}


def _checksum(tensors: Mapping[str, Tensor], text: str) -> str:
    """safetensors has none, and would read a flipped bit as another weight."""
    checksum = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{tensor.dtype}{[*tensor.shape]}".encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)
