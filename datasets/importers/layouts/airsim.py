"""AirSim's recordings. Their poses are the vehicle's, not the camera's, so they are left out."""

import re
from collections import defaultdict
from pathlib import Path

from ....core.text import read_text
from ..depth_formats import DepthFormat
from ..encodings import read_airsim
from .layout import FrameFiles, Layout, RecordingKey, by_file

_FILE = r"images/img_(?P<camera>[^/]*)_{}_(?P<frame>\d{{10,}})\.{}"
_RADIAL = re.compile(r"_2_\d+\.pfm$", re.IGNORECASE)  # DepthPerspective; 1 is DepthPlanar
_MAX_DELAY = 0.1e9  # nanoseconds between writing an image and its depth


def _regroup(files: list[FrameFiles]) -> list[FrameFiles]:
    """Pair images with depth. Each file is named by its own time, and the log has the pairs."""
    cameras = defaultdict(list)
    for each in files:
        cameras[each.folder, each.camera].append(each)
    frames = []
    for (folder, camera), members in cameras.items():
        images = [each for each in members if "image" in each.paths]
        maps = [each for each in members if "depth" in each.paths]
        maps = [each for each in maps if not _is_radial(each)] or maps
        depth_of = _by_log(images, maps) if "log" in members[0].paths else _by_order(images, maps)
        frames += [
            FrameFiles(folder, camera, e.frame, {**e.paths, **depth_of.get(e.frame, {})})
            for e in images
        ]
    return frames


def _by_log(images: list[FrameFiles], maps: list[FrameFiles]) -> dict[str, dict[str, Path]]:
    lines = read_text((images or maps)[0].paths["log"]).splitlines()
    line_of = {time: k for k, line in enumerate(lines) for time in re.findall(r"_(\d+)\.\w", line)}
    depth_in = {line_of[each.frame]: each.paths["depth"] for each in maps if each.frame in line_of}
    return {
        each.frame: {"depth": depth_in[line_of[each.frame]]}
        for each in images
        if line_of.get(each.frame) in depth_in
    }


def _by_order(images: list[FrameFiles], maps: list[FrameFiles]) -> dict[str, dict[str, Path]]:
    if len(images) != len(maps):
        return {}
    return {
        image.frame: {"depth": depth.paths["depth"]}
        for image, depth in zip(images, maps, strict=True)
        if abs(int(image.frame) - int(depth.frame)) < _MAX_DELAY
    }


def _is_radial(files: FrameFiles) -> bool:
    return bool(_RADIAL.search(str(files.paths.get("depth"))))


AIRSIM = Layout(
    name="airsim",
    title="AirSim",
    example="images/img_SimpleFlight_0_1_1700000000000000000.pfm, with airsim_rec.txt",
    patterns={
        "image": _FILE.format(0, "(?:png|ppm)"),
        "depth": _FILE.format("[12]", "pfm"),
        "log": r"airsim_rec\.txt",
    },
    recording_key=lambda files: RecordingKey(
        f"{files.title}#", f"{files.title}/{files.camera or 'camera'}"
    ),
    depth_format=DepthFormat(units=1, sky=1000),
    ground_truth="rendered",
    depth=by_file("depth", read_airsim),
    regroup=_regroup,
    is_radial=_is_radial,
)
