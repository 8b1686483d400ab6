"""`depthcue cues`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from .options import (
    Changes,
    DatasetArgument,
    Device,
    Overwrite,
    Plugins,
    Scheduler,
    Workers,
    cue_letters,
    settings,
)
from .output import JsonFlag, print_json, print_records, reporting, say

if TYPE_CHECKING:
    from ..cues import Cue

app = Typer(help="Compute depth cues from RGB, and judge them.", no_args_is_help=True)
fitters = Typer(help="Train cues on a data set's images.", no_args_is_help=True)
app.add_typer(fitters, name="fit")

Segmenter = Annotated[
    str | None,
    Option(
        help="For F, O, C and A: detr-sam-fast, detr-sam, mask-rcnn, recorded, masks:FOLDER, "
        "or a model."
    ),
]
Glove = Annotated[Path | None, Option(help="GloVe's 25 numbers for S and C, not a text encoder's.")]
FitOn = Annotated[str, Option(help="The training split to fit on.")]

# As the thesis computed R.
_PUBLISHED_STEGO = {
    "backbone": "facebook/dino-vitb8",
    "share_of_blocks": 1,
    "square": 320,
    "mirror": True,
    "nearest": True,
}


@app.command()
def extract(
    dataset: DatasetArgument,
    cues: Annotated[str, Option(help="Letters, such as RFO, or FILE.py:Class; joined by commas.")],
    segmenter: Segmenter = None,
    glove: Glove = None,
    changes: Changes = None,
    fit_on: FitOn = "train",
    fit_from: Annotated[
        str | None, Option(metavar="DATASET|RUN", help="Take R as it was fitted there.")
    ] = None,
    plugins: Plugins = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Add cues to a data set. Only what is missing is computed, so run it again to resume."""
    from ..cues.fitting import choose_cues
    from ..datasets import open_dataset

    asked = settings(changes, segmenter=segmenter, glove=glove)
    wanted = choose_cues(open_dataset(dataset), cue_letters(cues), asked, fit_on)
    if fit_from:
        from ..workflows.cue_reuse import reuse_fitted_cues

        wanted = reuse_fitted_cues(fit_from, wanted)
    _extract(dataset, wanted, fit_on, scheduler, workers, device, json)


@fitters.command()
def stego(
    dataset: DatasetArgument,
    checkpoint: Annotated[
        Path | None, Option(help="Train nothing: take this published head, as the thesis did.")
    ] = None,
    steps: Annotated[int, Option(min=1, help="Of 16 crops each.")] = 5000,
    frames: Annotated[
        int, Option(min=2, max=20_000, help="How many to learn from, at most.")
    ] = 1000,
    changes: Changes = None,
    fit_on: FitOn = "train",
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Extract R through STEGO's head, which learns without labels."""
    from ..cues import configure_cues
    from ..training.tasks.stego import fit_stego

    published = {**_PUBLISHED_STEGO, "head": checkpoint} if checkpoint else {}
    cue: Any = configure_cues("R", settings(changes, **published))[0].on(device)
    if not checkpoint:
        with reporting() as report:
            cue = fit_stego(dataset, cue, steps, frames, fit_on, report)
    _extract(dataset, [cue], fit_on, scheduler, workers, device, json)


@app.command("list")
def list_cues(plugins: Plugins = None, json: JsonFlag = False) -> None:
    """List the cues and their settings."""
    from ..cues.catalogue import known_cues

    cues = [
        {"letter": c.letter, "name": c.name, "channels": c().channels, "settings": c().settings}
        for c in known_cues()
    ]
    print_json(cues) if json else print_records("Cues", cues)


@app.command()
def show(
    image: Annotated[Path, Argument(help="Any photo.")],
    out: Annotated[Path, Option(help="The picture to write.")] = Path("cues.png"),
    cues: Annotated[str | None, Option(help="By default, all whose networks can be had.")] = None,
    segmenter: Segmenter = None,
    glove: Glove = None,
    changes: Changes = None,
    plugins: Plugins = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the cues of one image."""
    from ..cues.catalogue import configure_cues, known_cues
    from ..workflows.photo_cues import show_cues

    letters = cue_letters(cues or "") or "".join(c.letter for c in known_cues()[1:])
    wanted = configure_cues(letters, settings(changes, segmenter=segmenter, glove=glove))
    with reporting() as report:
        show_cues(image, out, [cue.on(device) for cue in wanted], not cues, overwrite, report)
    say(f"Wrote {out}.")


@app.command()
def score(
    dataset: DatasetArgument,
    cues: Annotated[str, Option(help="By default, all that are extracted.")] = "",
    split: Annotated[str | None, Option(help="By default val, or without one, test.")] = None,
    frames: Annotated[int, Option(min=1, max=2000, help="How many to take, at most.")] = 200,
    plugins: Plugins = None,
    json: JsonFlag = False,
) -> None:
    """Measure cues against the data set's depth, instances and poses."""
    from ..evaluation.cue_scores import score_cues

    with reporting() as report:
        split, scores = score_cues(dataset, cue_letters(cues), split, frames, report)
    rows = [asdict(each) for each in scores]
    print_json({"split": split, "scores": rows}) if json else print_records(f"Split {split}", rows)


def _extract(
    dataset: str,
    cues: list[Cue],
    fit_on: str,
    scheduler: str | None,
    workers: int | None,
    device: str | None,
    json: bool,
) -> None:
    from ..core.cluster import Cluster
    from ..cues.catalogue import describe_cue
    from ..cues.extraction import extract_cues

    with reporting() as report:
        done = extract_cues(dataset, cues, Cluster(scheduler, workers, device), report, fit_on)
    for letter, names in done.unknown_classes.items():
        fix = " Add them with --set F.sizes=FILE." * (letter == "F")
        say(
            f"{letter} has no entry for {', '.join(names)}: they count as background.{fix}",
            "yellow",
        )
    if json:
        print_json({**vars(done), "cues": [describe_cue(cue) for cue in done.cues]})
    else:
        titles = ", ".join(cue.title for cue in done.cues)
        say(f"All {done.frames} frames have {titles}; {done.computed} were computed now.")
