"""Unreal Engine's Movie Render Queue: EXR files with the pass WorldDepth."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array, Pose, Rgb, Size
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.images import read_rgb, unreadable
from ..cameras.reprojection import AXES
from ..depth_formats import DepthFormat
from ..sources import Source
from .layout import FrameFiles, Layout, RecordingKey

_DEPTH_PASS = re.compile(r"(?:FinalImage)?(?:MovieRenderQueue_)?WorldDepth", re.IGNORECASE)
_PASS = re.compile(rf"{_DEPTH_PASS.pattern}|FinalImage", re.IGNORECASE)
_NAME = r"(?P<camera>[^/]*?)\.?(?P<frame>-?\d+)\."
_CENTIMETRES = 100  # in a metre
_FLOAT16_MAX = 65504


@contextmanager
def _open_exr(path: Path, header_only: bool = False) -> Iterator[Any]:
    import OpenEXR

    try:
        with path.open("rb") as stream, OpenEXR.File(stream, True, header_only) as file:
            yield file
    except RuntimeError, ValueError, IndexError:
        raise unreadable(path) from None


def _header(path: Path) -> dict[str, Any]:
    """Return the file's attributes, with the names of its layers under "layers"."""
    with _open_exr(path, header_only=True) as file:
        names = [each.name for part in file.parts for each in part.header["channels"]]
        layers = [name[:-1].rstrip(".") for name in names if name.split(".")[-1] == "R"]
        return dict(file.header()) | {"layers": layers}


def _read_layer(path: Path, layer: str, channels: str) -> Array:
    with _open_exr(path) as file:
        found = {k: v.pixels for part in file.parts for k, v in part.channels.items()}
    names = [f"{layer}.{each}".lstrip(".") for each in channels]
    if missing := [name for name in names if name not in found]:
        raise DepthcueError(
            f"{path} lacks the channel {missing[0]}.", "Render all frames with the same passes."
        )
    return np.dstack([found[name] for name in names])


def _read_depth(path: Path, layer: str) -> Array:
    depth = _read_layer(path, layer, "R")[..., 0]
    is_beyond = (depth >= _FLOAT16_MAX) & (depth.dtype == np.float16)
    return np.where(is_beyond, np.inf, depth).astype(np.float32)


def _read_colour(path: Path, layer: str) -> Rgb:
    linear = np.nan_to_num(_read_layer(path, layer, "RGB").astype(np.float32)).clip(0, 1)
    srgb = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(srgb * 255).astype(np.uint8)


def _without_pass(name: str) -> str:
    """Remove the render pass from a name, which leaves the sequence's or camera's name."""
    return ".".join(filter(None, (each.strip("_") for each in _PASS.sub("", name).split("."))))


def _regroup(files: list[FrameFiles]) -> list[FrameFiles]:
    """Pair images with depth. A pass may be a file or a layer, and each camera has its own.

    In the result, a role such as "depth:LAYER" names the layer that holds the depth.
    """
    found: dict[tuple[Path, str, str], dict[str, Path]] = defaultdict(dict)
    layers_of: dict[tuple[Path, str], dict[str, dict[str, str]]] = {}
    for each in files:
        title = _without_pass(each.camera)
        if path := each.paths.get("depth"):
            if (each.folder, each.camera) not in layers_of:
                layers_of[each.folder, each.camera] = _layers(path)
            for camera, roles in layers_of[each.folder, each.camera].items():
                paths = found[each.folder, f"{title}/{camera}", each.frame]
                for role, layer in roles.items():
                    if role not in paths:
                        paths |= {role: path, f"{role}:{layer}": path}
        if image := each.paths.get("image"):  # prefer Unreal's tone mapping
            found[each.folder, f"{title}/", each.frame]["image"] = image
    measured = {key[:2] for key, paths in found.items() if "depth" in paths}  # not other passes
    return [
        FrameFiles(*key, paths)
        for key, paths in found.items()
        if key[:2] in measured or not measured
    ]


def _layers(path: Path) -> dict[str, dict[str, str]]:
    """Return the layers that hold each camera's image and depth."""
    layers = _header(path)["layers"]
    if _DEPTH_PASS.search(path.name):
        return {"": {"depth": layers[0]}} if layers else {}
    cameras = {_without_pass(each): {"depth": each} for each in layers if _DEPTH_PASS.search(each)}
    colours = {_without_pass(each): each for each in layers if not _DEPTH_PASS.search(each)}
    if not cameras:
        return {"": {"image": colours[""]}} if "" in colours else {}
    # The first camera's colour layer has no name.
    nameless = [camera for camera in cameras if camera not in colours]
    if len(nameless) == 1 and "" in colours:
        colours[nameless[0]] = colours[""]
    return {k: v | ({"image": colours[k]} if k in colours else {}) for k, v in cameras.items()}


def _source(files: FrameFiles, role: str) -> Source:
    path = files.paths[role]
    if path.suffix.lower() != ".exr":
        return Source.file(path, read_rgb)
    layer = next(key.partition(":")[2] for key in files.paths if key.startswith(f"{role}:"))
    return Source.file(path, _read_depth if role == "depth" else _read_colour, layer)


def _size(files: FrameFiles) -> Size:
    height, width, _ = _source(files, "image").read().shape
    return height, width


def _attributes(files: FrameFiles, names: list[str]) -> list[float] | None:
    """Read these camera attributes, or return None. Their keys depend on Unreal's version."""
    header = _header(files.paths["depth"]) if "depth" in files.paths else {}
    camera = files.camera.partition("/")[2]
    for start in [camera, f"camera/{camera}"] if camera else ["camera", "layerData/rgba"]:
        keys = [(f"unreal/{start}/{name}", f"unreal/{start}/FinalImage/{name}") for name in names]
        values = [header.get(plain, header.get(of_pass)) for plain, of_pass in keys]
        with suppress(TypeError, ValueError):
            return [float(each) for each in values]  # type: ignore[arg-type]
    return None


def _cameras(frames: list[FrameFiles], size: Size) -> list[Intrinsics | None]:
    angles = (_attributes(each, ["fov"]) for each in frames)
    return [Intrinsics.from_fov(size, e[0]) if e and 0 < e[0] < 180 else None for e in angles]


def _pose(files: FrameFiles) -> Pose | None:
    """Our world is Unreal's with Y reversed, as for a capture."""
    from scipy.spatial.transform import Rotation

    names = ["curPos/x", "curPos/y", "curPos/z", "curRot/yaw", "curRot/pitch", "curRot/roll"]
    if not (numbers := _attributes(files, names)):
        return None
    x, y, z, yaw, pitch, roll = numbers
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("ZYX", [-yaw, -pitch, roll], degrees=True).as_matrix()
    pose[:3, 3] = np.divide([x, -y, z], _CENTIMETRES)
    return pose @ AXES["x forward and z up"]


def _recording_key(files: FrameFiles) -> RecordingKey:
    """Treat all sequences in one folder as one scene, since they likely show the same level."""
    return RecordingKey(
        f"{files.title}#", "/".join(filter(None, [files.title, *files.camera.split("/")]))
    )


def _has_depth_pass(path: Path) -> bool:
    names = [each.name for each in path.parent.glob("*.exr")] + _header(path)["layers"]
    return any(map(_DEPTH_PASS.search, names))


MOVIE_RENDER_QUEUE = Layout(
    name="movie-render-queue",
    title="Movie Render Queue",
    example="Shot.0001.exr with the layer FinalImageMovieRenderQueue_WorldDepth",
    patterns={"image": rf"{_NAME}(?:jpe?g|png|bmp)", "depth": rf"{_NAME}exr"},
    recording_key=_recording_key,
    depth_format=DepthFormat(units=_CENTIMETRES, sky=10_000 * _CENTIMETRES),
    ground_truth="rendered",
    cameras=_cameras,
    poses=lambda frames: [*map(_pose, frames)],
    depth=lambda files: _source(files, "depth"),
    image=lambda files: _source(files, "image"),
    size=_size,
    regroup=_regroup,
    is_match=_has_depth_pass,
)
