"""The whole pipeline on the built-in city, in a few minutes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..capture import record
from ..capture.presets import street_plan
from ..core.arrays import Rgb
from ..core.images import write_png
from ..core.progress import Report, Status, silent
from ..cues import configure_cues, extract_cues
from ..datasets import Frame, open_dataset
from ..evaluation import evaluate
from ..evaluation.reports.pictures import colour_cue, colour_scale_for, image_grid
from ..evaluation.result import Evaluation
from ..models import Model, load_model
from ..models.catalogue import DEFAULT_MODEL
from ..training import make_recipe, train

CUES = "RLB"
INPUTS = {"N": "a blank input", "I": "the image", f"I{CUES}": "the image and its cues"}
MODEL_FOLDER = "model"
_MODEL = {"steps": 400}
_COMPARISON = {"steps": 300, "loss": "100*log-l1"}  # a discriminator would double the time
_R_PATCHES = 144  # enough for networks that see 48 rows
_SHOWN_FRAMES = 4


@dataclass(frozen=True)
class DemoResult:
    """The scores and files that the demo produced."""

    scores: list[Evaluation]  # of the small networks that compare the inputs
    model: Path
    model_scores: Evaluation
    picture: Path


def run_demo(out: Path, steps: int | None, spacing: float, report: Report = silent) -> DemoResult:
    """Capture the city, extract cues, and train and score four models in the folder `out`.

    `steps` overrides each model's number of training steps, and `spacing` is the distance between
    frames in metres. Every stage resumes, so a second call does only what is left.
    """
    dataset, picture, model = out / "city.zarr", out / "demo.png", out / MODEL_FOLDER

    def trained(run: Path, name: str, usual: Mapping[str, object], inputs: str) -> Evaluation:
        changes = {**usual, **dict.fromkeys(["steps", "snapshot_every"], steps or usual["steps"])}
        train(dataset, run, make_recipe(name, "small", changes), inputs, report=report)
        return evaluate(run, dataset, report=report)

    report(Status("1. Capturing the built-in city with varied cameras and lighting."))
    record(street_plan(spacing=spacing), dataset, report=report)
    report(Status("2. Extracting cues from RGB: relative size (R), perspective (L), blur (B)."))
    extract_cues(dataset, configure_cues(CUES, {"R.patches": _R_PATCHES}), report=report)
    scores = []
    for number, (inputs, meaning) in enumerate(INPUTS.items(), start=3):
        report(Status(f"{number}. Training and scoring a small network on {meaning} ({inputs})."))
        scores.append(trained(out / inputs, "pix2pix", _COMPARISON, inputs))
    report(Status("6. Training and scoring the default model, for real street photos."))
    model_scores = trained(model, DEFAULT_MODEL, _MODEL, "I")

    frames = open_dataset(dataset).frames("test").evenly_spaced(2 * _SHOWN_FRAMES + 1)[1::2]
    _, *seeing = (load_model(out / inputs) for inputs in INPUTS)
    write_png(picture, _gallery(frames, seeing, load_model(model)))
    return DemoResult(scores, model, model_scores, picture)


def _gallery(frames: list[Frame], models: list[Model], default: Model) -> Rgb:
    cues, scale = models[-1].inputs.cues, colour_scale_for(frames)
    titles = [cue.title for cue in cues]
    titles += [f"predicted from {model.inputs.letters}" for model in models]
    rows = [
        [
            frame.rgb,
            *(colour_cue(cue(frame.rgb)) for cue in cues),
            *(scale.colour(each.predict(frame.rgb, frame.focal)) for each in (*models, default)),
            scale.colour(frame.depth),
        ]
        for frame in frames
    ]
    return scale.with_legend(image_grid(["image", *titles, "the default model", "truth"], rows))
