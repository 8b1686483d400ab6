"""Predicting many images, with reading and writing overlapped, so that a kill loses nothing."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from ...core.arrays import Estimate, Rgb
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


@dataclass(frozen=True)
class PredictOptions:
    """The camera, if it is known, and what to write."""

    focal: float | None = None  # in pixels
    fov: float | None = None  # horizontal, in degrees
    npy: bool = False  # float32 metres, in place of a 16-bit PNG
    cloud: bool = False
    flip: bool = False
    depth_scale: float | None = None  # a PNG's units per metre

    def __post_init__(self) -> None:
        for name, value, least, most in [
            ("focal", self.focal, 1, 1e6),
            ("fov", self.fov, 1, 179),
            ("depth-scale", self.depth_scale, 0.001, 1e6),
        ]:
            if value is not None and not least <= value <= most:
                raise DepthcueError(
                    f"--{name} cannot be {value:g}.", f"Give a value from {least:g} to {most:.0f}."
                )
        if self.focal and self.fov:
            raise DepthcueError("--focal and --fov both describe the lens.", "Give only one.")
        if self.npy and self.depth_scale:
            raise DepthcueError("--npy always writes metres.", "Leave out --depth-scale or --npy.")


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

    `model` is anything that `open_model` takes, and `source` an image, a folder or a video. A
    video's depth goes into `NAME/`, and its colours into `NAME.colour.mp4`. A rerun resumes.
    """
    video = Video(source) if source.suffix.lower() in VIDEO_SUFFIXES else None
    photos = video_frames(video) if video else photos_at(source)
    film = out / f"{source.stem}.colour.mp4" if video else None
    files = {
        p.name: ResultFiles.named(out / p.stem, options.npy, options.cloud, film) for p in photos
    }
    opened = open_model(model, device)
    if note := opened.card.unfinished_note(model):
        report(Status(note))
    if options.depth_scale and not opened.card.is_metric:
        raise DepthcueError(
            f"{model} gives relative depth, which has no unit for --depth-scale to convert.",
            "Turn it into metres with `depthcue calibrate`, or leave that option out.",
        )
    job = fingerprint([str(source.resolve()), _identity(Path(model)), asdict(options)])
    paths = {path for each in files.values() for path in each.paths}
    with _resumable(out / f".unfinished-{job}", paths, overwrite):
        records = {
            photo.name: replace(record, image=photo.name)  # its path may be typed otherwise now
            for photo in photos
            if (record := files[photo.name].read_record()) and record.image_version == photo.version
        }
        left = [photo for photo in photos if photo.name not in records]
        for record in _predicted(opened, left, files, options, is_video=bool(video)):
            records[record.image] = record
            report(Status("Predicting", len(records), len(photos), "images"))
        results = [records[photo.name] for photo in photos]
        if video and film:
            write_video(film, _film_frames(results, files, report), video.rate)
    return results


def _predicted(
    model: DepthModel,
    photos: Sequence[Photo],
    files: dict[str, ResultFiles],
    options: PredictOptions,
    is_video: bool,
) -> Iterator[PredictionRecord]:
    """The network runs on this thread, while others read the next images and write the last."""
    card, origins = model.card, dict[str, str]()

    def read(photo: Photo) -> ModelInput:
        exif_focal, rgb = photo.read()
        lens = options.focal, options.fov, exif_focal
        focal, origins[photo.name] = choose_focal(card.preprocessing, rgb.shape[:2], *lens)
        return ModelInput(rgb, focal)

    def write(photo: Photo, found: tuple[ModelInput, Estimate]) -> PredictionRecord:
        (shot, (depth, _)), own = found, files[photo.name]
        if not np.isfinite(depth).all():
            raise DepthcueError(
                f"The model's depth for {photo.name} is not finite.", "Its weights are unusable."
            )
        at_limit = card.at_limit(depth, shot.focal)
        own.record.unlink(missing_ok=True)
        own.write_cloud(shot.rgb, depth, at_limit, shot.focal)
        units = own.write_depth(depth, at_limit, options.depth_scale)
        record = PredictionRecord(
            *(photo.name, photo.version, str(own.depth), str(own.picture), card.is_metric, units),
            *summary(depth, at_limit),
            shot.focal,
            origins[photo.name],
        )
        if not is_video:
            scale = _scale_for([record])
            write_png(own.picture, scale.with_legend(scale.colour(depth)))
        own.write_record(record)
        return record

    threads, ahead = min(model.batch_size, os.process_cpu_count() or 1), 2 * model.batch_size
    with (
        ThreadPoolExecutor(1 if is_video else threads) as readers,
        ThreadPoolExecutor(threads) as writers,
    ):
        found = model.stream(readers.map(read, photos, buffersize=ahead), options.flip)
        yield from writers.map(write, photos, found, buffersize=ahead)


def _film_frames(
    records: list[PredictionRecord], files: dict[str, ResultFiles], report: Report
) -> Iterator[Rgb]:
    """One scale serves the whole video, so that a colour always means the same distance."""
    scale = _scale_for(records)
    for done, record in enumerate(records, start=1):
        depth = files[record.image].read_depth(record)
        yield scale.with_legend(scale.colour(np.where(depth > 0, depth, np.float32(np.inf))))
        report(Status("Drawing", done, len(records)))


def _scale_for(records: list[PredictionRecord]) -> ColourScale:
    return ColourScale.between([each.usual_range for each in records], records[0].is_metric)


def _identity(model: Path) -> object:
    """It changes with the weights, and takes no time to find."""
    if checkpoint := checkpoint_file_of(model):
        return version_of(checkpoint)
    parts = [model] if model.is_file() else sorted(model.glob("*"))
    kinds = ".safetensors", ".onnx", ".bin"
    return [version_of(part) for part in parts if part.suffix.lower() in kinds] or str(model)


@contextmanager
def _resumable(marker: Path, files: set[Path], overwrite: bool) -> Iterator[None]:
    """The marker lists the files that are this job's own, until another job takes one over."""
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
