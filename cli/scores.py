"""`depthcue evaluate` and `depthcue compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .options import (
    Device,
    Flip,
    Format,
    MetresFromSize,
    Overwrite,
    Plugins,
    Protocol,
    Sizes,
    SizeSegmenter,
)
from .output import (
    SHOWN_METRICS,
    JsonFlag,
    check_format,
    print_json,
    print_scores,
    print_table,
    reporting,
)

if TYPE_CHECKING:
    from ..evaluation.result import Evaluation

Split = Annotated[str, Option(help="The split to score on.")]
Pooled = Annotated[
    bool | None,
    Option(
        "--pooled/--per-image",
        help="Average over all pixels or over images. By default, the protocol decides.",
    ),
]
Align = Annotated[
    str | None,
    Option(
        help="Align each prediction to its ground truth: none, median (scale), affine (scale "
        "and shift) or disparity (scale and shift of inverse depth)."
    ),
]


def evaluate(
    names: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] DATASET...",
            help="A run, an ONNX file or a transformers model, followed by one or more data sets.",
        ),
    ],
    predictions: Annotated[
        Path | None, Option(help="Score the saved depth maps in this folder instead of a model.")
    ] = None,
    depth_scale: Annotated[
        float | None, Option(min=1e-6, help="The units per metre of the saved depth maps.")
    ] = None,
    model: Annotated[
        str | None, Option(help="The model to score, as an alternative to the first argument.")
    ] = None,
    split: Split = "test",
    protocol: Protocol = None,
    pooled: Pooled = None,
    flip: Flip = False,
    align: Align = None,
    metres_from_size: MetresFromSize = False,
    sizes: Sizes = None,
    segmenter: SizeSegmenter = None,
    details: Annotated[
        bool,
        Option(
            "--details",
            help="Also show scores by distance, sequence and condition, and the worst frames.",
        ),
    ] = False,
    worst: Annotated[Path | None, Option(help="Draw the worst frames into this PNG.")] = None,
    save: Annotated[
        Path | None, Option(help="Save the scores to this JSON file, which `compare` can read.")
    ] = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Score a model or saved predictions on a held-out split."""
    from ..evaluation import ScoringOptions
    from ..workflows.scores import evaluate_datasets

    is_named_first = not (predictions or model) and len(names) > 1
    model, datasets = (names[0], names[1:]) if is_named_first else (model, names)
    with reporting() as report:
        results = evaluate_datasets(
            datasets,
            ScoringOptions(
                split, protocol, pooled, flip, align, metres_from_size, sizes, segmenter
            ),
            predictions=predictions,
            depth_scale=depth_scale,
            model=model,
            save=save,
            worst=worst,
            overwrite=overwrite,
            device=device,
            report=report,
        )
    if json:
        facts = [{"dataset": k} | _plain(v) for k, v in zip(datasets, results, strict=True)]
        print_json(facts if len(facts) > 1 else facts[0])
        return
    for dataset, result in zip(datasets, results, strict=True):
        _print_scores(f"{result.name} on {dataset}. {result.caption}", result, details)


def _plain(result: Evaluation) -> dict[str, Any]:
    facts = asdict(result)
    del facts["scene_totals"]
    return facts.pop("metrics") | facts


def _print_scores(title: str, result: Evaluation, details: bool) -> None:
    others = {name: getattr(result, name) for name in ("boundary_f1", "temporal_error", "max")}
    scores = result.metrics | {name: x for name, x in others.items() if x is not None}
    lines = [(name, score, result.baseline.get(name)) for name, score in scores.items()]
    print_table(title, ["metric", "score", f"baseline: {result.baseline_name}"], lines)
    if result.size_scores:
        title = "The scale, by the mean absolute log ratio of predicted to true median depth"
        print_table(title, ["", ""], result.size_scores.items())
    if details:
        columns = ["frames", *SHOWN_METRICS]
        for kind, parts in result.by.items():
            rows = [[name, *(scores[each] for each in columns)] for name, scores in parts.items()]
            print_table(f"By {kind}", [kind, *columns], rows)
        print_table("Worst frames", ["frame", "abs_rel"], result.worst.items())


def compare(
    runs: Annotated[
        list[str],
        Argument(help="Models, or files from `evaluate --save`. The first is the baseline."),
    ],
    dataset: Annotated[
        str | None,
        Option(
            help="The data set to score on. The default is the one that the first run was "
            "trained on."
        ),
    ] = None,
    split: Split = "test",
    protocol: Protocol = None,
    pooled: Pooled = None,
    flip: Flip = False,
    align: Align = None,
    form: Format = "table",
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Compare the scores of several models. Runs that differ only in their seed share a row."""
    from ..evaluation import ScoringOptions
    from ..workflows.scores import compare_models

    check_format(form)
    with reporting() as report:
        table, compared = compare_models(
            runs, dataset, ScoringOptions(split, protocol, pooled, flip, align), device, report
        )
    if json or form.lower() == "json":
        print_json({"method": table.caption, "runs": [asdict(each) for each in compared]})
    else:
        print_scores(table, form)
