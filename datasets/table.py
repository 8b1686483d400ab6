"""Arrays with one row a frame, written a shard at a time. Frames and cues are both stored so."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import fsspec
import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc
from zarr.codecs import BloscCodec, Crc32cCodec

from ..core.arrays import Array
from ..core.errors import DepthcueError
from .splitting.fingerprints import FINGERPRINT_BYTES, image_fingerprint

# The values of `status`. Each of its chunks is the completion marker of one shard.
UNWRITTEN, KEPT, LEFT_OUT = 0, 1, 2

_CHECKSUM_BYTES = 4
_INDEX_ENTRY_BYTES = 16  # a chunk's offset and length
_FLAT_KEYS: Any = {"name": "default", "separator": "."}  # one listing finds an array's shards
_SHARD_FILE = re.compile(r"c\.(\d+)(\.0)*")


@dataclass(frozen=True)
class Column:
    """The form of one row of an array."""

    dtype: str
    axes: dict[str, int]
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.axes.values())


@dataclass(frozen=True)
class Table:
    """A Zarr group of such arrays. It holds no open files, so it can be sent to a worker."""

    location: str
    rows: int
    shard_size: int
    columns: dict[str, Column]
    has_fingerprints: bool = False  # of the column `rgb`, which are then written with each shard

    @classmethod
    def open(cls, location: str) -> Table | None:
        return cls.from_attributes(location, read_attributes(location))

    @classmethod
    def from_attributes(cls, location: str, attributes: Mapping[str, Any]) -> Table | None:
        layout = attributes.get("table")
        if layout is None:
            return None
        columns = {name: Column(**column) for name, column in layout["columns"].items()}
        return cls(location, **{**layout, "columns": columns})

    def create(self, attributes: Mapping[str, Any] | None = None) -> None:
        """Make the arrays, then the attributes by which `open` knows that they are all there."""
        group = zarr.open_group(self.location, mode="a", use_consolidated=False)
        for name, column in self.columns.items():
            group.create_array(
                name,
                shape=(self.rows, *column.shape),
                dtype=column.dtype,
                chunks=(1, *column.shape),
                shards=(self.shard_size, *column.shape),
                compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
                chunk_key_encoding=_FLAT_KEYS,
                dimension_names=("frame", *column.axes),
                attributes=column.attributes,
                overwrite=True,
            )
        group.create_array(
            "status",
            shape=(self.rows,),
            dtype="uint8",
            chunks=(self.shard_size,),
            compressors=Crc32cCodec(),
            chunk_key_encoding=_FLAT_KEYS,
            dimension_names=("frame",),
            attributes={"unwritten": UNWRITTEN, "kept": KEPT, "left_out": LEFT_OUT},
            overwrite=True,
        )
        if self.has_fingerprints:
            group.create_array(
                "fingerprint",
                shape=(self.rows, FINGERPRINT_BYTES),
                dtype="uint8",
                chunks=(self.shard_size, FINGERPRINT_BYTES),
                compressors=Crc32cCodec(),
                chunk_key_encoding=_FLAT_KEYS,
                dimension_names=("frame", "fingerprint_byte"),
                overwrite=True,
            )
        layout = {key: value for key, value in asdict(self).items() if key != "location"}
        group.update_attributes({**(attributes or {}), "table": layout})

    @property
    def shards(self) -> int:
        return -(-self.rows // self.shard_size)

    def stored_bytes(self) -> int:
        files, folder = self._files
        return sum(entry["size"] for entry in files.find(folder, detail=True).values())

    def shard_rows(self, shard: int) -> range:
        return range(self.rows)[shard * self.shard_size : (shard + 1) * self.shard_size]

    def empty_shard(self, shard: int) -> dict[str, Array]:
        """Zeros in the form that `write_shard` takes."""
        rows = len(self.shard_rows(shard))
        return {name: np.zeros((rows, *c.shape), c.dtype) for name, c in self.columns.items()}

    def missing_shards(self, holding: Array | None = None) -> list[int]:
        """The shards, of all rows or of those given, that are unfinished or have lost a file."""
        wanted = range(self.shards) if holding is None else np.unique(holding // self.shard_size)
        whole = set.intersection(*(self._shards_of(name) for name in [*self.columns, "status"]))
        return [int(shard) for shard in wanted if shard not in whole]

    def kept(self) -> Array:
        """Which rows hold a frame."""
        return np.isin(np.asarray(zarr.open_array(f"{self.location}/status", mode="r")[:]), KEPT)

    def write_shard(self, shard: int, data: Mapping[str, Array], kept: Array | None = None) -> None:
        """Write every column of one shard, then its marker. Doing so twice does no harm."""
        span = self.shard_rows(shard)
        for name, column in self.columns.items():
            wanted = (len(span), *column.shape), np.dtype(column.dtype)
            if (data[name].shape, data[name].dtype) != wanted:  # zarr would cast and broadcast
                raise ValueError(f"{name} must be {wanted}: {data[name].shape, data[name].dtype}")
        self.unmark(shard)  # or a kill could leave old and new columns marked whole
        if self.has_fingerprints:
            self._write_fingerprints(shard, np.array([*map(image_fingerprint, data["rgb"])]))
        status = np.where(np.ones(len(span), bool) if kept is None else kept, KEPT, LEFT_OUT)
        for name, values in [*((name, data[name]) for name in self.columns), ("status", status)]:
            array = zarr.open_array(f"{self.location}/{name}", mode="r+")
            # Zarr skips chunks of zeros by default, which would look like vanished ones.
            array.with_config({"write_empty_chunks": True})[span.start : span.stop] = values

    def copy_shard(self, shard: int, target: Table) -> None:
        """Into a table of the same layout, checked but not decoded."""
        files, folder = target._files
        target.unmark(shard)
        if target.has_fingerprints:
            target._write_fingerprints(shard, self.fingerprints(shard))
        for key, data in self.check_shard(shard).items():  # the marker comes last
            files.pipe_file(f"{folder}/{key}", data)

    def unmark(self, shard: int) -> None:
        """Make a shard count as unfinished, so that its writer does it again."""
        files, folder = self._files
        with suppress(FileNotFoundError):
            files.rm_file(f"{folder}/status/c.{shard}")

    def read(self, name: str, row: int) -> Array:
        """One row, straight from its shard: zarr would read a vanished shard as zeros."""
        column, (shard, slot) = self.columns[name], divmod(row, self.shard_size)
        files, folder = self._files
        key = self._key(name, shard)
        with self._naming_faults(shard, key):
            if shard not in self._seen_finished:
                files.info(f"{folder}/status/c.{shard}")
                self._seen_finished.add(shard)
            path = f"{folder}/{key}"
            start, length = _index(files.cat_file(path, start=-self._index_bytes))[slot]
            chunk = _checked(files.cat_file(path, start=start, end=start + length))
        values = np.empty(column.shape, column.dtype)
        blosc.decompress(chunk, values.reshape(-1))
        return values

    def read_row(self, row: int) -> dict[str, Array]:
        return {name: self.read(name, row) for name in self.columns}

    def fingerprints(self, shard: int) -> Array:
        """Of a shard's pictures. Where none are stored, or they are damaged, they are computed."""
        (files, folder), rows = self._files, self.shard_rows(shard)
        with suppress(FileNotFoundError, _Damaged):
            stored = _checked(files.cat_file(f"{folder}/fingerprint/c.{shard}.0"))
            return np.frombuffer(stored, (np.uint8, FINGERPRINT_BYTES))[: len(rows)]
        return np.array([image_fingerprint(self.read("rgb", row)) for row in rows])

    def listing(self, name: str) -> list[str]:
        """Describes the files of a column, in words that change when any of them does."""
        files, folder = self._files
        files.invalidate_cache()
        return sorted(map(str, files.find(f"{folder}/{name}", detail=True).values()))

    def check_shard(self, shard: int) -> dict[str, bytes]:
        """The files of a shard, by key, once every checksum in them has held."""
        files, folder = self._files
        contents = {}
        for key in [*(self._key(name, shard) for name in self.columns), f"status/c.{shard}"]:
            with self._naming_faults(shard, key):
                data = contents[key] = files.cat_file(f"{folder}/{key}")
                spans = [[0, len(data)]]
                if not key.startswith("status/"):
                    spans = _index(data[-self._index_bytes :])[: len(self.shard_rows(shard))]
                for start, length in spans:
                    _checked(data[start : start + length])
        return contents

    def _write_fingerprints(self, shard: int, fingerprints: Array) -> None:
        files, folder = self._files
        chunk = fingerprints.tobytes().ljust(self.shard_size * FINGERPRINT_BYTES, b"\0")
        checksum = google_crc32c.value(chunk).to_bytes(_CHECKSUM_BYTES, "little")
        files.pipe_file(f"{folder}/fingerprint/c.{shard}.0", chunk + checksum)

    def _key(self, name: str, shard: int) -> str:
        return f"{name}/c.{shard}" + ".0" * len(self.columns[name].shape)

    @property
    def _index_bytes(self) -> int:
        return self.shard_size * _INDEX_ENTRY_BYTES + _CHECKSUM_BYTES

    @contextmanager
    def _naming_faults(self, shard: int, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise DepthcueError(
                f"Shard {shard} of {self.location} is unfinished, or its file has vanished.",
                "Run the command that wrote it again: it adds only what is missing.",
            ) from None
        except _Damaged:
            raise DepthcueError(
                f"{self.location}/{key} is damaged: its checksum is wrong.",
                "Run `depthcue dataset verify --repair`, then the command that wrote it again.",
            ) from None

    @cached_property
    def _files(self) -> tuple[Any, str]:
        files, folder = fsspec.url_to_fs(self.location)
        return files, folder

    @cached_property
    def _seen_finished(self) -> set[int]:
        return set()

    def _shards_of(self, name: str) -> set[int]:
        files, folder = self._files
        files.invalidate_cache()
        try:
            paths = files.ls(f"{folder}/{name}", detail=False)
        except FileNotFoundError:
            return set()
        matches = (_SHARD_FILE.fullmatch(path.rpartition("/")[2]) for path in paths)
        return {int(match[1]) for match in matches if match}


def list_members(location: str) -> list[str]:
    """The names of a group's members, listed or not."""
    files, folder = fsspec.url_to_fs(location)
    files.invalidate_cache()
    entries = files.ls(folder, detail=True) if files.isdir(folder) else []
    paths = [entry["name"] for entry in entries if entry["type"] == "directory"]
    return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)


def read_attributes(location: str) -> dict[str, Any]:
    """The attributes of the group at `location`; none if there is no group."""
    try:
        return dict(zarr.open_group(location, mode="r", use_consolidated=False).attrs)
    except FileNotFoundError, NotADirectoryError:
        return {}
    except ValueError as error:
        raise DepthcueError(
            f"{location}/zarr.json does not describe a Zarr group: {error}",
            "Check the path. If it is right, restore that file from a copy.",
        ) from None


class _Damaged(Exception):
    pass


def _index(tail: bytes) -> list[list[int]]:
    """The offset and length of each chunk, from the end of their shard."""
    entries: list[list[int]] = np.frombuffer(_checked(tail), "<u8").reshape(-1, 2).tolist()
    return entries


def _checked(data: bytes) -> bytes:
    body, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if not body or google_crc32c.value(body) != int.from_bytes(checksum, "little"):
        raise _Damaged
    return body
