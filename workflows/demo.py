"""The whole pipeline on the built-in city, in a few minutes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..capture import city_plan, record
from ..core.arrays import Rgb
from ..core.images import write_png
from ..core.progress import Report, Status, silent
from ..cues import extract_cues
from ..datasets import Frame, Frames, open_dataset
from ..evaluation import evaluate
from ..evaluation.pictures import colour_cue, colour_depth, sheet, with_depth_scale
from ..evaluation.scoring import Evaluation
from ..models import Model, load_model
from ..training import make_recipe, train

CUES = "RLB"
INPUTS = {"N": "a blank input", "I": "the image", f"I{CUES}": "the image and its cues"}


@dataclass(frozen=True)
class DemoResult:
    scores: list[Evaluation]
    picture: Path


def run_demo(out: Path, steps: int, spacing: float, report: Report = silent) -> DemoResult:
    """Every stage resumes, so a second call does only what is left."""
    dataset, picture = out / "city.zarr", out / "demo.png"
    recipe = make_recipe("pix2pix", "small", {"steps": steps, "snapshot_every": -(-steps // 4)})

    report(Status("1. Recording the built-in city by day, by night and in fog."))
    record(city_plan(spacing=spacing), dataset, report=report)
    report(Status("2. Extracting cues from RGB: relative size (R), perspective (L), blur (B)."))
    extract_cues(dataset, CUES, report=report)
    for number, (inputs, meaning) in enumerate(INPUTS.items(), start=3):
        report(Status(f"{number}. Training on {meaning} ({inputs})."))
        train(dataset, out / inputs, recipe, inputs, report=report)
    report(Status("6. Scoring on the test path, which no model has seen."))
    scores = [evaluate(out / inputs, dataset, report=report) for inputs in INPUTS]

    frames = _one_of_each_condition(open_dataset(dataset).frames("test"))
    _, *seeing = (load_model(out / inputs) for inputs in INPUTS)
    write_png(picture, _gallery(frames, seeing))
    return DemoResult(scores, picture)


def _one_of_each_condition(frames: Frames) -> list[Frame]:
    sequences = {each.info.condition: each for each in reversed(frames.sequences)}
    return [
        Frame(sequence, int(np.quantile(frames.rows[sequence], place, method="nearest")))
        for place, (_, sequence) in zip((0.1, 0.9, 0.7), sorted(sequences.items()), strict=True)
    ]


def _gallery(frames: list[Frame], models: list[Model]) -> Rgb:
    cues = models[-1].inputs.cues
    titles = [cue.title for cue in cues]
    titles += [f"predicted from {model.inputs.letters}" for model in models]
    rows = [
        [
            frame.rgb,
            *(colour_cue(cue(frame.rgb)) for cue in cues),
            *(colour_depth(model.predict(frame.rgb)) for model in models),
            colour_depth(frame.depth),
        ]
        for frame in frames
    ]
    return with_depth_scale(sheet(["image", *titles, "truth"], rows))
