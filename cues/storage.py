"""Storing cues in a data set. `cues/<letter>/<fingerprint>` holds a variant's fit and frames."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import zarr

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..datasets import Dataset, Frame, Frames, open_dataset
from ..datasets.frames import Sequence
from ..datasets.store import Location
from ..datasets.table import Column, Table, list_members, read_attributes
from .base import Cue, CueArrays, StoredAs
from .catalogue import cue_class, describe_cue, restore_cue, unchecked_cue


@dataclass(frozen=True)
class Variant:
    """A stored variant of a cue, which can be read without the cue's code."""

    location: str
    description: dict[str, Any]
    is_default: bool

    @property
    def arrays(self) -> dict[str, Array]:
        """The fitted arrays."""
        group = zarr.open_group(self.location, mode="r", use_consolidated=False)
        return {name: np.asarray(array[:]) for name, array in group.arrays()}

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The table of encoded frames for each sequence, by its name."""
        folder = f"{self.location}/frames"
        return {n: table for n in list_members(folder) if (table := Table.open(f"{folder}/{n}"))}

    def covers(self, frames: Frames) -> bool:
        """Whether all of these frames are extracted."""
        return all(
            (table := self.tables.get(sequence.info.name)) and not table.missing_shards(rows)
            for sequence, rows in frames.rows.items()
        )


def stored_variants(dataset: Dataset, letter: str | None = None) -> list[Variant]:
    """List the variants of one cue or, without a letter, of all cues."""
    found = []
    for each in [letter] if letter else list_members(f"{dataset.location}/cues"):
        folder = f"{dataset.location}/cues/{each}"
        listing = read_attributes(folder)
        for name in listing.get("variants", []):
            location, is_default = f"{folder}/{name}", name == listing.get("default")
            if description := read_attributes(location):  # users delete folders to free space
                found.append(Variant(location, description, is_default))
    return found


def copy_variant(variant: Variant, target: Dataset) -> list[tuple[Table, Table]]:
    """Add a variant to another data set, and return (source, new) pairs of tables to copy."""
    letter, name = variant.description["letter"], variant.description["fingerprint"]
    _add(target, variant.description, variant.arrays)
    if variant.is_default and not any(each.is_default for each in stored_variants(target, letter)):
        _writable(target)[f"cues/{letter}"].update_attributes({"default": name})
    pairs = []
    for sequence, table in variant.tables.items():
        location = f"{target.location}/cues/{letter}/{name}/frames/{sequence}"
        if Table.open(location) is None:
            replace(table, location=location).create()
        pairs.append((table, replace(table, location=location)))
    return pairs


def load_cue(name: str, dataset: Location | None = None) -> Cue:
    """Return a cue by letter or name. Call it on an image to get height x width x channels.

    With a data set, it has the settings and the fit with which it was last extracted there.
    """
    cls = cue_class(name)
    return cls().prepared() if dataset is None else default_variant(open_dataset(dataset), cls)


def find_default(dataset: Dataset, cls: type[Cue]) -> Cue | None:
    """Return the variant that `cues extract` last finished, if its version is the current one."""
    for variant in stored_variants(dataset, cls.letter):
        if variant.is_default and variant.description["version"] == cls.version:
            return restore_cue(variant.description, variant.arrays)
    return None


def find_variant(dataset: Dataset, cls: type[Cue], fingerprints: Collection[str]) -> Cue | None:
    """Return the stored variant that has one of these fingerprints, if there is one."""
    stored = variants(dataset, cls) if fingerprints else []
    return next((cue for cue in stored if cue.fingerprint in fingerprints), None)


def default_variant(dataset: Dataset, cls: type[Cue]) -> Cue:
    """Like `find_default`, but raise an error if the cue needs stored data and has none."""
    cue = find_default(dataset, cls)
    if cue is None and cls().stages:
        raise _not_extracted(dataset, cls.letter)
    return cue or cls()


def variants(dataset: Dataset, cls: type[Cue]) -> list[Cue]:
    """Return the stored variants that have the current version."""
    found = stored_variants(dataset, cls.letter)
    return [
        restore_cue(v.description, v.arrays)
        for v in found
        if v.description["version"] == cls.version
    ]


def with_stored_names(dataset: Dataset, cue: Cue) -> Cue:
    """Give the cue and its source the fingerprints under which the data set already has them."""
    if cue.identity in cue.stored_as:
        return cue
    for stage in cue.source.stages if cue.source else []:
        for variant in stored_variants(dataset, stage.letter):
            description = variant.description
            with suppress(DepthcueError):
                found = unchecked_cue(type(stage), description, variant.arrays)
                if description["version"] == stage.version and found.identity == stage.identity:
                    name = {stage.identity: StoredAs(description["fingerprint"])}
                    cue = replace(cue, stored_as=name | cue.stored_as)
    for variant in sorted(stored_variants(dataset, cue.letter), key=lambda v: not v.is_default):
        with suppress(DepthcueError):  # skip variants that are damaged or of another version
            found = restore_cue(variant.description, variant.arrays)
            if found.identity == cue.identity:
                return replace(cue, stored_as=found.stored_as)
    return cue


def add_variant(dataset: Dataset, cue: Cue) -> None:
    """Store a cue's settings and fit. The caller holds the lock of its letter."""
    _add(dataset, describe_cue(cue), cue.fit.arrays if cue.fit else {})


def make_default(dataset: Dataset, cue: Cue) -> None:
    """Make this the default variant, and update the paths of its networks in case they moved."""
    folder, description = f"cues/{cue.letter}/{cue.fingerprint}", describe_cue(cue)
    if read_attributes(f"{dataset.location}/{folder}")["settings"] != description["settings"]:
        moved = {key: description[key] for key in ("settings", "stand_ins")}
        _writable(dataset)[folder].update_attributes(moved)
    _writable(dataset)[f"cues/{cue.letter}"].update_attributes({"default": cue.fingerprint})


def open_cue_table(dataset: Dataset, cue: Cue, sequence: Sequence) -> Table | None:
    """Return the table with a sequence's encoded frames, or None if it does not exist yet."""
    return Table.open(_table_location(dataset, cue, sequence))


def create_cue_table(dataset: Dataset, cue: Cue, sequence: Sequence, empty: CueArrays) -> Table:
    """A table for arrays like `empty`, with the same rows and shards as the sequence."""
    columns = {
        name: Column(array.dtype.name, {f"{name}_{i}": n for i, n in enumerate(array.shape)})
        for name, array in empty.items()
    }
    location = _table_location(dataset, cue, sequence)
    table = Table(location, sequence.table.rows, sequence.table.shard_size, columns)
    table.create()
    return table


def is_extracted(dataset: Dataset, cue: Cue, frames: Frames) -> bool:
    """Whether the cue and its sources are stored for all of these frames."""
    return all(
        (table := open_cue_table(dataset, stage, sequence)) and not table.missing_shards(rows)
        for stage in cue.stages
        for sequence, rows in frames.rows.items()
    )


class CueReader:
    """Reads the stored cues of some frames. Creating it fails if any cue is missing."""

    def __init__(self, dataset: Dataset, cues: list[Cue], frames: Frames) -> None:
        if missing := [cue.letter for cue in cues if not is_extracted(dataset, cue, frames)]:
            raise _not_extracted(dataset, "".join(missing))
        self._stages = [[stage.fingerprint for stage in cue.stages] for cue in cues]
        stages = {stage.fingerprint: stage for cue in cues for stage in cue.stages}
        self._tables = {
            sequence.info.name: {k: open_cue_table(dataset, v, sequence) for k, v in stages.items()}
            for sequence in frames.sequences
        }

    def __call__(self, frame: Frame) -> list[CueArrays]:
        """Return each cue's arrays for this frame, including those of its sources."""
        tables = self._tables[frame.sequence.info.name]
        rows = {stage: table.read_row(frame.row) for stage, table in tables.items() if table}
        return [
            {k: v for stage in stages for k, v in rows[stage].items()} for stages in self._stages
        ]


def _add(dataset: Dataset, description: dict[str, Any], arrays: dict[str, Array]) -> None:
    folder, fingerprint = f"cues/{description['letter']}", description["fingerprint"]
    listed = read_attributes(f"{dataset.location}/{folder}").get("variants", [])
    if fingerprint in listed and read_attributes(f"{dataset.location}/{folder}/{fingerprint}"):
        return
    # Create one level at a time. zarr would write a group with its parents, and a kill could leave
    # the parents missing.
    letter = _writable(dataset).require_group("cues").require_group(description["letter"])
    others = [name for name in listed if name != fingerprint]
    letter.update_attributes({"variants": others})
    variant = letter.create_group(fingerprint, attributes=description, overwrite=True)
    variant.create_group("frames")
    for name, array in arrays.items():
        axes = [f"{name}_{axis}" for axis in range(array.ndim)]
        variant.create_array(name, data=array, dimension_names=axes)
    # This comes last, as it marks the variant as complete.
    letter.update_attributes({"variants": [*others, fingerprint]})


def _writable(dataset: Dataset) -> zarr.Group:
    return zarr.open_group(dataset.location, mode="r+", use_consolidated=False)


def _table_location(dataset: Dataset, cue: Cue, sequence: Sequence) -> str:
    return f"{dataset.location}/cues/{cue.letter}/{cue.fingerprint}/frames/{sequence.info.name}"


def _not_extracted(dataset: Dataset, letters: str) -> DepthcueError:
    return DepthcueError(
        f"Cue {', '.join(letters)} has not been extracted for all frames of {dataset.location}.",
        f'Run: depthcue cues extract "{dataset.location}" --cues {letters}',
    )
