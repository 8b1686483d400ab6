"""The commands that train networks."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .options import (
    Changes,
    DatasetArgument,
    Device,
    Plugins,
    Protocol,
    Scheduler,
    cue_letters,
    numbers,
    settings,
)
from .output import JsonFlag, is_first_process, print_json, print_table, reporting, say

if TYPE_CHECKING:
    from ..training.engine import TrainingResult

Model = Annotated[
    str | None,
    Option(
        help="dino (the default), dpt, pix2pix, bts, adabins, binsformer, bfn, auty, auty-plain, "
        "or your own as FILE.py:Class."
    ),
]
Recipe = Annotated[
    str | None,
    Option(
        help="small, long, paper, kitti, nyu or FILE.toml. By default small, "
        "but paper on CUDA if --model names another than dino."
    ),
]
Steps = Annotated[int | None, Option(help="By default, as many as the recipe has.")]
Seed = Annotated[int | None, Option(help="For weights, order and augmentation.")]
Split = Annotated[str, Option(help="The training frames, such as train-10.")]


def train(
    datasets: Annotated[list[str], Argument(help="One or more data sets: folders or fsspec URLs.")],
    out: Annotated[Path, Option(help="The run's folder.")],
    model: Model = None,
    inputs: Annotated[
        str | None, Option(help="I for the image (the default), and cues' letters.")
    ] = None,
    recipe: Recipe = None,
    steps: Steps = None,
    seed: Seed = None,
    changes: Changes = None,
    split: Split = "train",
    start_from: Annotated[
        str | None,
        Option(
            "--from",
            help="Fine-tune this run, transformers depth model, or BTS or AdaBins checkpoint.",
        ),
    ] = None,
    weights: Annotated[
        str | None, Option(help="The data sets' shares, such as 3,1. By default, by their frames.")
    ] = None,
    encoder_from: Annotated[
        str | None, Option(metavar="DIR", help="Start from what `pretrain` made, with its cues.")
    ] = None,
    live: Annotated[
        str | None, Option(metavar="DIR", help="Get R, F and O from what `cues fit live` made.")
    ] = None,
    protocol: Protocol = None,
    compile: Annotated[bool, Option("--compile", help="Use torch.compile.")] = False,
    scheduler: Scheduler = None,
    workers: Annotated[
        int | None,
        Option(min=1, help="Processes that extract the encoder's features. By default, this one."),
    ] = None,
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Train a depth network. The same command resumes it, and more --steps extend it."""
    from .. import training
    from ..core.cluster import Cluster
    from ..training.recipe_selection import choose_recipe

    letters = cue_letters(inputs or "") or None
    asked = settings(changes, steps=steps, seed=seed, live=live, encoder_from=encoder_from)
    title, chosen = choose_recipe(datasets, split, model, recipe, asked, start_from, device)
    _say_once(title)
    with reporting() as report:
        trained = training.train(
            datasets,
            out,
            chosen,
            letters,
            split=split,
            weights=numbers(weights, "--weights") if weights else None,
            start_from=start_from,
            protocol=protocol,
            device=device,
            compile=compile,
            cluster=Cluster(scheduler, workers) if scheduler or workers else None,
            report=report,
        )
    _print(trained, out, json)


def pretrain(
    dataset: DatasetArgument,
    out: Annotated[Path, Option(help="The folder for the encoder.")],
    model: Annotated[
        str | None, Option(help="bts (the default), adabins, binsformer or bfn.")
    ] = None,
    inputs: Annotated[str, Option(help="I for the image, and cues' letters.")] = "IRFO",
    recipe: Recipe = None,
    steps: Steps = None,
    seed: Seed = None,
    changes: Changes = None,
    split: Split = "train",
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Teach a model's encoder to fill in hidden parts of images and cues. It needs no depth."""
    from .. import training
    from ..training.recipe_selection import choose_recipe

    letters, asked = cue_letters(inputs), settings(changes, steps=steps, seed=seed)
    title, chosen = choose_recipe(
        [dataset], split, model, recipe, asked, None, device, pretraining=True
    )
    _say_once(title)
    with reporting() as report:
        trained = training.pretrain(
            dataset, out, chosen, letters, split=split, device=device, report=report
        )
    _print(trained, out, json)
    _say_once(f'To start from it: depthcue train DATASET --encoder-from "{out}" --out RUN')


def live(
    datasets: Annotated[list[str], Argument(help="Data sets. The first one's cues are taken.")],
    out: Annotated[Path, Option(help="The folder for the network.")] = Path("live"),
    recipe: Annotated[
        str | None, Option(help="large or small. By default large on CUDA, else small.")
    ] = None,
    steps: Steps = None,
    seed: Seed = None,
    changes: Changes = None,
    split: Split = "train",
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Train one small network that gives R, F and O in a single pass, for `train --live`."""
    from .. import training

    chosen = training.live_recipe(recipe, settings(changes, steps=steps, seed=seed), device)
    with reporting() as report:
        trained = training.fit_live(
            datasets, out, chosen, split=split, device=device, report=report
        )
    _print(trained, out, json)
    _say_once(f'To use it: depthcue train DATASET --live "{out}" --out RUN')


def _say_once(text: str) -> None:
    if is_first_process():
        say(text)


def _print(trained: TrainingResult, out: Path, json: bool) -> None:
    if not is_first_process():
        return
    if json:
        return print_json(asdict(trained))
    overall = {"the validation frames": trained.val_abs_rel}
    scores = (trained.val_by_dataset or overall).items()
    rows = [
        ("steps", trained.steps),
        ("loss", f"from {trained.first_loss:.3f} to {trained.last_loss:.3f}"),
        ("weights kept from step", trained.kept_step),
        *((f"AbsRel on {name}", score) for name, score in scores if score is not None),
        *[("steps skipped as not finite", trained.skipped_steps)] * bool(trained.skipped_steps),
        ("time spent waiting for data", f"{trained.waiting_share:.0%}"),
    ]
    print_table(f"Saved {out}", ["", ""], rows)
