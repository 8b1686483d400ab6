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

app = Typer(
    help="Compute depth cues from RGB images, and measure their quality.", no_args_is_help=True
)
fitters = Typer(help="Train the cues that learn from a data set's images.", no_args_is_help=True)
app.add_typer(fitters, name="fit")

Segmenter = Annotated[
    str | None,
    Option(
        help="The instance segmenter for the cues F, O, C and A: detr-sam-fast, detr-sam, "
        "mask-rcnn, recorded, masks:FOLDER, or a transformers model."
    ),
]
Glove = Annotated[
    Path | None,
    Option(
        help="A file of 25-dimensional GloVe vectors that embed class names for the cues S and "
        "C, instead of the default text encoder."
    ),
]
FitOn = Annotated[str, Option(help="The training split that learned cues are fitted on.")]

# The settings with which the thesis computed R.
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
    cues: Annotated[
        str,
        Option(
            help="The cues as letters, such as RFO, or your own as FILE.py:Class. Separate "
            "several entries with commas."
        ),
    ],
    segmenter: Segmenter = None,
    glove: Glove = None,
    changes: Changes = None,
    fit_on: FitOn = "train",
    fit_from: Annotated[
        str | None,
        Option(
            metavar="DATASET|RUN", help="Reuse R and O as they were fitted on this data set or run."
        ),
    ] = None,
    plugins: Plugins = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Compute cues and store them in a data set. Run it again to resume."""
    from ..cues.fitting import choose_cues
    from ..datasets import open_dataset

    overrides = settings(changes, segmenter=segmenter, glove=glove)
    wanted = choose_cues(open_dataset(dataset), cue_letters(cues), overrides, fit_on)
    if fit_from:
        from ..workflows.cue_reuse import reuse_fitted_cues

        wanted = reuse_fitted_cues(fit_from, wanted)
    _extract(dataset, wanted, fit_on, scheduler, workers, device, json)


@fitters.command()
def stego(
    dataset: DatasetArgument,
    checkpoint: Annotated[
        Path | None, Option(help="Use this published STEGO checkpoint instead of training a head.")
    ] = None,
    steps: Annotated[
        int, Option(min=1, help="The number of training steps, with 16 crops each.")
    ] = 5000,
    frames: Annotated[
        int, Option(min=2, max=20_000, help="The largest number of frames to train on.")
    ] = 1000,
    changes: Changes = None,
    fit_on: FitOn = "train",
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Train a STEGO head without labels, and extract the cue R with it."""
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
    image: Annotated[Path, Argument(help="The image to compute cues for.")],
    out: Annotated[Path, Option(help="The PNG file to write.")] = Path("cues.png"),
    cues: Annotated[
        str | None,
        Option(
            help="The cues to draw, as letters. The default is every cue whose network can be "
            "loaded."
        ),
    ] = None,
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
    cues: Annotated[
        str, Option(help="The cues to score, as letters. The default is every extracted cue.")
    ] = "",
    split: Annotated[
        str | None,
        Option(help="The split to score on. The default is val, or test if there is none."),
    ] = None,
    frames: Annotated[
        int, Option(min=1, max=2000, help="The largest number of frames to score.")
    ] = 200,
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
            f"Cue {letter} has no entry for the classes {', '.join(names)}, so it treats them as "
            f"background.{fix}",
            "yellow",
        )
    if json:
        print_json({**vars(done), "cues": [describe_cue(cue) for cue in done.cues]})
    else:
        titles = ", ".join(cue.title for cue in done.cues)
        say(f"All {done.frames} frames have {titles}; {done.computed} were computed now.")
