"""Recognising a known layout in a folder, and passing it to that layout's importer."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ....core.errors import DepthcueError
from ....core.progress import Status
from ...store import Location
from ..benchmarks import vkitti
from ..benchmarks.middlebury import DISPARITY_FILES, import_middlebury
from ..layouts import LAYOUTS
from ..layouts.importing import import_frames
from ..pipeline import ImportOptions, ImportSummary
from ..settings import FolderSettings
from .exported import find_export, import_export
from .names import DEPTH_WORDS, parts_under, split_words
from .pairing import SUFFIXES


def import_known_layout(
    root: Path,
    files: Sequence[Path],
    dataset: Location,
    settings: FolderSettings,
    options: ImportOptions,
) -> ImportSummary | None:
    """Import the folder if its layout is known.

    Returns None if it is not, or if the settings say how to read the files instead.
    """

    def announce(title: str, roots: Iterable[Path]) -> None:
        _refuse_other_depth(title, set(roots), files, root)
        ignored = " The layout has its own depth unit, so --depth-scale is ignored." * bool(
            settings.depth_scale
        )
        options.report(Status(f"Recognised the layout of {title}.{ignored}"))

    if manifest := find_export(root, settings):
        announce("`dataset export`", [manifest.parent])
        return import_export(manifest, dataset, settings.listing, options)
    if settings.listing or settings.depth or settings.baseline or settings.encoding:
        return None
    for layout in LAYOUTS.values():
        frames = layout.frames(files) if (folders := layout.folders_in(files)) else []
        if roots := {
            f.folder for f in frames if "depth" in f.paths and f.paths["depth"].parent in folders
        }:
            announce(layout.title, roots)
            return import_frames(layout, frames, root, files, dataset, settings, options)
    if roots := {path.parent for path in files if path.name.lower() in DISPARITY_FILES}:
        announce("Middlebury", roots)
        return import_middlebury(root, dataset, options)
    if roots := {p.parent for p in files if p.stem[:6] == "depth_" and vkitti.is_vkitti_file(p)}:
        announce("Virtual KITTI 2", roots)
        return vkitti.import_vkitti2(root, dataset, options=options)
    return None


def _refuse_other_depth(title: str, roots: set[Path], files: Sequence[Path], root: Path) -> None:
    """Refuse depth outside the layout's folders, which its importer would silently skip."""
    folders = {path.parent for path in files}
    elsewhere = {each for each in folders if roots.isdisjoint([each, *each.parents])}
    for path in (p for p in files if p.parent in elsewhere and p.suffix.lower() in SUFFIXES):
        if DEPTH_WORDS.intersection(split_words(" ".join(parts_under(path, root)))):
            raise DepthcueError(
                f"{root} holds the layout of {title} in {min(roots)}, and other depth: {path}.",
                "Import each recording's folder separately. They can go into the same data set.",
            )
