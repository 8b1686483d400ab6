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
        help="The architecture: dino (the default), dpt, pix2pix, bts, adabins, "
        "binsformer, bfn, auty, auty-plain, or your own network as "
        "FILE.py:Class."
    ),
]
Recipe = Annotated[
    str | None,
    Option(
        help="The training recipe: small, long, paper, kitti, nyu, or a TOML file. "
        "The default is small, or paper for models other than dino on a CUDA "
        "GPU."
    ),
]
Steps = Annotated[int | None, Option(help="The number of training steps. Overrides the recipe.")]
Seed = Annotated[
    int | None, Option(help="The random seed for initial weights, data order and augmentation.")
]
Split = Annotated[str, Option(help="The split to train on, such as train or train-10.")]


def train(
    datasets: Annotated[list[str], Argument(help="One or more data sets: folders or fsspec URLs.")],
    out: Annotated[Path, Option(help="The folder to save the run in.")],
    model: Model = None,
    inputs: Annotated[
        str | None,
        Option(
            help="The network's inputs as letters: I for the image (the default), plus cues, "
            "as in IRFO. `depthcue cues list` shows the letters."
        ),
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
        str | None,
        Option(
            help="The sampling weight of each data set, such as 3,1. By default, the weights "
            "follow the numbers of frames."
        ),
    ] = None,
    encoder_from: Annotated[
        str | None,
        Option(metavar="DIR", help="Start from the encoder that `pretrain` saved in this folder."),
    ] = None,
    live: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Compute the cues R, F and O inside the model, with the network that `cues "
            "fit live` saved in this folder.",
        ),
    ] = None,
    protocol: Protocol = None,
    compile: Annotated[bool, Option("--compile", help="Use torch.compile.")] = False,
    scheduler: Scheduler = None,
    workers: Annotated[
        int | None,
        Option(
            min=1,
            help="The number of worker processes that precompute the frozen encoder's "
            "features. By default, the training process does it.",
        ),
    ] = None,
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Train a depth network. Repeat the command to resume it, or raise --steps to extend it."""
    from .. import training
    from ..core.cluster import Cluster
    from ..training.recipe_selection import choose_recipe

    letters = cue_letters(inputs or "") or None
    overrides = settings(changes, steps=steps, seed=seed, live=live, encoder_from=encoder_from)
    title, chosen = choose_recipe(datasets, split, model, recipe, overrides, start_from, device)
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
    out: Annotated[Path, Option(help="The folder to save the encoder in.")],
    model: Annotated[
        str | None,
        Option(
            help="The model whose encoder to pretrain: bts (the default), adabins, "
            "binsformer or bfn."
        ),
    ] = None,
    inputs: Annotated[
        str, Option(help="The inputs as letters: I for the image, plus cues.")
    ] = "IRFO",
    recipe: Recipe = None,
    steps: Steps = None,
    seed: Seed = None,
    changes: Changes = None,
    split: Split = "train",
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Pretrain an encoder to reconstruct masked images and cues. This needs no depth."""
    from .. import training
    from ..training.recipe_selection import choose_recipe

    letters, overrides = cue_letters(inputs), settings(changes, steps=steps, seed=seed)
    title, chosen = choose_recipe(
        [dataset], split, model, recipe, overrides, None, device, pretraining=True
    )
    _say_once(title)
    with reporting() as report:
        trained = training.pretrain(
            dataset, out, chosen, letters, split=split, device=device, report=report
        )
    _print(trained, out, json)
    _say_once(f'To start from it: depthcue train DATASET --encoder-from "{out}" --out RUN')


def live(
    datasets: Annotated[
        list[str],
        Argument(help="One or more data sets. The cues are used as extracted in the first."),
    ],
    out: Annotated[Path, Option(help="The folder to save the network in.")] = Path("live"),
    recipe: Annotated[
        str | None, Option(help="The training recipe: large (the default on a CUDA GPU) or small.")
    ] = None,
    steps: Steps = None,
    seed: Seed = None,
    changes: Changes = None,
    split: Split = "train",
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Distil the cues R, F and O into one small, fast network, for `train --live`."""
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
        *[("steps skipped for NaN or infinity", trained.skipped_steps)]
        * bool(trained.skipped_steps),
        ("time spent waiting for data", f"{trained.waiting_share:.0%}"),
    ]
    print_table(f"Saved {out}", ["", ""], rows)
