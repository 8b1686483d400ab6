"""Reading the tensors in other people's `torch.save` files, without running their code."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

# What reading raises if a file is missing or damaged, or does not hold what the caller expects.
READ_ERRORS = (
    *(OSError, EOFError, pickle.UnpicklingError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError),
)
_PICKLE = b"\x80\x02"  # the first bytes of a file in the old format, which is not a ZIP archive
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
    """Load a checkpoint's tensors, on the CPU, and its plain data. Other objects are dropped."""
    with path.open("rb") as file:
        if file.peek().startswith(_PICKLE):
            return _read_old_format(file, path.stat().st_size)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Placeholder, name) for name in names]):
        return torch.load(path, "cpu", weights_only=True)


def _read_old_format(file: BinaryIO, size: int) -> Any:
    """Read a file from before PyTorch 1.6, which PyTorch itself loads only by running its code.

    Such a file holds five pickles: three for the header, one for the contents, and one for the
    storages' keys. Each storage follows, as an eight-byte length and its values.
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
    """An unpickler that imports nothing. Its tensors' storages are filled in afterwards."""

    def __init__(self, file: BinaryIO, storages: dict[str, Tensor], max_bytes: int) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote arrays as text
        self._storages, self._bytes_left = storages, max_bytes

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda values, start, shape, steps, *_: values.as_strided(shape, steps, start)
        return _STORAGE_TYPES.get(name, _Placeholder) if module == "torch" else _Placeholder

    def persistent_load(self, storage: Any) -> Tensor:
        _, dtype, key, _, count, _ = storage
        if key not in self._storages:
            self._bytes_left -= count * dtype.itemsize
            if self._bytes_left < 0:
                raise EOFError
            self._storages[key] = torch.empty(count, dtype=dtype)
        return self._storages[key]


class _Placeholder:
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass
