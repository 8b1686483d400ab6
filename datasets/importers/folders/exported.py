"""Importing a folder that `dataset export` wrote, with its cameras, scenes and splits."""

import json
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ....core.depth_files import read_depth_file
from ....core.errors import DepthcueError
from ....core.images import read_rgb
from ....core.text import read_text
from ...export import MANIFEST, MARKER
from ...frames import SequenceInfo
from ...splitting.splits import Split
from ...splitting.timelines import Timeline
from ...store import Location
from ..pipeline import ImportOptions, ImportSummary, run_import
from ..settings import FolderSettings
from ..sources import FrameSources, ImportPlan, SequenceSources, Source
from .pairing import pair_by_list

_MAX_MANIFEST_BYTES = 2_000_000_000


def find_export(root: Path, settings: FolderSettings) -> Path | None:
    """Return the manifest if `root` is an export or its `raw` folder, or else None."""
    folder = root.parent if root.name == "raw" else root
    if not ((folder / MARKER).is_file() and (folder / "raw").is_dir()):
        return None
    if (folder / MANIFEST).is_file():
        return folder / MANIFEST
    if settings.listing:
        return None
    raise DepthcueError(
        f"{folder} is an export without {MANIFEST}, which names its frames and their splits.",
        "Run `dataset export` again to finish it.",
    )


def import_export(
    manifest: Path, dataset: Location, listing: Path | None, options: ImportOptions
) -> ImportSummary:
    """Import the manifest's frames that still exist, or only those named in `listing`."""
    folder = manifest.parent
    listed = (
        {*pair_by_list(listing, folder / "raw", folder / "depth").depth_of} if listing else None
    )
    try:
        plan = _plan(json.loads(read_text(manifest, _MAX_MANIFEST_BYTES)), folder, listed)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DepthcueError(
            f"{manifest} is damaged: {error!r}.", "Run `dataset export` again to rewrite it."
        ) from None
    if not plan.sequences:
        raise DepthcueError(
            f"None of the frames listed in {listing or manifest} was found.",
            "Run `dataset export` again, and leave its files in their folders.",
        )
    return run_import(plan, dataset, options)


def _plan(manifest: Mapping[str, Any], folder: Path, listed: Set[Path] | None) -> ImportPlan:
    sequences, timelines, absent = [], {}, 0
    rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for entry in manifest["sequences"]:
        info = SequenceInfo.from_plain(entry["info"])
        frames = [each for each in entry["frames"] if (folder / each["image"]).is_file()]
        absent += len(entry["frames"]) - len(frames)
        frames = [each for each in frames if listed is None or folder / each["image"] in listed]
        if not frames:
            continue
        for row, frame in enumerate(frames):
            for split in frame["splits"]:
                rows[split][info.name].append(row)
        if "moments" in entry:
            moments = np.array([each["moment"] for each in frames])
            timelines[info.name] = Timeline.of(moments, entry["moments"])
        sources = [_sources(each, folder) for each in frames]
        sequences.append(SequenceSources(replace(info, unmeasured=[]), sources))
    splits = {name: Split(rows[name], **manifest["splits"][name]) for name in sorted(rows)}
    notes = [f"{absent} of the exported images are missing."] * bool(absent)
    return ImportPlan(sequences, notes=notes, splits=splits, timelines=timelines)


def _sources(frame: Mapping[str, Any], folder: Path) -> FrameSources:
    name, pose = frame.get("exact") or frame["depth"], frame.get("pose")
    return FrameSources(
        frame["id"],
        Source.file(folder / frame["image"], read_rgb),
        Source.file(folder / name, read_depth_file, True) if name else None,
        np.reshape(pose, (4, 4)) if pose else None,
    )
