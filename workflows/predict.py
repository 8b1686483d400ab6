"""From photos and videos to depth files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Depth, Rgb, Size
from ..core.depth_files import PNG_UNITS, read_depth_file, write_depth_png, write_ply
from ..core.errors import DepthcueError
from ..core.files import fingerprint, natural_order, refuse_existing, replacing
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


_PLAIN = Wanted()


@dataclass(frozen=True)
class Predicted:
    image: str
    depth: str
    picture: str
    median_metres: float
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
    video = Video(source) if source.suffix.lower() in VIDEO_SUFFIXES else None
    images = [] if video else _images(source)
    stems = (
        [out / source.stem / f"{n:06}" for n in range(len(video))]
        if video
        else [out / i.stem for i in images]
    )
    pictures = (
        [out / f"{source.stem}.colour.mp4"] if video else [_named(s, ".colour.png") for s in stems]
    )
    suffixes = [".depth.npy" if wanted.npy else ".depth.png", *[".ply"] * wanted.cloud]
    model = load_model(run, device)
    job = fingerprint([str(source.resolve()), weights_digest(model.network), asdict(wanted)])
    unfinished = out / f".unfinished-{job}"
    files = [*pictures, *(_named(stem, suffix) for stem in stems for suffix in suffixes)]
    refuse_existing(*files, overwrite=overwrite or unfinished.exists())
    if overwrite and not unfinished.exists():  # or resuming would take another job's files for ours
        for path in [*files, *out.glob(".unfinished-*")]:
            path.unlink(missing_ok=True)
    if source.is_dir() and (heic := len(list(source.glob("*.[hH][eE][iI][cCfF]")))):
        report(Status(f"{heic} HEIC photos are left out. Convert them to JPEG."))
    results: list[Predicted] = []

    def predict(rgb: Rgb, name: str, exif_focal: float | None) -> Rgb:
        stem, size = stems[len(results)], (rgb.shape[0], rgb.shape[1])
        focal, assumed = choose_focal(model, size, wanted, exif_focal)
        depth_file = _named(stem, suffixes[0])
        depth: Depth
        if depth_file.exists():
            units = 1 if wanted.npy else PNG_UNITS
            depth = np.divide(read_depth_file(depth_file), units, dtype=np.float32)
        else:
            depth = model.predict(rgb, focal, wanted.flip)
            out.mkdir(parents=True, exist_ok=True)
            unfinished.touch()
            _write(stem, rgb, depth, focal, model, wanted)
        picture = str(pictures[0 if video else len(results)])
        results.append(
            Predicted(
                name, str(depth_file), picture, float(np.median(depth[::4, ::4])), focal, assumed
            )
        )
        report(Status("Predicting", len(results), len(stems), "images"))
        return with_depth_scale(colour_depth(depth))

    if video:
        frames: Iterator[Rgb] = (
            predict(rgb, f"{source} #{n}", None) for n, rgb in enumerate(video)
        )
        write_video(pictures[0], frames, video.rate)
    for image, picture in zip(images, pictures, strict=not video):
        exif_focal = read_header(image).focal
        colours = predict(read_rgb(image), str(image), exif_focal)
        with replacing(picture) as scratch:
            write_png(scratch, colours)
    unfinished.unlink(missing_ok=True)
    return results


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
        focal, origin = (
            exif_focal,
            "from EXIF, for an uncropped photo",
        )
    elif f"{size[1]}x{size[0]}" in model.optics.cameras:
        return model.optics.assumed_focal(size), "ASSUMED: that of the training camera of this size"
    else:
        return model.optics.assumed_focal(
            size
        ), "ASSUMED: the training camera's vertical field of view"
    unused = ", but NOT corrected for: the training frames had no intrinsics"
    return focal, origin + unused * (model.optics.focal is None)


def _write(
    stem: Path, rgb: Rgb, depth: Depth, focal: float | None, model: Model, wanted: Wanted
) -> None:
    """Depth comes last, as the sign that an image is done."""
    if wanted.cloud:
        if focal is None:
            raise DepthcueError("A point cloud needs the focal length.", "Give --focal or --fov.")
        camera = Intrinsics(focal, focal, (depth.shape[1] - 1) / 2, (depth.shape[0] - 1) / 2)
        in_range = np.where(depth < 0.99 * model.depth.maximum, depth, 0)
        with replacing(_named(stem, ".ply")) as scratch:
            write_ply(scratch, rgb, in_range, camera)
    with replacing(
        _named(stem, ".depth.npy" if wanted.npy else ".depth.png"), keep_suffix=True
    ) as scratch:
        if wanted.npy:
            np.save(scratch, depth)
        else:
            write_depth_png(scratch, depth.clip(max=65535 / PNG_UNITS))


def _named(stem: Path, suffix: str) -> Path:
    return stem.with_name(stem.name + suffix)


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
        and not path.name.endswith((".depth.png", ".colour.png", ".partial.png"))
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
