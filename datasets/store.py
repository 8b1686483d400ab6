"""Opening a data set. docs/store.md describes the format."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.errors import DepthcueError
from .frames import Frames, Sequence, SequenceInfo
from .table import Table, read_attributes

FORMAT_VERSION = 1

Location = str | os.PathLike[str]
Spans = list[list[int]]  # row numbers as [start, stop] pairs, so that their size stays small


@dataclass(frozen=True)
class Dataset:
    """A data set as it stood when it was opened. Only finished sequences are part of it."""

    location: str
    catalogue: dict[str, Any]

    @property
    def splits(self) -> list[str]:
        return list(self.catalogue["splits"])

    @cached_property
    def sequences(self) -> dict[str, Sequence]:
        sequences = {}
        for name in self.catalogue["sequences"]:
            sequence = open_sequence(self.location, name)
            if sequence is None:
                raise DepthcueError(
                    f"Sequence {name} has vanished from {self.location}.",
                    "Run the command that wrote it again: it adds only what is missing.",
                )
            sequences[name] = sequence
        return sequences

    def frames(self, split: str | None = None) -> Frames:
        """The frames of a split, or all of them."""
        stored = self.catalogue["sequences"]
        if split is not None and split not in self.splits:
            raise DepthcueError(
                f"{self.location} has no split named {split!r}.",
                f"Its splits are: {', '.join(self.splits) or 'none'}.",
            )
        listed = stored if split is None else self.catalogue["splits"][split]["rows"]
        rows = {
            sequence: np.intersect1d(from_spans(listed[name]), from_spans(stored[name]), True)
            for name, sequence in self.sequences.items()
            if name in listed
        }
        missing = sum(len(from_spans(listed[name])) for name in listed if name not in stored)
        return Frames(rows, missing)


def open_dataset(location: Location) -> Dataset:
    """Open the data set at a path or an fsspec URL, for reading."""
    location = resolve(location)
    catalogue = read_catalogue(location)
    if catalogue is None:
        raise DepthcueError(
            f"There is no depthcue data set at {location}.",
            "Check the path, or make one with `depthcue dataset import` or `depthcue capture run`.",
        )
    if not catalogue["sequences"]:
        raise DepthcueError(
            f"{location} is unfinished: it holds no complete sequence yet.",
            "Run the import or capture that began it again: it goes on where it stopped.",
        )
    return Dataset(location, catalogue)


def read_catalogue(location: str) -> dict[str, Any] | None:
    catalogue = read_attributes(location)
    if catalogue.get("format") != "depthcue":
        return None
    if catalogue["format_version"] > FORMAT_VERSION:
        raise DepthcueError(
            f"{location} has format version {catalogue['format_version']}; "
            f"this depthcue reads up to version {FORMAT_VERSION}.",
            "Upgrade depthcue.",
        )
    return catalogue


def open_sequence(location: str, name: str) -> Sequence | None:
    folder = f"{location}/sequences/{name}"
    table = Table.open(folder)
    if table is None:
        return None
    return Sequence(SequenceInfo.from_plain(read_attributes(folder)["sequence"]), table)


def is_url(location: str) -> bool:
    return "://" in location


def resolve(location: Location) -> str:
    """A URL stays as it is. A path is made absolute, since workers start in other folders."""
    text = os.fspath(location)
    return text.rstrip("/") if is_url(text) else str(Path(text).expanduser().resolve())


def to_spans(rows: ArrayLike) -> Spans:
    numbers = np.unique(rows)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [[int(run[0]), int(run[-1]) + 1] for run in runs if len(run)]


def from_spans(spans: Spans) -> Array:
    return np.concatenate([np.arange(0), *(np.arange(start, stop) for start, stop in spans)])
