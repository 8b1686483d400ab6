"""Virtual KITTI 2."""

import re
from collections import defaultdict
from pathlib import Path

from ....core.files import files_under
from ....core.geometry import Intrinsics
from ....core.images import read_header
from ...frames import SequenceInfo
from ...protocols import protocol_fields
from ...store import Location
from ..pipeline import DEFAULT_OPTIONS, ImportOptions, ImportSummary, run_import
from ..sources import ImportPlan, SequenceSources, depth_pngs, numbered_frames, require_pairs

_FILE = re.compile(r"/(scene\d+)/([\w-]+)/frames/(rgb|depth)/(camera_\d)/\3_(\d+)\.(?:png|jpe?g)$")
_SIZE, _CAMERA = (375, 1242), Intrinsics(725.0087, 725.0087, 620.5, 187)  # of every scene


def is_vkitti_file(path: Path) -> bool:
    return bool(_FILE.search(path.as_posix().lower()))


def import_vkitti2(
    source: Path,
    dataset: Location,
    depth: Path | None = None,
    options: ImportOptions = DEFAULT_OPTIONS,
) -> ImportSummary:
    """Import Virtual KITTI 2 from `source`, with its depth from there or from `depth`.

    A scene's variants show the same street, so they all go into the same split.
    """
    files: dict[tuple[str, str, str], dict[str, dict[int, Path]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for path in files_under(source) + (files_under(depth) if depth else []):
        if match := _FILE.search(path.as_posix().lower()):
            scene, variant, kind, camera, number = match.groups()
            files[scene, variant, camera][kind][int(number)] = path
    images, maps = (sum(len(each[kind]) for each in files.values()) for kind in ("rgb", "depth"))
    pairs = sum(len(each["rgb"].keys() & each["depth"]) for each in files.values())
    fixes = (
        "Pass the folder that holds Scene01/clone/frames/rgb.",
        "Unpack the depth archive too, and pass its folder to --depth.",
    )
    require_pairs("Virtual KITTI 2", images, maps, pairs, (source, depth or source), fixes)
    sequences = [_sequence(*k, v["rgb"], v["depth"]) for k, v in sorted(files.items()) if v["rgb"]]
    return run_import(ImportPlan(sequences, maps - pairs), dataset, options)


def _sequence(
    scene: str, variant: str, camera: str, rgb: dict[int, Path], depth: dict[int, Path]
) -> SequenceSources:
    size = read_header(rgb[min(rgb)]).size
    info = SequenceInfo(
        name=f"vkitti2.{scene}.{variant}.{camera}",
        scene=f"vkitti2/{scene}",
        size=size,
        source="vkitti2",
        intrinsics=_CAMERA if size == _SIZE else None,
        depth_units=100,
        condition=variant,
        **protocol_fields("kitti-eigen", size, farthest=80),
    )
    frames = numbered_frames(lambda n: f"{scene}/{variant}/{camera}/{n:05}", rgb, depth_pngs(depth))
    return SequenceSources(info, frames)
