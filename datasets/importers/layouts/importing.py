"""The importer that all layouts share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ....core.cluster import Cluster
from ....core.errors import DepthcueError
from ....core.files import fingerprint
from ....core.video import VIDEO_SUFFIXES
from ...store import Location
from ..folders.names import escape_non_utf8
from ..pipeline import ImportOptions, ImportSummary, run_import
from ..recordings import RawFrame, Recording, build_sequences, content_tag
from ..settings import FolderSettings
from ..sources import ImportPlan, require_pairs
from .layout import FrameFiles, Layout, RecordingKey


def import_frames(
    layout: Layout,
    frames: list[FrameFiles],
    root: Path,
    files: Sequence[Path],
    dataset: Location,
    settings: FolderSettings,
    options: ImportOptions,
) -> ImportSummary:
    """Import the `frames` that `layout` found among the `files` under `root`."""
    images = [each for each in frames if "image" in each.paths]
    maps, pairs = (sum("depth" in each.paths for each in some) for some in (frames, images))
    fixes = (
        f"Pass a folder that holds both the images and the depth, such as {layout.example}.",
        f"Unpack the depth beside the images, as in {layout.example}.",
    )
    require_pairs(layout.title, len(images), maps, pairs, (root, root), fixes)

    @cache
    def title(folder: Path) -> str:
        inside = folder.is_relative_to(root)
        return escape_non_utf8(
            folder.relative_to(root.parent).as_posix() if inside else folder.name
        )

    tables = _tables(layout, root, files)
    groups: dict[RecordingKey, list[FrameFiles]] = defaultdict(list)
    for each in (replace(each, tables=tables, title=title(each.folder)) for each in images):
        groups[layout.recording_key(each)].append(each)
    scenes: dict[str, str] = {}
    for key, members in groups.items():
        if key.scene not in scenes:
            own = content_tag(members[0].paths["image"]) if key.scene.endswith("#") else ""
            scenes[key.scene] = escape_non_utf8(key.scene) + own
    recordings = [_recording(layout, k, scenes[k.scene], v, settings) for k, v in groups.items()]
    id_, copies = Counter(f.id for each in recordings for f in each.frames).most_common(1)[0]
    if copies > 1:
        raise DepthcueError(
            f"{root} holds the frame {id_} {copies} times.",
            "Pass a folder that holds only one copy of it.",
        )
    sequences, notes = build_sequences(recordings)
    if images[0].paths["image"].suffix.lower() in VIDEO_SUFFIXES:
        options = replace(options, cluster=Cluster(workers=1))  # a video must be read in order
    notes = [*filter(None, [layout.note]), *notes]
    return run_import(
        ImportPlan(sequences, maps - pairs, notes, needs_validation=True), dataset, options
    )


def _tables(layout: Layout, root: Path, files: Sequence[Path]) -> dict[str, Any]:
    """Read the layout's tables, from anywhere under `root` or from just above it."""
    tables = {}
    for name, read in layout.tables.items():
        above = [folder / name for folder in root.parents[:2] if (folder / name).is_file()]
        for path in ([path for path in files if path.name.lower() == name] + above)[:1]:
            tables[name] = read(path)
    return tables


def _recording(
    layout: Layout,
    key: RecordingKey,
    scene: str,
    frames: list[FrameFiles],
    settings: FolderSettings,
) -> Recording:
    firsts = {(each.folder, each.camera): each for each in reversed(frames)}
    size_of = {key: layout.size(each) for key, each in firsts.items()}
    sizes = [size_of[each.folder, each.camera] for each in frames]
    if layout.cameras and not (settings.intrinsics or settings.fov):
        cameras = layout.cameras(frames, sizes[0])
    else:
        cameras = [settings.camera(size) for size in sizes]
    poses = layout.poses(frames) if layout.poses and settings.poses else [None] * len(frames)
    raw = [
        RawFrame(
            escape_non_utf8(f"{key.recording}/{each.frame or each.folder.name}"),
            layout.image(each),
            size,
            layout.depth(each) if "depth" in each.paths else None,
            tuple(path for role, path in each.paths.items() if role.startswith("mask")),
            camera,
            pose,
        )
        for each, size, camera, pose in zip(frames, sizes, cameras, poses, strict=True)
    ]
    is_radial = layout.is_radial(frames[0]) if layout.is_radial else layout.depth_format.is_radial
    depth_format = replace(
        layout.depth_format,
        sky=settings.sky or layout.depth_format.sky,
        holes=settings.holes or layout.depth_format.holes,
        is_radial=is_radial or settings.radial,
        min_confidence=settings.min_confidence,
    )
    dtype = next((each.depth.read().dtype.name for each in raw if each.depth), None)
    return Recording(
        # Parts of one recording may be imported one after another.
        f"{escape_non_utf8(key.recording)}_{fingerprint(raw[0].id)[:4]}",
        scene,
        raw,
        depth_format,
        dtype,
        layout.name,
        layout.ground_truth,
        settings.protocol,
        layout.farthest,
        key.split,
        key.condition,
    )
