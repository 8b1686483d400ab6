"""From photos and videos to depth files."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..core.arrays import Depth, Rgb, Size
from ..core.depth_files import PNG_UNITS, read_depth_file, write_depth_png, write_ply
from ..core.errors import DepthcueError
from ..core.files import fingerprint, natural_order, refuse_existing, replacing, sole_writer
from ..core.geometry import Intrinsics
from ..core.images import IMAGE_SUFFIXES, read_header, read_rgb, write_png
from ..core.pretrained import weights_digest
from ..core.progress import Report, Status, silent
from ..core.video import VIDEO_SUFFIXES, Video, write_video
from ..evaluation.pictures import colour_depth, with_depth_scale
from ..models import Model, load_model

_WIDEST_LENS = 150  # degrees


@dataclass(frozen=True)
class Wanted:
    """The camera, if it is known, and what to write."""

    focal: float | None = None  # in pixels
    fov: float | None = None  # horizontal, in degrees
    npy: bool = False  # float32 metres, in place of a 16-bit PNG
    cloud: bool = False
    flip: bool = False

    def __post_init__(self) -> None:
        is_sound = (self.focal is None or 1 <= self.focal < 1e6) and (
            self.fov is None or 1 <= self.fov < 180
        )
        if not is_sound or (self.focal and self.fov):
            raise DepthcueError(
                "That is no camera.", "Give either --focal in pixels, or --fov in degrees."
            )

    def files(self, stem: Path) -> list[Path]:
        """Depth, and perhaps a cloud."""
        suffixes = [".depth.npy" if self.npy else ".depth.png", *[".ply"] * self.cloud]
        return [stem.with_name(stem.name + suffix) for suffix in suffixes]


_PLAIN = Wanted()


@dataclass(frozen=True)
class _Item:
    name: str
    stem: Path  # of its files
    picture: Path
    read: Callable[[], tuple[float | None, Rgb]]  # the focal length by EXIF, and the image


@dataclass(frozen=True)
class Predicted:
    image: str
    depth: str
    picture: str
    median: float
    is_metric: bool  # otherwise depth is relative: right up to a scale
    focal: float | None
    assumed: str  # where that focal length comes from


def predict_files(
    run: Path,
    source: Path,
    out: Path,
    wanted: Wanted = _PLAIN,
    overwrite: bool = False,
    device: str | None = None,
    report: Report = silent,
) -> list[Predicted]:
    """For each image write `NAME.depth.png` and `NAME.colour.png`. After a kill it resumes.

    A video's depth goes into `NAME/`, a file a frame, and its colours into `NAME.colour.mp4`.
    """
    model = load_model(run, device)
    if model.unfinished_at is not None:
        report(
            Status(
                f"{run} has not finished, so its checkpoint of step {model.unfinished_at} is used."
            )
        )
    video = Video(source) if source.suffix.lower() in VIDEO_SUFFIXES else None
    items = _frames(video, out) if video else _photos(source, out, report)
    job = fingerprint([str(source.resolve()), weights_digest(model.network), asdict(wanted)])
    files = {path for item in items for path in (item.picture, *wanted.files(item.stem))}
    results: list[Predicted] = []

    def coloured(item: _Item) -> Rgb:
        depth, focal, assumed = _depth_of(item, model, wanted)
        paths = str(wanted.files(item.stem)[0]), str(item.picture)
        median = float(np.median(depth[::4, ::4]))
        results.append(Predicted(item.name, *paths, median, model.depth.is_metric, focal, assumed))
        report(Status("Predicting", len(results), len(items), "images"))
        return with_depth_scale(colour_depth(depth), model.depth.is_metric)

    with _resumable(out / f".unfinished-{job}", files, overwrite):
        if video:
            write_video(items[0].picture, map(coloured, items), video.rate)
        for item in [] if video else items:
            write_png(item.picture, coloured(item))
    return results


@contextmanager
def _resumable(marker: Path, files: set[Path], overwrite: bool) -> Iterator[None]:
    """While the marker stands, those of the files that exist are this job's own."""
    with sole_writer(lock := marker.with_name(".lock"), of=marker.parent):
        if not marker.exists():
            refuse_existing(*sorted(files), overwrite=overwrite)
            for path in [*files, *marker.parent.glob(".unfinished-*")]:
                path.unlink(missing_ok=True)
            marker.touch()
        yield
        marker.unlink()
    lock.unlink(missing_ok=True)


def _depth_of(item: _Item, model: Model, wanted: Wanted) -> tuple[Depth, float | None, str]:
    """From its file, if an interrupted command got that far."""
    exif_focal, rgb = item.read()
    focal, assumed = choose_focal(model, (rgb.shape[0], rgb.shape[1]), wanted, exif_focal)
    depth_file, *cloud_file = wanted.files(item.stem)
    if depth_file.exists():
        units = 1 if wanted.npy else PNG_UNITS
        return np.divide(read_depth_file(depth_file), units, dtype=np.float32), focal, assumed
    depth = model.predict(rgb, focal, wanted.flip)
    for path in cloud_file:
        if focal is None:
            raise DepthcueError("A point cloud needs the focal length.", "Give --focal or --fov.")
        camera = Intrinsics(focal, focal, (depth.shape[1] - 1) / 2, (depth.shape[0] - 1) / 2)
        sky = max(model.depth.maximum, float(depth.max()))
        write_ply(path, rgb, np.where(depth < 0.99 * sky, depth, 0), camera)
    if wanted.npy:  # depth comes last, as the sign that it is done
        with replacing(depth_file, keep_suffix=True) as scratch:
            np.save(scratch, depth)
    else:
        depth = np.rint(depth * PNG_UNITS).clip(max=65535) / PNG_UNITS  # as a rerun would read it
        write_depth_png(depth_file, depth)
    return depth, focal, assumed


def choose_focal(
    model: Model, size: Size, wanted: Wanted, exif_focal: float | None
) -> tuple[float | None, str]:
    """The focal length in pixels, and what it rests on."""
    if wanted.focal or wanted.fov:
        focal, origin = wanted.focal or Intrinsics.from_fov(size, wanted.fov or 90).fx, "as given"
        if focal < Intrinsics.from_fov(size, _WIDEST_LENS).fx:
            raise DepthcueError(
                f"A focal length of {focal:g} pixels sees over {_WIDEST_LENS} degrees.",
                "--focal is in pixels, not millimetres. Or give --fov.",
            )
    elif exif_focal:
        focal, origin = exif_focal, "from EXIF, for an uncropped photo"
    else:
        origin = "the training camera's field of view"
        if f"{size[1]}x{size[0]}" in model.optics.cameras:
            origin = "that of the training camera of this size"
        return model.optics.assumed_focal(size), f"ASSUMED: {origin}"
    unused = ", but NOT corrected for: the model learned such frames without intrinsics"
    return focal, origin + unused * (not model.optics.is_calibrated(size))


def _frames(video: Video, out: Path) -> list[_Item]:
    def read(number: int) -> tuple[None, Rgb]:
        return None, video.frame(number)

    folder, picture = out / video.path.stem, out / f"{video.path.stem}.colour.mp4"
    return [
        _Item(f"{video.path} #{number}", folder / f"{number:06}", picture, partial(read, number))
        for number in range(len(video))
    ]


def _photos(source: Path, out: Path, report: Report) -> list[_Item]:
    def read(path: Path) -> tuple[float | None, Rgb]:
        return read_header(path).focal, read_rgb(path)  # the header first, which has the limit

    if source.is_dir() and (count := len(list(source.glob("*.[hH][eE][iI][cCfF]")))):
        report(Status(f"{count} HEIC photos are left out. Convert them to JPEG."))
    return [
        _Item(str(path), out / path.stem, out / f"{path.stem}.colour.png", partial(read, path))
        for path in _images(source)
    ]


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
