"""Reading the tensors in other people's `torch.save` files, without running their code."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

# What a file raises that is missing, damaged, or holds something else than its reader looks for.
READ_ERRORS = (
    *(OSError, EOFError, pickle.UnpicklingError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError),
)
_PICKLE = b"\x80\x02"  # how a file begins that is no zip archive
_STORAGE_TYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def read_torch_file(path: Path) -> Any:
    """Its tensors, on the CPU, and its plain data. Other objects become inert stand-ins."""
    with path.open("rb") as file:
        if file.peek().startswith(_PICKLE):
            return _read_old_format(file, path.stat().st_size)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Inert, name) for name in names]):
        return torch.load(path, "cpu", weights_only=True)


def _read_old_format(file: BinaryIO, size: int) -> Any:
    """Files from before PyTorch 1.6, which PyTorch itself reads only by running their code.

    They hold five pickles (three of a header, the contents, the storages' keys), and then each
    storage as its length in eight bytes and its values.
    """
    storages: dict[str, Tensor] = {}
    *_, contents, keys = (_TensorsOnly(file, storages, size).load() for _ in range(5))
    for key in keys:
        values = storages.pop(key)
        count = int.from_bytes(file.read(8), "little")
        if count != len(values) or file.readinto(values.numpy()) != values.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    if storages:
        raise EOFError
    return contents


class _TensorsOnly(pickle.Unpickler):
    """It imports nothing that the file names. Its tensors are views of storages yet to be read."""

    def __init__(self, file: BinaryIO, storages: dict[str, Tensor], most_bytes: int) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote arrays as text
        self._storages, self._bytes_left = storages, most_bytes

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda values, start, shape, steps, *_: values.as_strided(shape, steps, start)
        return _STORAGE_TYPES.get(name, _Inert) if module == "torch" else _Inert

    def persistent_load(self, storage: Any) -> Tensor:
        _, dtype, key, _, count, _ = storage
        if key not in self._storages:
            self._bytes_left -= count * dtype.itemsize
            if self._bytes_left < 0:
                raise EOFError
            self._storages[key] = torch.empty(count, dtype=dtype)
        return self._storages[key]


class _Inert:
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass
