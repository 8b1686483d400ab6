"""Reading a camera file: its intrinsics, the image size that they are for, and the depth's unit."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ....core.arrays import Size
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.text import read_text
from ..folders.names import DEPTH_WORDS, IMAGE_WORDS, split_words
from .parsing import NUMBER, parse_camera, resize_intrinsics

_MAX_FILE_BYTES = 20_000_000
_MAX_OFF_CENTRE = 0.2  # for a principal point, as a fraction of the image's sides
_RESIZED_OFF_CENTRE, _SAME_OFFSET = 0.07, 0.03  # resizing shifts both coordinates equally
_MAX_STRETCH = 0.02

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
class CameraSpec:
    """Intrinsics as a file gives them, which may be for the image's or the depth's size."""

    camera: Intrinsics
    file: Path | None = None  # None if the user gave it
    size: Size | None = None  # the (height, width) that they are for, if the file states it
    fallback: CameraSpec | None = None  # from another file, in case this one is for another size

    def for_image(self, size: Size, depth_size: Size | None) -> Intrinsics:
        """Scale the intrinsics to an image of this (height, width), or raise if they do not fit.

        If the file states no size, the principal point shows which of the two sizes it is for.
        """
        own = self.size or min([size, depth_size or size], key=self._off_centre)
        is_stretched = abs(own[1] / own[0] * size[0] / size[1] - 1) > _MAX_STRETCH
        if not self.file or (not is_stretched if self.size else self.is_centred_in(own)):
            return resize_intrinsics(self.camera, own, size)
        if self.fallback:
            return self.fallback.for_image(size, depth_size)
        raise DepthcueError(
            f"The camera in {self.file} is not for images of {size[1]}x{size[0]}: its principal "
            f"point is at ({self.camera.cx:.5g}, {self.camera.cy:.5g}).",
            "Pass the intrinsics for the images' actual size with --intrinsics FX,FY,CX,CY.",
        )

    def is_centred_in(self, size: Size) -> bool:
        across, down = self._offsets(size)
        is_resized = abs(across) > _RESIZED_OFF_CENTRE and abs(across - down) < _SAME_OFFSET
        return self._off_centre(size) <= _MAX_OFF_CENTRE and not is_resized

    def _offsets(self, size: Size) -> tuple[float, float]:
        return self.camera.cx / size[1] - 0.5, self.camera.cy / size[0] - 0.5

    def _off_centre(self, size: Size) -> float:
        return max(map(abs, self._offsets(size)))


@dataclass(frozen=True)
class CameraFile:
    """A file that may describe a camera. Its text is read once, when it is first needed."""

    path: Path

    @property
    def is_tum_or_scannet(self) -> bool:
        """TUM's `rgb.txt` and ScanNet's `_info.txt` give a camera, despite their names."""
        if self.path.name.lower() not in ("rgb.txt", "info.txt", "_info.txt"):
            return False
        with suppress(DepthcueError):
            return bool(_TUM.search(self._text[:200]) or _SCANNET.search(self._text))
        return False

    @cached_property
    def spec(self) -> CameraSpec:
        """The intrinsics. If the file describes several cameras, those of the colour camera."""
        path, text = self.path, self._text
        if camera := self._tum_camera:
            return CameraSpec(camera, path, _TUM_SIZE)
        text = f"K=[{matrix[1]}]" if (matrix := _SCANNET.search(text)) else _colour_section(text)
        spec = CameraSpec(parse_camera(text, path), path)
        heights, widths = ({*map(float, side.findall(text))} for side in _SIDES)
        if len(heights) == len(widths) == 1 and min(*heights, *widths) >= 1:
            size = round(min(heights)), round(min(widths))
            return CameraSpec(spec.camera, path, size) if spec.is_centred_in(size) else spec
        return spec

    @cached_property
    def depth_units(self) -> float | None:
        """The depth's units per metre, if the file states them unambiguously."""
        try:
            stated = {(name.lower(), float(value)) for name, value in _UNITS.findall(self._text)}
        except DepthcueError:
            return None
        if self._tum_camera:
            return _TUM_UNITS
        if len(stated) != 1:
            return None
        ((name, value),) = stated
        if value >= 100:  # RealSense's settings give `depth_units` in micrometres
            return None if "unit" in name else round(value, 1)
        if value <= 0 or name == '"scale':
            return None
        if self.path.name.lower() == "scene_camera.json":  # BOP states millimetres per unit
            return round(1000 / value, 1)
        return round(1 / value, 1) if value <= 0.01 else None  # RealSense states metres per unit

    @cached_property
    def _text(self) -> str:
        return "" if self.path.suffix.lower() == ".npy" else read_text(self.path, _MAX_FILE_BYTES)

    @property
    def _tum_camera(self) -> Intrinsics | None:
        named = _TUM.search(self._text[:200]) if self.path.name.lower() == "rgb.txt" else None
        return _TUM_CAMERAS[named[1]] if named else None


def _colour_section(text: str) -> str:
    """Return the colour camera's part of a JSON file that has several, or else all the text."""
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
