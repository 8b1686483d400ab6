"""Finding the input images and their focal lengths."""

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
    stem: Path  # the base name of its results, relative to the output folder
    version: list[int]  # changes when its file does
    read: Callable[[], tuple[float | None, Rgb]]  # returns the EXIF focal length and the image


def version_of(path: Path) -> list[int]:
    """Return the file's size and modification time."""
    found = path.stat()
    return [found.st_size, found.st_mtime_ns]


def video_frames(video: Video) -> list[Photo]:
    """List the frames of a video, without decoding them yet."""

    def read(number: int) -> tuple[None, Rgb]:
        return None, video.frame(number)

    version = version_of(video.path)
    return [
        Photo(f"{video.path} #{k}", Path(video.path.stem, f"{k:06}"), version, partial(read, k))
        for k in range(len(video))
    ]


def photos_at(source: Path) -> list[Photo]:
    """List one image file, or the images in a folder, without decoding them yet."""

    def read(path: Path) -> tuple[float | None, Rgb]:
        return read_header(path).focal, read_rgb(path)  # the header enforces the size limit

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
    """Return the focal length in pixels, and a phrase that says where it comes from.

    `focal` (pixels) or `fov` (degrees) takes precedence over `exif_focal`, and that over the
    model's training camera. `size` is the image's (height, width).
    """
    if focal or fov:
        origin = "given with --focal" if focal else "given with --fov"
        focal = focal or Intrinsics.from_fov(size, fov or 90).fx
        if focal < Intrinsics.from_fov(size, _WIDEST_LENS).fx:
            raise DepthcueError(
                f"A focal length of {focal:g} pixels would mean a field of view of over "
                f"{_WIDEST_LENS} degrees.",
                "--focal is in pixels, not millimetres. If you do not know it in pixels, pass "
                "--fov in degrees.",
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
        return focal, "ASSUMED from the training camera with this image size"
    else:
        return focal, "ASSUMED from the training camera's field of view"
    unused = ", but NOT used, because the model was trained without intrinsics"
    return focal, origin + unused * (not preprocessing.is_calibrated(size))


def _images(source: Path) -> list[Path]:
    if not source.exists():
        raise DepthcueError(f"There is no image, folder or video at {source}.", "Check the path.")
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
        raise DepthcueError(
            f"There are no images in {source}.",
            "Pass the folder that directly contains the images; subfolders are not searched.",
        )
    stem, count = Counter(image.stem.lower() for image in images).most_common(1)[0]
    if count > 1:
        raise DepthcueError(
            f"{count} images in {source} are called {stem}, so their results would share a name.",
            "Rename the files so that their names differ in more than the extension.",
        )
    return images
