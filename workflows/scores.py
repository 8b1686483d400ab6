"""Scoring and comparing whatever users name: runs, folders of predictions, and others' models."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import DepthcueError
from ..core.files import refuse_existing
from ..core.images import write_png
from ..core.progress import Report, silent
from ..datasets.store import Location
from ..evaluation import predictors
from ..evaluation.comparison import Compared, compare, load_evaluation, save_evaluation
from ..evaluation.gallery import gallery
from ..evaluation.scoring import (
    Evaluation,
    Rules,
    choose_frames,
    evaluate,
    evaluate_predictor,
    run_predictor,
)


def score_any(
    datasets: Sequence[Location],
    rules: Rules,
    *,
    run: Path | None = None,
    predictions: Path | None = None,
    depth_scale: float | None = None,
    model: str | None = None,
    save: Path | None = None,
    worst: Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    report: Report = silent,
) -> list[Evaluation]:
    """Score one of `run`, `predictions` and `model`; perhaps save that, and draw the worst.

    With several data sets, each one's files have its number and name before their suffix.
    """
    if [run, predictions, model].count(None) != 2:
        raise DepthcueError(
            "Say what to score.", "Give RUN and DATASET, or DATASET with --predictions or --model."
        )
    if predictions and rules.flip:
        raise DepthcueError("Saved predictions cannot be flipped.", "Leave out --flip.")
    for name in datasets:
        if Path(name, "run.json").exists():
            raise DepthcueError(
                f"{name} is a run, not a data set.",
                "Score one run, or --predictions, or --model. Use `compare` for several runs.",
            )
    tags = [f".{k + 1}.{Path(name).stem}" * (len(datasets) > 1) for k, name in enumerate(datasets)]
    files = [[path and path.with_stem(path.stem + tag) for path in (save, worst)] for tag in tags]
    refuse_existing(*(path for pair in files for path in pair if path), overwrite=overwrite)
    chosen, results = [choose_frames(each, rules) for each in datasets], []
    for (store, frames, protocol), (scores_file, picture_file) in zip(chosen, files, strict=True):
        if run:
            predictor = run_predictor(run, store, frames, rules, device, report)
        elif predictions:
            predictor = predictors.of_folder(predictions, frames, depth_scale)
        else:
            predictor = predictors.of_transformers(str(model), rules.flip, device)
        results.append(
            result := evaluate_predictor(predictor, store, frames, protocol, rules, report)
        )
        if scores_file:
            save_evaluation(result, scores_file)
        if picture_file:
            named = {frame.id: frame for frame in frames if frame.id in result.worst}
            shown = [named[id_] for id_ in result.worst]
            write_png(picture_file, gallery(shown, predictor, protocol, result.alignment))
    return results


def compare_any(
    named: Sequence[Path],
    dataset: Location | None,
    rules: Rules,
    device: str | None = None,
    report: Report = silent,
) -> tuple[str, list[Compared]]:
    """The caption and rows for runs and saved scores. By default, on the first run's data set."""
    runs = [path for path in named if not path.is_file()]
    if runs and dataset is None:
        from ..training.engine.run_folder import read_run_settings

        dataset = read_run_settings(runs[0])["dataset"]
    evaluations = [
        load_evaluation(path)
        if path.is_file()
        else evaluate(path, str(dataset), rules, device, report)
        for path in named
    ]
    captions = dict.fromkeys(each.caption for each in evaluations)
    return " | ".join(captions), compare(evaluations)
