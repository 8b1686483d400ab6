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
from ..copying import ImportOptions, ImportSummary, store
from ..folders.names import readable
from ..recordings import RawFrame, Recording, mark, sequences_of
from ..sources import Found, require_pairs
from ..units import FolderSettings
from .layout import Files, Layout, Where


def import_frames(
    layout: Layout,
    frames: list[Files],
    root: Path,
    files: Sequence[Path],
    dataset: Location,
    settings: FolderSettings,
    options: ImportOptions,
) -> ImportSummary:
    """`frames` are those that the layout found among the `files` under `root`."""
    images = [each for each in frames if "image" in each.paths]
    maps, pairs = (sum("depth" in each.paths for each in some) for some in (frames, images))
    fixes = (
        f"Name a folder that holds its images beside its depth, such as {layout.example}.",
        f"Unpack its depth beside its images, as {layout.example}.",
    )
    require_pairs(layout.title, len(images), maps, pairs, (root, root), fixes)

    @cache
    def title(home: Path) -> str:
        inside = home.is_relative_to(root)
        return readable(home.relative_to(root.parent).as_posix() if inside else home.name)

    tables = _tables(layout, root, files)
    groups: dict[Where, list[Files]] = defaultdict(list)
    for each in (replace(each, tables=tables, title=title(each.home)) for each in images):
        groups[layout.where(each)].append(each)
    scenes: dict[str, str] = {}
    for where, members in groups.items():
        if where.scene not in scenes:
            own = mark(members[0].paths["image"]) if where.scene.endswith("#") else ""
            scenes[where.scene] = readable(where.scene) + own
    recordings = [_recording(layout, k, scenes[k.scene], v, settings) for k, v in groups.items()]
    id_, copies = Counter(f.id for each in recordings for f in each.frames).most_common(1)[0]
    if copies > 1:
        raise DepthcueError(
            f"{root} holds the frame {id_} {copies} times.", "Name a folder that holds it once."
        )
    sequences, notes = sequences_of(recordings)
    if images[0].paths["image"].suffix.lower() in VIDEO_SUFFIXES:
        options = replace(options, cluster=Cluster(workers=1))  # a video is read from its start
    notes = [*filter(None, [layout.note]), *notes]
    return store(Found(sequences, maps - pairs, notes, needs_validation=True), dataset, options)


def _tables(layout: Layout, root: Path, files: Sequence[Path]) -> dict[str, Any]:
    """They may lie anywhere under the root, or just above it."""
    tables = {}
    for name, read in layout.tables.items():
        above = [folder / name for folder in root.parents[:2] if (folder / name).is_file()]
        for path in ([path for path in files if path.name.lower() == name] + above)[:1]:
            tables[name] = read(path)
    return tables


def _recording(
    layout: Layout, where: Where, scene: str, frames: list[Files], settings: FolderSettings
) -> Recording:
    firsts = {(each.home, each.camera): each for each in reversed(frames)}
    size_of = {key: layout.size(each) for key, each in firsts.items()}
    sizes = [size_of[each.home, each.camera] for each in frames]
    if layout.cameras and not (settings.intrinsics or settings.fov):
        cameras = layout.cameras(frames, sizes[0])
    else:
        cameras = [settings.camera(size) for size in sizes]
    poses = layout.poses(frames) if layout.poses and settings.poses else [None] * len(frames)
    raw = [
        RawFrame(
            readable(f"{where.recording}/{each.frame or each.home.name}"),
            layout.image(each),
            size,
            layout.depth(each) if "depth" in each.paths else None,
            tuple(path for role, path in each.paths.items() if role.startswith("mask")),
            camera,
            pose,
        )
        for each, size, camera, pose in zip(frames, sizes, cameras, poses, strict=True)
    ]
    is_radial = layout.is_radial(frames[0]) if layout.is_radial else layout.form.is_radial
    form = replace(
        layout.form,
        sky=settings.sky or layout.form.sky,
        holes=settings.holes or layout.form.holes,
        is_radial=is_radial or settings.radial,
        min_confidence=settings.min_confidence,
    )
    dtype = next((each.depth.read().dtype.name for each in raw if each.depth), None)
    return Recording(
        # Parts of one recording may be imported one after another.
        f"{readable(where.recording)}_{fingerprint(raw[0].id)[:4]}",
        scene,
        raw,
        form,
        dtype,
        layout.name,
        layout.ground_truth,
        settings.protocol,
        layout.farthest,
        where.split,
        where.condition,
    )
