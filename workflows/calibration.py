"""Making a run that predicts metres from any model and a few frames with measured depth."""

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
from ..datasets.splitting.leaks import UsedFrames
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

_PIXELS = 5000  # of each frame


def calibrate(
    model: str | PathLike[str],
    dataset: Location,
    out: str | PathLike[str],
    split: str = "train",
    most_frames: int = 32,
    device: str | None = None,
    report: Report = silent,
) -> Calibration:
    """Fit a run, an ONNX file or a transformers model to metres, and save that as the run `out`.

    It uses evenly spread frames of a training split, and records them as training would.
    """
    run, (whole,) = Path(out), open_sources(dataset, split)
    _refuse_used(run)
    if not (measured := metric_frames(whole.frames)):
        raise DepthcueError(
            f"The split {split!r} of {whole.name} has no depth in metres to calibrate on.",
            "Import frames whose depth has a known unit, with --depth-scale.",
        )
    source = replace(whole, frames=measured.subsample(most_frames))
    opened = _with_cameras_of(source, model, device)
    if note := opened.card.unfinished_note(model):
        report(Status(note))
    learned_from, chosen_on = opened.seen_frames()
    history = record_frames([source], [], learned_from, report=report), chosen_on
    fit = fit_calibration(_pairs(opened, source.frames, report), opened.card.is_metric)
    origin = {"calibrated": os.fspath(model), "dataset": source.dataset.location, "split": split}
    with claim_folder(run, SETTINGS_FILE, "a run"):
        _refuse_used(run)
        settings = origin | {"format_version": FORMAT_VERSION, "cues": {}} | asdict(fit)
        write_json(run / SETTINGS_FILE, settings)
        if isinstance(opened, Model):
            save_model(_calibrated(opened, fit, history[0]), run)
        elif isinstance(opened, OnnxModel):
            _save_graph(opened, fit, history, run)
    return fit


def _refuse_used(run: Path) -> None:
    """Only what a killed calibration has left may be replaced."""
    is_run = (run / SETTINGS_FILE).exists()
    has_result = any((run / name).exists() for name in (MODEL_FILE, ONNX_FILE))
    if is_run and (has_result or "calibrated" not in read_run_settings(run)):
        raise DepthcueError(f"{run} holds a run already.", "Choose another --out.")


def _with_cameras_of(
    source: DataSource, name: str | PathLike[str], device: str | None
) -> DepthModel:
    """The model, which from now on assumes these frames' camera where it is told of no other."""
    if is_transformers_model(name):  # it becomes a run, as at the first step of fine-tuning
        start = StartingPoint(released=transformers_architecture(os.fspath(name)))
        plain = {"mirror": False, "crop_width": None}
        recipe = start.adapt_recipe(make_recipe("transformers", "small", plain))
        data = BatchLoader([source], Inputs(True, []), lambda _: [], recipe)
        released = new_model(data, start, UsedFrames(), UsedFrames())
        released.network.to(pick_device(device))
        is_metric = start.released is not None and start.released.output == "metres"
        return replace(released, depth=replace(released.depth, is_metric=is_metric))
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
    """A graph that ignores the focal length, at all sizes or at some, goes on as it did."""
    preprocessing = with_cameras(own, frames, uses_focal=bool(own.focal))
    settled = {
        name: focal
        for name in own.uncalibrated
        for columns, rows in [map(int, name.split("x"))]
        if (focal := own.assumed_focal((rows, columns)))
    }
    uncalibrated = sorted({*own.uncalibrated, *preprocessing.uncalibrated})
    return replace(
        preprocessing, cameras=preprocessing.cameras | settled, uncalibrated=uncalibrated
    )


def _pairs(model: DepthModel, frames: Frames, report: Report) -> list[DepthPairs]:
    card, random, pairs = model.card, np.random.default_rng(0), []
    estimates = model.stream(ModelInput(frame.rgb, frame.focal) for frame in frames)
    for done, (frame, (_, (depth, _))) in enumerate(zip(frames, estimates, strict=True), start=1):
        truth = frame.valid_depth
        usable = (truth > 0) & np.isfinite(truth) & (depth > 0) & np.isfinite(depth)
        if places := random.permutation(
            np.flatnonzero(usable & ~card.at_limit(depth, frame.focal))
        )[:_PIXELS].tolist():
            focal_ratio = card.preprocessing.focal_ratio(frame.sequence.info.size, frame.focal)
            pairs.append(
                DepthPairs(
                    depth.flat[places] / focal_ratio, truth.flat[places] / focal_ratio, frame.scene
                )
            )
        report(Status("Predicting", done, len(frames)))
    if not pairs:
        raise DepthcueError(
            "No pixel of these frames has both measured depth and a prediction within range.",
            "Calibrate on frames with depth, or take more of them with --frames.",
        )
    return pairs


def _calibrated(model: Model, fit: Calibration, learned_from: UsedFrames) -> Model:
    depth = model.depth.calibrated(fit.factor, fit.power)
    network = DepthNetwork(model.architecture, model.inputs.layout, depth, model.network.live)
    network.load_state_dict(network.state_dict() | model.network.state_dict())
    return replace(model, depth=depth, network=network, learned_from=learned_from)


def _save_graph(
    model: OnnxModel, fit: Calibration, history: tuple[UsedFrames, UsedFrames], run: Path
) -> None:
    graph = onnx.load(model.path, "protobuf", load_external_data=False)
    editing.assume_cameras(graph, model.card.preprocessing)
    editing.calibrate(graph, fit.factor, fit.power, model.card.farthest)
    farthest = fit.factor * model.card.farthest**fit.power
    editing.describe(graph, replace(model.card, output="metres", farthest=farthest), history)
    with atomic_write(run / ONNX_FILE) as scratch:
        onnx.save(graph, scratch, "protobuf")
