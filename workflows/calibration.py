"""Calibrating any model to metres with a few frames that have measured depth."""

import os
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path

import numpy as np
import onnx

from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.files import atomic_write, claim_folder, write_json
from ..core.progress import Report, Status, silent
from ..core.tensor_files import FORMAT_VERSION
from ..cues.inputs import Inputs
from ..datasets import Frames
from ..datasets.leaks import UsedFrames
from ..datasets.store import Location
from ..evaluation.calibration import Calibration, DepthPairs, fit_calibration
from ..models import DepthModel, Model, open_model
from ..models.architectures.transformers import transformers_architecture
from ..models.base import DepthNetwork
from ..models.formats import ONNX_FILE, SETTINGS_FILE, is_transformers_model
from ..models.interface import ModelInput
from ..models.onnx import editing
from ..models.onnx.runtime import OnnxModel
from ..models.preprocessing import Preprocessing
from ..models.saving import MODEL_FILE, save_model
from ..training import make_recipe
from ..training.data.cameras import with_cameras
from ..training.data.loader import BatchLoader
from ..training.data.ranges import metric_frames
from ..training.data.sources import DataSource, open_sources, record_frames
from ..training.engine.run_folder import read_run_settings
from ..training.tasks.initialisation import StartingPoint, new_model

_PIXELS = 5000  # sampled from each frame


def calibrate(
    model: str | PathLike[str],
    dataset: Location,
    out: str | PathLike[str],
    split: str = "train",
    most_frames: int = 32,
    device: str | None = None,
    report: Report = silent,
) -> Calibration:
    """Fit a model's output to metres, and save the result as a new run.

    The frames count as training frames of the new run, so it is never scored on them unnoticed.

    Args:
        model: A run folder, an ONNX file, or a transformers depth model's name or folder.
        dataset: A data set with depth in metres.
        out: The folder for the new run.
        split: The training split from which evenly spaced frames are taken.
        most_frames: The largest number of frames to use.
        device: A torch device. The default is the best one available.
        report: A callback that receives progress.
    """
    run, (whole,) = Path(out), open_sources(dataset, split)
    _refuse_existing_run(run)
    if not (measured := metric_frames(whole.frames)):
        raise DepthcueError(
            f"The split {split!r} of {whole.name} has no depth in metres to calibrate on.",
            "Import frames whose depth has a known unit, with --depth-scale.",
        )
    source = replace(whole, frames=measured.subsample(most_frames))
    opened = _open_with_cameras(source, model, device)
    if note := opened.card.unfinished_note(model):
        report(Status(note))
    learned_from, chosen_on = opened.seen_frames()
    seen_frames = record_frames([source], [], learned_from, report=report), chosen_on
    fit = fit_calibration(_depth_pairs(opened, source.frames, report), opened.card.is_metric)
    origin = {"calibrated": os.fspath(model), "dataset": source.dataset.location, "split": split}
    with claim_folder(run, SETTINGS_FILE, "a run"):
        _refuse_existing_run(run)
        settings = origin | {"format_version": FORMAT_VERSION, "cues": {}} | asdict(fit)
        write_json(run / SETTINGS_FILE, settings)
        if isinstance(opened, Model):
            save_model(_calibrated(opened, fit, seen_frames[0]), run)
        elif isinstance(opened, OnnxModel):
            _save_graph(opened, fit, seen_frames, run)
    return fit


def _refuse_existing_run(run: Path) -> None:
    """Only the leftovers of an interrupted calibration may be overwritten."""
    is_run = (run / SETTINGS_FILE).exists()
    has_result = any((run / name).exists() for name in (MODEL_FILE, ONNX_FILE))
    if is_run and (has_result or "calibrated" not in read_run_settings(run)):
        raise DepthcueError(f"{run} already contains a run.", "Choose another folder with --out.")


def _open_with_cameras(
    source: DataSource, name: str | PathLike[str], device: str | None
) -> DepthModel:
    """Open the model, and make these frames' camera its default for images of unknown cameras."""
    # Convert it to a run, as fine-tuning does before its first step.
    if is_transformers_model(name):
        start = StartingPoint(transformers=transformers_architecture(os.fspath(name)))
        plain = {"mirror": False, "crop_width": None}
        recipe = start.adapt_recipe(make_recipe("transformers", "small", plain))
        data = BatchLoader([source], Inputs(True, []), lambda _: [], recipe)
        pretrained = new_model(data, start, UsedFrames(), UsedFrames())
        pretrained.network.to(pick_device(device))
        is_metric = start.transformers is not None and start.transformers.output == "metres"
        return replace(pretrained, depth=replace(pretrained.depth, is_metric=is_metric))
    model = open_model(name, device)
    if isinstance(model, OnnxModel):
        model.card = replace(
            model.card, preprocessing=_graph_preprocessing(model.card.preprocessing, source.frames)
        )
    elif isinstance(model, Model):
        uses_focal = "focal" not in model.architecture.preprocessing_overrides
        model = replace(
            model, preprocessing=with_cameras(model.preprocessing, source.frames, uses_focal)
        )
    return model


def _graph_preprocessing(own: Preprocessing, frames: Frames) -> Preprocessing:
    """Add the frames' cameras, but keep ignoring the focal length wherever the graph did."""
    preprocessing = with_cameras(own, frames, uses_focal=bool(own.focal))
    fixed_focals = {
        name: focal
        for name in own.uncalibrated
        for columns, rows in [map(int, name.split("x"))]
        if (focal := own.assumed_focal((rows, columns)))
    }
    uncalibrated = sorted({*own.uncalibrated, *preprocessing.uncalibrated})
    return replace(
        preprocessing, cameras=preprocessing.cameras | fixed_focals, uncalibrated=uncalibrated
    )


def _depth_pairs(model: DepthModel, frames: Frames, report: Report) -> list[DepthPairs]:
    card, random, pairs = model.card, np.random.default_rng(0), []
    estimates = model.stream(ModelInput(frame.rgb, frame.focal) for frame in frames)
    for done, (frame, (_, (depth, _))) in enumerate(zip(frames, estimates, strict=True), start=1):
        truth = frame.valid_depth
        usable = (truth > 0) & np.isfinite(truth) & (depth > 0) & np.isfinite(depth)
        if pixels := random.permutation(
            np.flatnonzero(usable & ~card.at_limit(depth, frame.focal))
        )[:_PIXELS].tolist():
            focal_ratio = card.preprocessing.focal_ratio(frame.sequence.info.size, frame.focal)
            pairs.append(
                DepthPairs(
                    depth.flat[pixels] / focal_ratio, truth.flat[pixels] / focal_ratio, frame.scene
                )
            )
        report(Status("Predicting", done, len(frames)))
    if not pairs:
        raise DepthcueError(
            "No pixel in these frames has both measured depth and a prediction within the "
            "model's range.",
            "Use frames that have depth, or use more of them with --frames.",
        )
    return pairs


def _calibrated(model: Model, fit: Calibration, learned_from: UsedFrames) -> Model:
    depth = model.depth.calibrated(fit.factor, fit.power)
    network = DepthNetwork(model.architecture, model.inputs.layout, depth, model.network.live)
    network.copy_weights_from(model.network)
    return replace(model, depth=depth, network=network, learned_from=learned_from)


def _save_graph(
    model: OnnxModel, fit: Calibration, seen_frames: tuple[UsedFrames, UsedFrames], run: Path
) -> None:
    graph = onnx.load(model.path, "protobuf", load_external_data=False)
    editing.assume_cameras(graph, model.card.preprocessing)
    editing.calibrate(graph, fit.factor, fit.power, model.card.farthest)
    farthest = fit.factor * model.card.farthest**fit.power
    editing.add_metadata(
        graph, replace(model.card, output="metres", farthest=farthest), seen_frames
    )
    with atomic_write(run / ONNX_FILE) as scratch:
        onnx.save(graph, scratch, "protobuf")
