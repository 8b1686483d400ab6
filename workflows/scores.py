"""The work behind `depthcue evaluate` and `depthcue compare`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import DepthcueError
from ..core.files import refuse_existing
from ..core.images import write_png
from ..core.progress import Report, silent
from ..datasets.store import Location
from ..evaluation import predictors
from ..evaluation.comparison import (
    ComparisonRow,
    compare,
    comparison_table,
    load_evaluation,
    save_evaluation,
)
from ..evaluation.reports.gallery import gallery
from ..evaluation.reports.tables import Table
from ..evaluation.result import Evaluation
from ..evaluation.scoring import (
    ScoringOptions,
    apply_sizes,
    evaluate,
    evaluate_predictor,
    load_predictor,
    open_split,
)
from ..models.formats import SETTINGS_FILE, checkpoint_file_of, is_transformers_model, onnx_file_of


def evaluate_datasets(
    datasets: Sequence[Location],
    options: ScoringOptions,
    *,
    predictions: Path | None = None,
    depth_scale: float | None = None,
    model: str | None = None,
    save: Path | None = None,
    worst: Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    report: Report = silent,
) -> list[Evaluation]:
    """Score either a model or a folder of saved predictions on each data set.

    With several data sets, each one's number and name is added to the names of the output files.

    Args:
        datasets: The data sets' folders or URLs.
        options: How to score.
        predictions: A folder of saved depth maps.
        depth_scale: The units per metre of those maps.
        model: Anything that `open_model` takes.
        save: A JSON file to write the scores to.
        worst: A PNG file to draw the worst frames into.
    """
    if (predictions is None) == (model is None):
        raise DepthcueError(
            "Exactly one model or one folder of predictions must be named.",
            "Run `depthcue evaluate MODEL DATASET` or `depthcue evaluate DATASET --predictions "
            "FOLDER`.",
        )
    if predictions and options.flip:
        raise DepthcueError(
            "--flip has to run the model on mirrored images, so it does not work with "
            "--predictions.",
            "Leave out --flip.",
        )
    for name in datasets:
        if Path(name, SETTINGS_FILE).exists():
            raise DepthcueError(
                f"{name} is a run, not a data set.",
                "`evaluate` takes one model followed by data sets. To score several runs, use "
                "`depthcue compare`.",
            )
    tags = [f".{k + 1}.{Path(name).stem}" * (len(datasets) > 1) for k, name in enumerate(datasets)]
    files = [[path and path.with_stem(path.stem + tag) for path in (save, worst)] for tag in tags]
    refuse_existing(*(path for pair in files for path in pair if path), overwrite=overwrite)
    chosen, results = [open_split(each, options) for each in datasets], []
    for (store, frames, protocol), (scores_file, picture_file) in zip(chosen, files, strict=True):
        if predictions:
            predictor = predictors.from_folder(predictions, frames, protocol, depth_scale)
        else:
            predictor = load_predictor(str(model), store, frames, options, device, report)
        predictor = apply_sizes(predictor, store, frames, protocol, options, device, report)
        results.append(
            result := evaluate_predictor(predictor, store, frames, protocol, options, report)
        )
        if scores_file:
            save_evaluation(result, scores_file)
        if picture_file:
            named = {frame.id: frame for frame in frames if frame.id in result.worst}
            shown = [named[id_] for id_ in result.worst]
            write_png(picture_file, gallery(shown, predictor, protocol, result.alignment))
    return results


def compare_models(
    names: Sequence[str],
    dataset: Location | None,
    options: ScoringOptions,
    device: str | None = None,
    report: Report = silent,
) -> tuple[Table, list[ComparisonRow]]:
    """Score models or load saved scores, and compare each with the first.

    Without `dataset`, the models are scored on the data set that the first run was trained on.
    """
    saved = {name for name in names if _is_saved_score(Path(name))}
    if dataset is None and (models := [name for name in names if name not in saved]):
        dataset = _training_dataset(models)
    evaluations = [
        load_evaluation(Path(name))
        if name in saved
        else evaluate(name, str(dataset), options, device, report)
        for name in names
    ]
    # Runs with the same folder name, such as a/seed0 and b/seed0, are shown by their paths.
    counts = Counter(each.name for each in evaluations)
    evaluations = [
        replace(each, name=name) if counts[each.name] > 1 else each
        for name, each in zip(names, evaluations, strict=True)
    ]
    compared = compare(evaluations)
    return comparison_table(evaluations, compared), compared


def _is_saved_score(path: Path) -> bool:
    return path.is_file() and not (onnx_file_of(path) or checkpoint_file_of(path))


def _training_dataset(models: Sequence[str]) -> str:
    from ..training.engine.run_folder import read_run_settings

    for name in models:
        if not (
            Path(name).is_file() or checkpoint_file_of(Path(name)) or is_transformers_model(name)
        ):
            return str(read_run_settings(Path(name))["dataset"])
    raise DepthcueError(
        "None of these models is a run, so there is no training data set to score them on.",
        "Name a data set with --dataset.",
    )
