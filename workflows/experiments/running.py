"""Running an experiment: its cues are extracted once, and then each run is one dask task."""

import gc
import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...core.cluster import AUTOMATIC, Cluster, run_shards, task_device
from ...core.errors import DepthcueError
from ...core.files import claim_folder, fingerprint, write_file, write_json
from ...core.images import encode_image
from ...core.memory import release_freed_memory
from ...core.progress import Report, Status, silent
from ...core.settings import build_settings
from ...core.text import read_text
from ...cues import configure_cues
from ...cues.catalogue import cue_classes, has_setting, known_cues
from ...cues.extraction import ensure_cues
from ...cues.fitting import choose_cues, prepare_cues
from ...cues.inputs import Inputs
from ...cues.objects.overlap import Overlap
from ...cues.storage import CueReader
from ...datasets import Dataset, open_dataset
from ...datasets.splitting.make_splits import make_splits
from ...datasets.splitting.splits import sibling_split, split_role
from ...datasets.store import Location
from ...evaluation import predictors
from ...evaluation.measures.cue_dependency import cue_dependency, normalised_dependency
from ...evaluation.reports.gallery import gallery
from ...evaluation.scoring import ScoringOptions, evaluate_predictor, open_split
from ...models import load_model
from ...training import Recipe, make_recipe, train
from ...training.data.ranges import UNSCALED
from ...training.engine.run_folder import stored_cue_fingerprints
from ...training.losses import check_loss
from ...training.recipe_selection import benchmark_of
from ...training.tasks.depth import split_live
from ...training.tasks.initialisation import load_starting_point
from .grids import Arm, Grid

PLAN_FILE, SCORE_FILE, GALLERY_FILE = "experiment.json", "score.json", "gallery.jpg"
_GALLERY_FRAMES = 3
_DEPENDENCY_FRAMES = 32
_one_run = threading.Lock()


@dataclass(frozen=True)
class _Task:
    dataset: str
    run: Path
    recipe: Recipe
    inputs: Inputs
    split: str
    options: ScoringOptions
    watch_test: bool
    device: str | None


def plan_runs(grid: Grid, location: Location, split: str | None = None) -> dict[str, Recipe]:
    """Return each run's recipe by the name of its folder, after checking every setting.

    It writes nothing. `split` names the training split, in place of the grid's own.
    """
    dataset = open_dataset(location)
    source = benchmark_of([dataset.training_frames(_training_split(grid, dataset, split))])
    for arm in grid.arms:
        _cue_settings(arm)
        if arm.set.get("loss"):
            recipe = make_recipe(arm.model, arm.recipe, arm.set, source)
            check_loss(recipe.loss, recipe.architecture.extra_losses(UNSCALED, set()))
    return {
        arm.folder(seed): make_recipe(arm.model, arm.recipe, arm.set | {"seed": seed}, source)
        for seed in grid.seeds  # so that an experiment cut short has every arm
        for arm in grid.arms
    }


def run_experiment(
    grid: Grid,
    location: Location,
    out: Path,
    split: str | None = None,
    cluster: Cluster = AUTOMATIC,
    report: Report = silent,
) -> None:
    """Extract the missing cues, then train and score every run of `grid` into the folder `out`.

    `location` is the data set, and `split` names its training split in place of the grid's own.
    `cluster` runs one training on each worker. The same call resumes an interrupted experiment.
    """
    recipes, dataset = plan_runs(grid, location, split), open_dataset(location)
    split = _training_split(grid, dataset, split)
    options = ScoringOptions(sibling_split(split, "test"), grid.protocol, flip=grid.flip)
    open_split(location, options)
    for recipe in {(each.live, each.encoder_from): each for each in recipes.values()}.values():
        load_starting_point(recipe, None)  # fail now, and not after the other runs
    for architecture in {each.architecture for each in recipes.values()}:
        architecture.resolved()
    with claim_folder(out, PLAN_FILE, "an experiment"):
        subsets = {arm.data for arm in grid.arms if arm.data < 100}
        if lacking := sorted(
            share for share in subsets if f"{split}-{share:g}" not in dataset.splits
        ):
            make_splits(
                location, subsets=lacking, name=sibling_split(split, "").removesuffix("-") or None
            )
            dataset = open_dataset(location)  # an open data set does not see new splits
        inputs = {
            arm.label: _inputs(
                arm,
                dataset,
                split,
                cluster.device,
                report,
                [out / "runs" / arm.folder(seed) for seed in grid.seeds],
            )
            for arm in grid.arms
        }
        cues = {cue.fingerprint: cue for each in inputs.values() for cue in each.cues}
        _record_plan(grid, dataset, split, inputs, out)
        for part in {split, options.split, sibling_split(split, "val")}.intersection(
            dataset.splits
        ):
            ensure_cues(dataset, list(cues.values()), dataset.frames(part), report, cluster)
        arms = {arm.folder(seed): arm for arm in grid.arms for seed in grid.seeds}
        tasks = [
            _Task(
                dataset.location,
                out.absolute() / "runs" / folder,
                recipe,
                inputs[arms[folder].label],
                _subset(split, arms[folder]),
                options,
                grid.watches_test,
                cluster.device,
            )
            for folder, recipe in recipes.items()
            if not (out / "runs" / folder / SCORE_FILE).exists()
        ]
        report(Status(f"{len(recipes) - len(tasks)} of {len(recipes)} runs are done already."))
        report(Status(f"To watch the others: tensorboard --logdir {out / 'runs'}"))
        run_shards(
            _run,
            tasks,
            title="Training",
            frames=len(tasks),
            unit="runs",
            cluster=cluster,
            report=report,
            runs_networks=True,
        )


def read_plan(out: Path) -> Grid:
    """Return the grid that the experiment in the folder `out` was started with."""
    if not (out / PLAN_FILE).is_file():
        raise DepthcueError(
            f"There is no experiment in {out}.", "Give the folder that `experiment run` wrote to."
        )
    return build_settings(Grid, json.loads(read_text(out / PLAN_FILE))["grid"])


def _training_split(grid: Grid, dataset: Dataset, asked: str | None) -> str:
    if asked or not grid.standard:
        return asked or "train"
    for name, record in dataset.catalogue["splits"].items():
        if split_role(name) == "train" and record.get("source") == grid.standard:
            return str(name)
    raise DepthcueError(
        f"This experiment needs the split {grid.standard}, which {dataset.location} does not have.",
        f"Run `depthcue dataset split DATASET --standard {grid.standard} --name {grid.standard}`, "
        "or name another with --split.",
    )


def _cue_settings(arm: Arm) -> tuple[str, dict[str, Any]]:
    """Return the letters of the arm's stored cues, and the settings that apply to those cues."""
    letters = (split_live(arm.inputs)[0] if arm.set.get("live") else arm.inputs).replace("I", "")
    configure_cues("".join(kind.letter for kind in known_cues()), arm.cues)  # raises on a mistake
    kinds = cue_classes(letters)
    return letters, {
        k: v for k, v in arm.cues.items() if any(has_setting(each, k) for each in kinds)
    }


def _subset(split: str, arm: Arm) -> str:
    """Return the name of the part of the training split that the arm learns from."""
    return split if arm.data == 100 else f"{split}-{arm.data:g}"


def _inputs(
    arm: Arm,
    dataset: Dataset,
    split: str,
    device: str | None,
    report: Report,
    runs: Iterable[Path] = (),
) -> Inputs:
    """Choose and fit the arm's cues. If one of its `runs` has started, it keeps that run's cues."""
    letters, settings = _cue_settings(arm)
    started_with = {name for run in runs for name in stored_cue_fingerprints(run)}
    subset, cues = _subset(split, arm), []
    for cue in choose_cues(dataset, letters, settings, subset, started_with) if letters else []:
        # O learns from depth, so it sees only the arm's own frames. R's fit uses no depth.
        fit_on = subset if isinstance(cue, Overlap) else split
        cues += prepare_cues(dataset, [cue.on(device)], fit_on, report)
    live = split_live(arm.inputs)[1] if arm.set.get("live") else ""
    return Inputs("I" in arm.inputs, cues, live)


def _record_plan(
    grid: Grid, dataset: Dataset, split: str, inputs: Mapping[str, Inputs], out: Path
) -> None:
    """Save the grid. Arms and seeds may be added later, but earlier arms must stay the same."""
    record = dataset.catalogue["splits"][split]
    notes = (
        [f"The split {split} stands in for {grid.standard}."]
        if grid.standard not in (None, record.get("source"))
        else []
    )
    if missing := dataset.frames(split).missing:
        notes.append(f"{missing} training frames are missing from the data set.")
    frames = [
        sorted((s.info.name, rows.tolist()) for s, rows in dataset.frames(name).rows.items())
        for name in (split, sibling_split(split, "test"))
    ]
    method = fingerprint([frames, grid.protocol, grid.flip, grid.score, grid.watch_test])
    arms = {
        a.label: fingerprint([asdict(a), method, [c.fingerprint for c in inputs[a.label].cues]])
        for a in grid.arms
    }
    earlier = json.loads(read_text(out / PLAN_FILE))["arms"] if (out / PLAN_FILE).exists() else {}
    if changed := [label for label in earlier if arms.get(label) != earlier[label]]:
        raise DepthcueError(
            f"{out} holds another experiment: its run {changed[0]!r} had different settings, cues "
            "or frames, or is now left out.",
            "Choose another folder with --out, or repeat the earlier command to resume.",
        )
    write_json(
        out / PLAN_FILE,
        {"grid": asdict(replace(grid, substitutions=grid.substitutions + notes)), "arms": arms},
    )


def _run(task: _Task) -> int:
    with _one_run:  # a worker's threads would share torch's seed
        try:
            return _train_and_score(task)
        finally:  # a worker trains dozens of networks, whose leftovers would add up
            gc.collect()
            release_freed_memory()


def _train_and_score(task: _Task) -> int:
    device = task_device(task.device)
    try:
        train(
            task.dataset,
            task.run,
            task.recipe,
            task.inputs,
            split=task.split,
            watch_test=task.watch_test,
            protocol=task.options.protocol,
            device=device,
        )
    except DepthcueError as error:
        raise DepthcueError(f"{task.run.name}: {error.problem}", error.fix) from None
    dataset, frames, protocol = open_split(task.dataset, task.options)
    model, training = load_model(task.run, device), dataset.frames(task.split)
    cues, stored = model.inputs.cues, CueReader(dataset, model.inputs.cues, frames)
    predictor = predictors.from_model(task.run.name, model, stored, protocol, task.options.flip)
    evaluation = evaluate_predictor(predictor, dataset, frames, protocol, task.options)
    shown = frames.evenly_spaced(2 * _GALLERY_FRAMES + 1)[1::2] or frames.evenly_spaced(1)
    picture = gallery(shown, predictor, protocol, evaluation.alignment, cues=cues, stored=stored)
    write_file(task.run / GALLERY_FILE, encode_image(picture, ".jpg"))
    dependency = cue_dependency(
        model, training.evenly_spaced(_DEPENDENCY_FRAMES), CueReader(dataset, cues, training)
    )
    scores = {
        "evaluation": asdict(evaluation),
        "cue_dependency": dependency,
        "normalised_dependency": normalised_dependency(dependency, model.inputs),
    }
    write_json(task.run / SCORE_FILE, scores)
    return 1
