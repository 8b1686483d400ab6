"""What a camera's file states: its intrinsics, the size that they are for, and the depth's unit."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ....core.arrays import Size
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.text import read_text
from ..folders.names import DEPTH_WORDS, IMAGE_WORDS, split_words
from .text import NUMBER, parse_camera, read_camera, scaled

_LARGEST_FILE = 20_000_000
_MOST_OFF_CENTRE = 0.2  # of the image's sides, for a principal point
_RESIZED_OFF_CENTRE, _SAME_OFFSET = 0.07, 0.03  # resizing moves it alike along both sides
_MOST_STRETCH = 0.02

# TUM RGB-D has no camera files. The header of its `rgb.txt` names one of these three Kinects.
_TUM = re.compile(r"rgbd_dataset_freiburg([123])")
_TUM_SIZE, _TUM_UNITS = (480, 640), 5000
_TUM_CAMERAS = {
    "1": Intrinsics(517.3, 516.5, 318.6, 255.3),
    "2": Intrinsics(520.9, 521.0, 325.1, 249.7),
    "3": Intrinsics(535.4, 539.2, 320.1, 247.6),
}
_SCANNET = re.compile(r"m_calibrationColorIntrinsic\s*=(.*)")
_VALUE = rf"""["']?[ \t]*[:=][ \t]*({NUMBER})"""
_UNITS = re.compile(rf'(depth_?(?:scale|shift|units?|map_?factor)|"scale){_VALUE}', re.IGNORECASE)
_SIDES = [re.compile(rf"\b(?:image_)?(?:{side}){_VALUE}") for side in ("h|height", "w|width")]


@dataclass(frozen=True)
class Lens:
    """A camera as a file gives it, which may be for the image's size or for its depth's."""

    camera: Intrinsics
    file: Path | None = None  # None if the user gave it
    size: Size | None = None  # if the file says so
    spare: Lens | None = None  # from another file, in case this one is for another size

    def for_image(self, size: Size, depth_size: Size | None) -> Intrinsics:
        """Unless the file states a size, the principal point shows which one is meant."""
        own = self.size or min([size, depth_size or size], key=self._off_centre)
        is_stretched = abs(own[1] / own[0] * size[0] / size[1] - 1) > _MOST_STRETCH
        if not self.file or (not is_stretched if self.size else self.is_centred_in(own)):
            return scaled(self.camera, own, size)
        if self.spare:
            return self.spare.for_image(size, depth_size)
        raise DepthcueError(
            f"The camera in {self.file} is not for images of {size[1]}x{size[0]}: its "
            f"principal point lies at {self.camera.cx:.5g}, {self.camera.cy:.5g}.",
            "Give the camera of the images at their present size: --intrinsics FX,FY,CX,CY.",
        )

    def is_centred_in(self, size: Size) -> bool:
        across, down = self._offsets(size)
        is_resized = abs(across) > _RESIZED_OFF_CENTRE and abs(across - down) < _SAME_OFFSET
        return self._off_centre(size) <= _MOST_OFF_CENTRE and not is_resized

    def _offsets(self, size: Size) -> tuple[float, float]:
        return self.camera.cx / size[1] - 0.5, self.camera.cy / size[0] - 0.5

    def _off_centre(self, size: Size) -> float:
        return max(map(abs, self._offsets(size)))


def hides_a_camera(path: Path) -> bool:
    """TUM's `rgb.txt` and ScanNet's `_info.txt` give a camera, though their names do not say so."""
    if path.name.lower() not in ("rgb.txt", "info.txt", "_info.txt"):
        return False
    with suppress(DepthcueError):
        text = read_text(path, _LARGEST_FILE)
        return bool(_TUM.search(text[:200]) or _SCANNET.search(text))
    return False


def read_lens(path: Path) -> Lens:
    """The colour camera's, if the file describes several."""
    if path.suffix.lower() == ".npy":
        return Lens(read_camera(path), path)
    text = read_text(path, _LARGEST_FILE)
    if camera := _tum_camera(path, text):
        return Lens(camera, path, _TUM_SIZE)
    text = f"K=[{matrix[1]}]" if (matrix := _SCANNET.search(text)) else _colour_section(text)
    lens = Lens(parse_camera(text, path), path)
    heights, widths = ({*map(float, side.findall(text))} for side in _SIDES)
    if len(heights) == len(widths) == 1 and min(*heights, *widths) >= 1:
        size = round(min(heights)), round(min(widths))
        return Lens(lens.camera, path, size) if lens.is_centred_in(size) else lens
    return lens


def read_units(path: Path) -> float | None:
    """The depth's units per metre, if a camera's file states them."""
    try:
        text = read_text(path, _LARGEST_FILE)
    except DepthcueError:
        return None
    if _tum_camera(path, text):
        return _TUM_UNITS
    stated = {(name.lower(), float(value)) for name, value in _UNITS.findall(text)}
    if len(stated) != 1:
        return None
    ((name, value),) = stated
    if value >= 100:  # RealSense's settings give `depth_units` in micrometres
        return None if "unit" in name else round(value, 1)
    if value <= 0 or name == '"scale':
        return None
    if path.name.lower() == "scene_camera.json":  # BOP's data sets state millimetres in a unit
        return round(1000 / value, 1)
    return round(1 / value, 1) if value <= 0.01 else None  # RealSense states metres in a unit


def _tum_camera(path: Path, text: str) -> Intrinsics | None:
    named = _TUM.search(text[:200]) if path.name.lower() == "rgb.txt" else None
    return _TUM_CAMERAS[named[1]] if named else None


def _colour_section(text: str) -> str:
    """The part of a JSON file that is named for the colour camera, or else the whole text."""
    try:
        sections = json.loads(text).items()
    except ValueError, AttributeError, RecursionError:
        return text
    colour = {
        name: section
        for name, section in sections
        if IMAGE_WORDS.intersection(split_words(name))
        and DEPTH_WORDS.isdisjoint(split_words(name))
        and isinstance(section, dict | list)
    }
    has_depth_camera = any(
        "depth" in split_words(k) and isinstance(v, dict | list) for k, v in sections
    )
    return json.dumps(colour) if colour and has_depth_camera else text
