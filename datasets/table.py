"""Zarr arrays with one row per frame, written one shard at a time. They hold frames and cues."""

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
from .fingerprints import FINGERPRINT_BYTES, image_fingerprint

# The values of `status`. Each of its chunks is the completion marker of one shard.
UNWRITTEN, KEPT, LEFT_OUT = 0, 1, 2

_CHECKSUM_BYTES = 4
_INDEX_ENTRY_BYTES = 16  # a chunk's offset and length
_FLAT_KEYS: Any = {"name": "default", "separator": "."}  # so one listing finds all shards
_SHARD_FILE = re.compile(r"c\.(\d+)(\.0)*")


@dataclass(frozen=True)
class Column:
    """The dtype and named axes of one row of an array, and the array's Zarr attributes."""

    dtype: str
    axes: dict[str, int]
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.axes.values())


@dataclass(frozen=True)
class Table:
    """A Zarr group of arrays that have the same rows. It can be pickled and sent to a worker."""

    location: str
    rows: int
    shard_size: int
    columns: dict[str, Column]
    has_fingerprints: bool = False  # whether each shard is written with the hashes of its `rgb`

    @classmethod
    def open(cls, location: str) -> Table | None:
        """Open the table at `location`, or return None if it has not been created."""
        return cls.from_attributes(location, read_attributes(location))

    @classmethod
    def from_attributes(cls, location: str, attributes: Mapping[str, Any]) -> Table | None:
        layout = attributes.get("table")
        if layout is None:
            return None
        columns = {name: Column(**column) for name, column in layout["columns"].items()}
        return cls(location, **{**layout, "columns": columns})

    def create(self, attributes: Mapping[str, Any] | None = None) -> None:
        """Create the empty arrays. The attributes are written last, so `open` finds all or none."""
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
        """The number of shards."""
        return -(-self.rows // self.shard_size)

    def stored_bytes(self) -> int:
        files, folder = self._files
        return sum(entry["size"] for entry in files.find(folder, detail=True).values())

    def shard_rows(self, shard: int) -> range:
        return range(self.rows)[shard * self.shard_size : (shard + 1) * self.shard_size]

    def empty_shard(self, shard: int) -> dict[str, Array]:
        """Return a rows x ... array of zeros for each column, to fill and pass to `write_shard`."""
        rows = len(self.shard_rows(shard))
        return {name: np.zeros((rows, *c.shape), c.dtype) for name, c in self.columns.items()}

    def missing_shards(self, holding: Array | None = None) -> list[int]:
        """List the shards that are unfinished or have lost a file.

        With `holding`, only the shards that contain those row numbers are considered.
        """
        wanted = range(self.shards) if holding is None else np.unique(holding // self.shard_size)
        complete = set.intersection(*(self._shards_of(name) for name in [*self.columns, "status"]))
        return [int(shard) for shard in wanted if shard not in complete]

    def kept(self) -> Array:
        """Return one boolean per row: true if it was written and not left out."""
        return np.isin(np.asarray(zarr.open_array(f"{self.location}/status", mode="r")[:]), KEPT)

    def write_shard(self, shard: int, data: Mapping[str, Array], kept: Array | None = None) -> None:
        """Write one shard, and then mark it as complete. It is safe to repeat.

        Args:
            shard: Its number.
            data: A rows x ... array for each column, with exactly the column's shape and dtype.
            kept: One boolean per row, false for those to leave out. By default, all are kept.
        """
        span = self.shard_rows(shard)
        for name, column in self.columns.items():
            wanted = (len(span), *column.shape), np.dtype(column.dtype)
            if (data[name].shape, data[name].dtype) != wanted:  # zarr would cast and broadcast
                raise ValueError(f"{name} must be {wanted}: {data[name].shape, data[name].dtype}")
        self.mark_unfinished(shard)  # or a kill could leave a mix of old and new columns
        if self.has_fingerprints:
            self._write_fingerprints(shard, np.array([*map(image_fingerprint, data["rgb"])]))
        status = np.where(np.ones(len(span), bool) if kept is None else kept, KEPT, LEFT_OUT)
        for name, values in [*((name, data[name]) for name in self.columns), ("status", status)]:
            array = zarr.open_array(f"{self.location}/{name}", mode="r+")
            # Zarr skips chunks of zeros by default, which would look like lost files.
            array.with_config({"write_empty_chunks": True})[span.start : span.stop] = values

    def copy_shard(self, shard: int, target: Table) -> None:
        """Copy a shard's files into a table of the same layout, checking but not decoding them."""
        files, folder = target._files
        target.mark_unfinished(shard)
        if target.has_fingerprints:
            target._write_fingerprints(shard, self.fingerprints(shard))
        for key, data in self.check_shard(shard).items():  # the marker comes last
            files.pipe_file(f"{folder}/{key}", data)

    def mark_unfinished(self, shard: int) -> None:
        """Mark a shard as unfinished, so that the job that writes it does so again."""
        files, folder = self._files
        with suppress(FileNotFoundError):
            files.rm_file(f"{folder}/status/c.{shard}")

    def read(self, name: str, row: int) -> Array:
        """Read one row of a column directly from its shard's file.

        Zarr itself would silently return zeros for a shard that is missing.
        """
        column, (shard, slot) = self.columns[name], divmod(row, self.shard_size)
        files, folder = self._files
        key = self._key(name, shard)
        with self._explaining_errors(shard, key):
            if shard not in self._seen_finished:
                files.info(f"{folder}/status/c.{shard}")
                self._seen_finished.add(shard)
            path = f"{folder}/{key}"
            start, length = _shard_index(files.cat_file(path, start=-self._index_bytes))[slot]
            chunk = _verify_checksum(files.cat_file(path, start=start, end=start + length))
        values = np.empty(column.shape, column.dtype)
        blosc.decompress(chunk, values.reshape(-1))
        return values

    def read_row(self, row: int) -> dict[str, Array]:
        return {name: self.read(name, row) for name in self.columns}

    def fingerprints(self, shard: int) -> Array:
        """Read the hashes of a shard's images, or compute them if they are absent or damaged."""
        (files, folder), rows = self._files, self.shard_rows(shard)
        with suppress(FileNotFoundError, _ChecksumError):
            stored = _verify_checksum(files.cat_file(f"{folder}/fingerprint/c.{shard}.0"))
            return np.frombuffer(stored, (np.uint8, FINGERPRINT_BYTES))[: len(rows)]
        return np.array([image_fingerprint(self.read("rgb", row)) for row in rows])

    def listing(self, name: str) -> list[str]:
        """Describe a column's files with their sizes and times, to detect any change to them."""
        files, folder = self._files
        files.invalidate_cache()
        return sorted(map(str, files.find(f"{folder}/{name}", detail=True).values()))

    def check_shard(self, shard: int) -> dict[str, bytes]:
        """Verify every checksum of a shard, and return the contents of its files by key."""
        files, folder = self._files
        contents = {}
        for key in [*(self._key(name, shard) for name in self.columns), f"status/c.{shard}"]:
            with self._explaining_errors(shard, key):
                data = contents[key] = files.cat_file(f"{folder}/{key}")
                spans = [[0, len(data)]]
                if not key.startswith("status/"):
                    spans = _shard_index(data[-self._index_bytes :])[: len(self.shard_rows(shard))]
                for start, length in spans:
                    _verify_checksum(data[start : start + length])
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
    def _explaining_errors(self, shard: int, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise DepthcueError(
                f"Shard {shard} of {self.location} is unfinished, or its file is missing.",
                "Repeat the command that wrote it. That adds only what is missing.",
            ) from None
        except _ChecksumError:
            raise DepthcueError(
                f"{self.location}/{key} is damaged: its checksum is wrong.",
                "Run `depthcue dataset verify --repair`, and then repeat the command that wrote "
                "it.",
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
    """List the folders in a Zarr group, without reading any metadata."""
    files, folder = fsspec.url_to_fs(location)
    files.invalidate_cache()
    entries = files.ls(folder, detail=True) if files.isdir(folder) else []
    paths = [entry["name"] for entry in entries if entry["type"] == "directory"]
    return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)


def read_attributes(location: str) -> dict[str, Any]:
    """Read the attributes of the Zarr group at `location`. They are empty if there is none."""
    try:
        return dict(zarr.open_group(location, mode="r", use_consolidated=False).attrs)
    except FileNotFoundError, NotADirectoryError:
        return {}
    except ValueError as error:
        raise DepthcueError(
            f"{location}/zarr.json does not describe a Zarr group: {error}",
            "Check the path. If it is right, restore that file from a backup.",
        ) from None


class _ChecksumError(Exception):
    pass


def _shard_index(tail: bytes) -> list[list[int]]:
    """Parse the index at the end of a shard into each chunk's offset and length."""
    entries: list[list[int]] = np.frombuffer(_verify_checksum(tail), "<u8").reshape(-1, 2).tolist()
    return entries


def _verify_checksum(data: bytes) -> bytes:
    body, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if not body or google_crc32c.value(body) != int.from_bytes(checksum, "little"):
        raise _ChecksumError
    return body
