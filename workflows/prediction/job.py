"""Resumable prediction of many images, with reading and writing overlapped with inference."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Depth, Estimate, Rgb
from ...core.colours import ColourScale
from ...core.errors import DepthcueError
from ...core.files import exclusive_lock, fingerprint, refuse_existing, write_file
from ...core.images import write_png
from ...core.progress import Report, Status, silent
from ...core.video import VIDEO_SUFFIXES, Video, write_video
from ...models import DepthModel, open_model
from ...models.formats import checkpoint_file_of
from ...models.interface import ModelInput
from .files import PredictionRecord, ResultFiles, summary
from .sources import Photo, choose_focal, photos_at, version_of, video_frames

if TYPE_CHECKING:  # plain prediction does not wait for zarr
    from ...cues.metres import Scale, ScaleEstimator

type _Result = tuple[ModelInput, Depth, Scale | None]


@dataclass(frozen=True)
class PredictOptions:
    """The camera, if it is known, and the output format."""

    focal: float | None = None  # in pixels
    fov: float | None = None  # horizontal, in degrees
    npy: bool = False  # write float32 metres instead of a 16-bit PNG
    cloud: bool = False  # also write a PLY point cloud
    flip: bool = False  # average with the prediction for the mirrored image
    depth_scale: float | None = None  # a PNG's units per metre
    metres_from_size: bool = False  # take each image's scale from the sizes of its objects
    sizes: str | None = None  # a table from `cues fit sizes` to use for that
    segmenter: str | None = None  # what finds those objects

    def __post_init__(self) -> None:
        for name, value, least, most in [
            ("focal", self.focal, 1, 1e6),
            ("fov", self.fov, 1, 179),
            ("depth-scale", self.depth_scale, 0.001, 1e6),
        ]:
            if value is not None and not least <= value <= most:
                raise DepthcueError(
                    f"--{name} cannot be {value:g}, which is out of range.",
                    f"Pass a value from {least:g} to {most:.0f}.",
                )
        if self.focal and self.fov:
            raise DepthcueError(
                "--focal and --fov both set the focal length.", "Pass only one of them."
            )
        if self.npy and self.depth_scale:
            raise DepthcueError(
                "--npy always writes metres, so --depth-scale cannot be used with it.",
                "Leave out one of the two.",
            )


_DEFAULTS = PredictOptions()


def predict_files(
    model: str | PathLike[str],
    source: Path,
    out: Path,
    options: PredictOptions = _DEFAULTS,
    overwrite: bool = False,
    device: str | None = None,
    report: Report = silent,
) -> list[PredictionRecord]:
    """Write `NAME.depth.png`, `NAME.depth.json` and `NAME.colour.png` for each image.

    For a video, the depth maps go into the folder `NAME/` and the coloured depth into
    `NAME.colour.mp4`. Repeating an interrupted call resumes it.

    Args:
        model: Anything that `open_model` takes.
        source: An image, a folder of images or a video.
        out: The output folder.
        options: The camera and the output format.
        overwrite: Replace the results of an earlier job.
        device: A torch device. The default is the best one available.
        report: A callback that receives progress.
    """
    video = Video(source) if source.suffix.lower() in VIDEO_SUFFIXES else None
    photos = video_frames(video) if video else photos_at(source)
    movie = out / f"{source.stem}.colour.mp4" if video else None
    files = {
        p.name: ResultFiles.named(out / p.stem, options.npy, options.cloud, movie) for p in photos
    }
    opened = open_model(model, device)
    if note := opened.card.unfinished_note(model):
        report(Status(note))
    estimator = _scale_estimator(model, opened, options, device)
    if options.depth_scale and not (opened.card.is_metric or estimator):
        raise DepthcueError(
            f"{model} predicts relative depth, which has no unit for --depth-scale to convert.",
            "Leave out --depth-scale, or first make the model predict metres with `depthcue "
            "calibrate`.",
        )
    table = options.sizes and version_of(Path(options.sizes))
    job = fingerprint(
        [str(source.resolve()), _weights_version(Path(model)), asdict(options), table]
    )
    paths = {path for each in files.values() for path in each.paths}
    with _resumable(out / f".unfinished-{job}", paths, overwrite):
        records = {
            photo.name: replace(record, image=photo.name)  # the path may be spelled differently now
            for photo in photos
            if (record := files[photo.name].read_record()) and record.image_version == photo.version
        }
        remaining = [photo for photo in photos if photo.name not in records]
        for record in _predict_photos(opened, remaining, files, options, estimator, bool(video)):
            records[record.image] = record
            report(Status("Predicting", len(records), len(photos), "images"))
        results = [records[photo.name] for photo in photos]
        if video and movie:
            write_video(movie, _movie_frames(results, files, report), video.rate)
    return results


def _scale_estimator(
    name: object, model: DepthModel, options: PredictOptions, device: str | None
) -> ScaleEstimator | None:
    """Load the segmenter and the sizes, if the options ask for metres from size."""
    if not (options.metres_from_size or options.sizes or options.segmenter):
        return None
    from ...cues.metres.estimation import ScaleEstimator, refuse_disparity

    if model.card.output == "relative disparity":
        refuse_disparity(name)
    return ScaleEstimator(options.sizes, options.segmenter, device)


def _predict_photos(
    model: DepthModel,
    photos: Sequence[Photo],
    files: dict[str, ResultFiles],
    options: PredictOptions,
    estimator: ScaleEstimator | None,
    is_video: bool,
) -> Iterator[PredictionRecord]:
    """Run the network on this thread, while other threads read images and write results."""
    card, focal_sources = model.card, dict[str, str]()

    def read(photo: Photo) -> ModelInput:
        exif_focal, rgb = photo.read()
        lens = options.focal, options.fov, exif_focal
        focal, focal_sources[photo.name] = choose_focal(card.preprocessing, rgb.shape[:2], *lens)
        return ModelInput(rgb, focal)

    def with_scale(photo: Photo, result: tuple[ModelInput, Estimate]) -> _Result:
        item, (depth, _) = result
        if not np.isfinite(depth).all():
            raise DepthcueError(
                f"The predicted depth for {photo.name} contains NaN or infinite values.",
                "The model's weights are probably damaged, or its training diverged. Use another "
                "model.",
            )
        is_guessed = "ASSUMED" in focal_sources[photo.name]
        return (
            item,
            depth,
            estimator(item.rgb, depth, item.focal, is_guessed) if estimator else None,
        )

    def write(photo: Photo, result: _Result) -> PredictionRecord:
        (item, depth, from_size), outputs = result, files[photo.name]
        at_limit, is_metric = card.at_limit(depth, item.focal), card.is_metric
        if from_size:
            depth, is_metric = depth * np.float32(from_size.factor or 1), bool(from_size.factor)
        outputs.record.unlink(missing_ok=True)
        outputs.write_cloud(item.rgb, depth, at_limit, item.focal)
        # A file in a unit that was asked for must not pass relative depth off as measurements.
        is_withheld = bool(options.depth_scale) and not is_metric
        units = outputs.write_depth(depth, at_limit | is_withheld, options.depth_scale)
        record = PredictionRecord(
            *(
                photo.name,
                photo.version,
                str(outputs.depth),
                str(outputs.picture),
                is_metric,
                units,
            ),
            *summary(depth, at_limit),
            item.focal,
            focal_sources[photo.name],
            asdict(from_size) if from_size else None,
        )
        if not is_video:
            scale = _scale_for([record])
            write_png(outputs.picture, scale.with_legend(scale.colour(depth)))
        outputs.write_record(record)
        return record

    threads, prefetch = min(model.batch_size, os.process_cpu_count() or 1), 2 * model.batch_size
    with (
        ThreadPoolExecutor(1 if is_video else threads) as readers,
        ThreadPoolExecutor(threads) as writers,
    ):
        result = model.stream(readers.map(read, photos, buffersize=prefetch), options.flip)
        scaled = map(with_scale, photos, result, strict=True)
        yield from writers.map(write, photos, scaled, buffersize=prefetch)


def _movie_frames(
    records: list[PredictionRecord], files: dict[str, ResultFiles], report: Report
) -> Iterator[Rgb]:
    """Colour all frames on one scale, so that a colour always means the same distance."""
    scale = _scale_for(records)
    for done, record in enumerate(records, start=1):
        depth = files[record.image].read_depth(record)
        yield scale.with_legend(scale.colour(np.where(depth > 0, depth, np.float32(np.inf))))
        report(Status("Drawing", done, len(records)))


def _scale_for(records: list[PredictionRecord]) -> ColourScale:
    is_metric = all(each.is_metric for each in records)
    return ColourScale.between([each.usual_range for each in records], is_metric)


def _weights_version(model: Path) -> object:
    """Return a value that changes with the model's weights, without reading them."""
    if checkpoint := checkpoint_file_of(model):
        return version_of(checkpoint)
    parts = [model] if model.is_file() else sorted(model.glob("*"))
    kinds = ".safetensors", ".onnx", ".bin"
    return [version_of(part) for part in parts if part.suffix.lower() in kinds] or str(model)


@contextmanager
def _resumable(marker: Path, files: set[Path], overwrite: bool) -> Iterator[None]:
    """Keep a marker file that lists this job's outputs, so that a rerun may reuse them.

    A job that overwrites any of those outputs deletes the marker.
    """
    out = marker.parent
    with exclusive_lock(lock := marker.with_name(".lock"), of=out):
        markers = {
            each: {out / os.fsdecode(name) for name in each.read_bytes().split(b"\0")}
            for each in out.glob(".unfinished-*")
        }
        new = files - markers.pop(marker, set())
        refuse_existing(*sorted(new), overwrite=overwrite)
        for path in [*(each for each, theirs in markers.items() if theirs & new), *new]:
            path.unlink(missing_ok=True)
        write_file(marker, b"\0".join(os.fsencode(path.relative_to(out)) for path in files))
        yield
        marker.unlink()
    lock.unlink(missing_ok=True)
