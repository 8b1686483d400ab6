"""The images to predict from, and their focal lengths."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...core.arrays import Rgb, Size
from ...core.errors import DepthcueError
from ...core.files import natural_order
from ...core.geometry import Intrinsics
from ...core.images import IMAGE_SUFFIXES, read_header, read_rgb
from ...core.video import Video
from ...models.preprocessing import Preprocessing

_WIDEST_LENS = 150  # degrees


@dataclass(frozen=True)
class Photo:
    """An image file, or a frame of a video."""

    name: str
    stem: Path  # of its results, within the output folder
    version: list[int]  # changes when its file does
    read: Callable[[], tuple[float | None, Rgb]]  # the focal length by EXIF, and the image


def version_of(path: Path) -> list[int]:
    found = path.stat()
    return [found.st_size, found.st_mtime_ns]


def video_frames(video: Video) -> list[Photo]:
    def read(number: int) -> tuple[None, Rgb]:
        return None, video.frame(number)

    version = version_of(video.path)
    return [
        Photo(f"{video.path} #{k}", Path(video.path.stem, f"{k:06}"), version, partial(read, k))
        for k in range(len(video))
    ]


def photos_at(source: Path) -> list[Photo]:
    def read(path: Path) -> tuple[float | None, Rgb]:
        return read_header(path).focal, read_rgb(path)  # the header first, which has the limit

    return [
        Photo(str(path), Path(path.stem), version_of(path), partial(read, path))
        for path in _images(source)
    ]


def choose_focal(
    preprocessing: Preprocessing,
    size: Size,
    focal: float | None,
    fov: float | None,
    exif_focal: float | None,
) -> tuple[float | None, str]:
    """The focal length in pixels, and where it comes from."""
    if focal or fov:
        origin = "given with --focal" if focal else "given with --fov"
        focal = focal or Intrinsics.from_fov(size, fov or 90).fx
        if focal < Intrinsics.from_fov(size, _WIDEST_LENS).fx:
            raise DepthcueError(
                f"A focal length of {focal:g} pixels sees over {_WIDEST_LENS} degrees.",
                "--focal is in pixels, not millimetres. Or give --fov.",
            )
    elif exif_focal:
        focal, origin = exif_focal, "from EXIF, for an uncropped photo"
    elif not (focal := preprocessing.assumed_focal(size)):
        use = (
            "so the model estimates it"
            if preprocessing.is_calibrated(size)
            else "and this model does not use it"
        )
        return None, f"unknown, {use}"
    elif f"{size[1]}x{size[0]}" in preprocessing.cameras:
        return focal, "ASSUMED: that of the training camera of this size"
    else:
        return focal, "ASSUMED: the training camera's field of view"
    unused = ", but NOT corrected for, as the model learned from unknown cameras"
    return focal, origin + unused * (not preprocessing.is_calibrated(size))


def _images(source: Path) -> list[Path]:
    if not source.exists():
        raise DepthcueError(f"There is no image, folder or video {source}.", "Check the path.")
    if not source.is_dir():
        return [source]
    images = [
        path
        for path in sorted(source.iterdir(), key=natural_order)
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not path.name.endswith((".depth.png", ".colour.png"))
    ]
    if not images:
        raise DepthcueError(f"There are no images in {source}.", "Name the folder that holds them.")
    stem, count = Counter(image.stem.lower() for image in images).most_common(1)[0]
    if count > 1:
        raise DepthcueError(
            f"{count} images in {source} are called {stem}, so their results would share a name.",
            "Rename all but one.",
        )
    return images
