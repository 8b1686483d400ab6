"""Opening a data set. docs/store.md describes the format."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import fsspec
import numpy as np

from ..core.errors import DepthcueError
from .frames import Frames, Sequence, SequenceInfo
from .spans import from_spans
from .splitting.splits import Split, Subset, expected_frames, split_role
from .splitting.timelines import Timeline
from .table import Table, list_members, read_attributes

FORMAT_VERSION = 2

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Dataset:
    """A data set as it was when `open_dataset` opened it. It includes only finished sequences.

    Attributes:
        location: Its absolute path or URL.
        catalogue: The root attributes, which list its sequences and splits.
    """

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
                    f"Sequence {name} is missing from {self.location}.",
                    "Repeat the import or capture that wrote it. That adds only what is missing.",
                )
            sequences[name] = replace(sequence, timeline=self.timelines.get(name))
        return sequences

    @cached_property
    def timelines(self) -> dict[str, Timeline]:
        """The timeline of each sequence whose scene is split into blocks, by its name."""
        return {k: Timeline(**v) for k, v in self.catalogue.get("timelines", {}).items()}

    def frames(self, split: str | None = None) -> Frames:
        """Return the frames of a split, or all frames if no split is named."""
        stored = {name: from_spans(spans) for name, spans in self.catalogue["sequences"].items()}
        if split is None:
            return Frames({self.sequences[name]: rows for name, rows in stored.items()})
        record = self._record(split)
        if "of" in record:
            whole = self.frames(record["of"])
            part = Subset(**record).choose({s.info.name: rows for s, rows in whole.rows.items()})
            missing = math.ceil(whole.missing * record["percent"] / 100)
            return Frames({self.sequences[name]: rows for name, rows in part.items()}, missing)
        listed = {name: from_spans(spans) for name, spans in record["rows"].items()}
        rows = {
            self.sequences[name]: np.intersect1d(listed[name], stored[name], assume_unique=True)
            for name in stored
            if name in listed
        }
        expected = expected_frames(record)
        return Frames(
            rows, max(0, expected - sum(len(listed[name]) for name in stored.keys() & listed))
        )

    def training_frames(self, split: str) -> Frames:
        """Return the frames of a training split. Any other split, or an empty one, is refused."""
        if split_role(split) != "train":
            raise DepthcueError(
                f"{split!r} is not a training split, so nothing may be trained or fitted on it.",
                "Use a split such as train, or make one with `depthcue dataset split`.",
            )
        if split not in self.splits or not (frames := self.frames(split)):
            raise DepthcueError(
                f"{self.location} has no frames in a split named {split!r}, so there is nothing "
                "to learn from.",
                "Use another split, make this one with `depthcue dataset split`, or reuse a "
                "fitted cue with --fit-from.",
            )
        return frames

    def split(self, name: str) -> Split:
        """Return a split's rows and source as they were stored. It must not be a `Subset`."""
        record = self._record(name)
        return Split(**{**record, "rows": {k: from_spans(v) for k, v in record["rows"].items()}})

    def _record(self, split: str) -> dict[str, Any]:
        if split not in self.splits:
            raise DepthcueError(
                f"{self.location} has no split named {split!r}.",
                f"Use one of its splits ({', '.join(self.splits) or 'it has none'}), or make one "
                "with `depthcue dataset split`.",
            )
        record: dict[str, Any] = self.catalogue["splits"][split]
        return record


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
            "Repeat the import or capture that created it. It resumes where it stopped.",
        )
    return Dataset(location, catalogue)


def read_catalogue(location: str) -> dict[str, Any] | None:
    """Return a data set's root attributes, or None if there is no data set at `location`."""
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


def sequence_names(location: str) -> list[str]:
    """List all sequences, including unfinished ones that are not in the catalogue yet."""
    return list_members(f"{location}/sequences")


def open_sequence(location: str, name: str) -> Sequence | None:
    """Open one sequence, finished or not. Returns None if it does not exist."""
    folder = f"{location}/sequences/{name}"
    attributes = read_attributes(folder)
    table = Table.from_attributes(folder, attributes)
    return Sequence(SequenceInfo.from_plain(attributes["sequence"]), table) if table else None


def is_url(location: str) -> bool:
    return "://" in location


def resolve(location: Location) -> str:
    """Make a path absolute, because workers start in other folders, or check a URL's driver."""
    text = os.fspath(location)
    if not is_url(text):
        return str(Path(text).expanduser().resolve())
    try:
        fsspec.url_to_fs(text)
    except (ImportError, ValueError) as error:
        raise DepthcueError(
            f"{text} cannot be reached: {error}.",
            "Check the URL, and install its fsspec driver, such as s3fs.",
        ) from None
    return text.rstrip("/")
