"""Sending a folder in a known layout to the importer that reads it rightly."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ....core.errors import DepthcueError
from ....core.progress import Status
from ...store import Location
from ..benchmarks import vkitti
from ..benchmarks.middlebury import DISPARITY_FILES, import_middlebury
from ..copying import ImportOptions, ImportSummary
from ..layouts import LAYOUTS
from ..layouts.importing import import_frames
from ..units import FolderSettings
from .exported import find_export, import_export
from .names import DEPTH_WORDS, parts_under, split_words
from .pairing import SUFFIXES


def import_known(
    root: Path,
    files: Sequence[Path],
    dataset: Location,
    settings: FolderSettings,
    options: ImportOptions,
) -> ImportSummary | None:
    """None if the layout is not known, or if the settings say how to read it instead."""

    def announce(title: str, homes: Iterable[Path]) -> None:
        _refuse_others(title, set(homes), files, root)
        ignored = " It states its own unit, so --depth-scale is not used." * bool(
            settings.depth_scale
        )
        options.report(Status(f"This is the layout of {title}, and is read as such.{ignored}"))

    if manifest := find_export(root, settings):
        announce("`dataset export`", [manifest.parent])
        return import_export(manifest, dataset, settings.listing, options)
    if settings.listing or settings.depth or settings.baseline or settings.encoding:
        return None
    for layout in LAYOUTS.values():
        frames = layout.frames(files) if (folders := layout.folders_in(files)) else []
        if homes := {
            f.home for f in frames if "depth" in f.paths and f.paths["depth"].parent in folders
        }:
            announce(layout.title, homes)
            return import_frames(layout, frames, root, files, dataset, settings, options)
    if homes := {path.parent for path in files if path.name.lower() in DISPARITY_FILES}:
        announce("Middlebury", homes)
        return import_middlebury(root, dataset, options)
    if homes := {p.parent for p in files if p.stem[:6] == "depth_" and vkitti.is_its_file(p)}:
        announce("Virtual KITTI 2", homes)
        return vkitti.import_vkitti2(root, dataset, options=options)
    return None


def _refuse_others(title: str, homes: set[Path], files: Sequence[Path], root: Path) -> None:
    """Its importer would pass over any other recording in silence."""
    folders = {path.parent for path in files}
    elsewhere = {each for each in folders if homes.isdisjoint([each, *each.parents])}
    for path in (p for p in files if p.parent in elsewhere and p.suffix.lower() in SUFFIXES):
        if DEPTH_WORDS.intersection(split_words(" ".join(parts_under(path, root)))):
            raise DepthcueError(
                f"{root} holds the layout of {title} in {min(homes)}, and other depth: {path}.",
                "Import each recording's folder by itself. They can go into the same data set.",
            )
