import csv
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from depthcue.cues import configure_cues
from depthcue.cues.inputs import Inputs
from depthcue.cues.storage import CueReader
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti
from depthcue.datasets.splitting.make_splits import make_splits
from depthcue.evaluation import evaluate
from depthcue.evaluation.comparison import gain_interval
from depthcue.evaluation.measures.cue_dependency import cue_dependency, normalised_dependency
from depthcue.evaluation.measures.thesis import THESIS_METRICS, best_five, exp, flu
from depthcue.evaluation.metrics import MetricAccumulator, error_sums
from depthcue.evaluation.protocols import PROTOCOLS
from depthcue.evaluation.reports.tables import FORMATS, MeanStd, Table
from depthcue.models import load_model
from depthcue.models.layers.encoders import first_convolution
from depthcue.training import train
from depthcue.workflows.experiments import load_grid


def test_exp_over_the_thesis_table_4_gives_its_table_5():
    table_4, shares = load_grid("thesis-2").published, [" 10%", " 25%", ""]
    found = [
        [exp(table_4[f"pix2pix IRFO{a}"], table_4[f"pix2pix I{b}"]) for a in shares] for b in shares
    ]
    assert np.allclose(
        found, [[1.12, 1.24, 1.35], [0.991, 1.09, 1.18], [0.915, 1.00, 1.08]], atol=0.01
    )


def test_flu_and_the_best_five_by_hand():
    snapshots = [dict.fromkeys(THESIS_METRICS, x) for x in (1, 1, 6, 1, 1, 1)]
    assert flu(snapshots) == pytest.approx(((6 - 2) ** 2 / 2 + (1 - 2) ** 2 / 2) ** 0.5)
    assert flu([dict.fromkeys(THESIS_METRICS, x) for x in range(1, 9)]) == 0  # a steady climb
    assert (best_five(snapshots)["abs_rel"], best_five(snapshots)["delta1"]) == (1, 2)


def test_cue_dependency_runs_from_no_weight_on_cues_to_all(trained):
    dataset, model = open_dataset(trained.dataset), load_model(trained.run)
    frames = dataset.frames("test")
    weights, cues = (
        first_convolution(model.network)[1].weight.data,
        CueReader(dataset, model.inputs.cues, frames),
    )
    weights.zero_()
    weights[:, :3] = 1
    assert cue_dependency(model, frames, cues) == 0
    weights[::2] = torch.arange(37).ge(3)[:, None, None]
    assert cue_dependency(model, frames, cues) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("letters", "ratio", "normalised"),
    [("B", 0.083, 0.332), ("F", 0.478, 0.956), ("R", 0.962, 1.05), ("RFO", 0.965, 1.05)],
)
def test_normalised_dependency_is_that_of_the_thesiss_table_9(letters, ratio, normalised):
    inputs = Inputs(True, configure_cues(letters))
    assert normalised_dependency(ratio, inputs) == pytest.approx(normalised, rel=0.005)
    assert normalised_dependency(0, Inputs(True, [])) is None


@pytest.fixture
def saved_scores(depthcue, kitti_tree, tmp_path):
    """Saves the scores of predictions that are too far by a share, which may differ by drive."""
    import_kitti(kitti_tree(tmp_path / "raw", dict.fromkeys(range(200, 212), 2)), "set")
    make_splits("set", hold_out={"test": "70%"}, name="many")
    frames = open_dataset("set").frames("many-test")

    def save(name, errors, *options):
        by_scene = dict(
            zip(sorted(frames.scenes), np.resize(errors, len(frames.scenes)), strict=True)
        )
        for frame in frames:
            Path(name, frame.id).parent.mkdir(parents=True, exist_ok=True)
            np.save(Path(name, frame.id), frame.depth * (1 + by_scene[frame.scene]))
        depthcue(
            "evaluate",
            "--predictions",
            name,
            "set",
            "--split",
            "many-test",
            "--save",
            f"{name}.json",
            *options,
        )
        return f"{name}.json"

    return save


def test_a_steady_gain_is_told_from_one_that_rests_on_some_scenes(depthcue, saved_scores):
    files = [
        saved_scores(*each)
        for each in [("base", [0.1]), ("steady", [0.09]), ("lucky", [0.01, 0.11, 0.11, 0.11])]
    ]
    _, steady, lucky = json.loads(depthcue("compare", *files, "--json").out)["runs"]
    assert steady["exp"] == pytest.approx(
        (4 + 2 / 0.9 + 1 / 0.81 + np.log(1.1) / np.log(1.09)) / 8, abs=1e-4
    )
    assert (steady["verdict"], lucky["verdict"]) == ("better", "unclear") and lucky["exp"] > 1
    assert "over scenes but not seeds" in " ".join(depthcue("compare", *files).out.split())


def test_scores_that_were_made_differently_are_not_compared(depthcue, saved_scores):
    files = saved_scores("a", [0.1]), saved_scores("b", [0.1], "--align", "median", "--pooled")
    assert "averaging, alignment" in depthcue("compare", *files).err
    aligned = saved_scores("c", [0.1], "--align", "median")
    assert "--align median" in depthcue("compare", files[0], aligned).err


def test_runs_are_scored_on_their_own_data_set(depthcue, trained):
    printed = depthcue("compare", trained.run, trained.run, "--format", "csv").out
    first, second = csv.DictReader(printed.splitlines())
    expected = evaluate(trained.run, trained.dataset).metrics["abs_rel"]
    assert float(first["abs_rel"]) == pytest.approx(expected)
    assert (first["verdict"], second["verdict"]) == ("baseline", "too few scenes")


def test_names_stay_text():
    name = "=1+1 | a_b & \\input <i>"
    table = Table("", [{"run": name, "exp": -1.0}])
    assert list(csv.reader(FORMATS["csv"](table).splitlines()))[1][:2] == [f"'{name}", "-1.0"]
    assert r"| =1+1 \| a\_b \& \\input \<i\> | -1.000 |" in FORMATS["markdown"](table)
    assert r"a\_b \& \textbackslash{}input" in FORMATS["latex"](table)


def test_a_table_has_units_arrows_deviations_and_the_best_in_bold():
    scores = {"a": ([0.1, 0.2, 0.3], [0.9], [3]), "b": ([0.1], [0.8], [4])}
    keys = "abs_rel", "delta1", "rmse"
    rows = [
        {"run": name} | dict(zip(keys, map(MeanStd.of, each), strict=True))
        for name, each in scores.items()
    ]
    assert FORMATS["markdown"](Table("", rows)).splitlines()[:4] == [
        "| run | AbsRel ↓ | δ1 ↑ | RMSE (m) ↓ |",
        "|-|-|-|-|",
        "| a | 0.200 ± 0.100 | **0.900** | **3.000** |",
        "| b | **0.100** | 0.800 | 4.000 |",
    ]
    latex = FORMATS["latex"](Table("", rows))
    assert r"a & 0.200 $\pm$ 0.100 & \textbf{0.900}" in latex and latex.isascii()


def test_runs_that_differ_only_in_their_seed_share_a_row(depthcue, streets, small_recipe):
    for name, steps, seed in ("a", 1, 0), ("longer/a", 2, 0), ("b", 1, 1):
        train(streets, name, small_recipe("pix2pix", steps=steps, seed=seed))
    both, longer = json.loads(depthcue("compare", "a", "longer/a", "b", "--json").out)["runs"]
    assert longer["name"] == "longer/a"
    assert (both["name"], both["seeds"], longer["seeds"]) == ("a, b", 2, 1)
    a, b = (evaluate(name, streets).metrics["abs_rel"] for name in "ab")
    assert both["metrics"]["abs_rel"] == pytest.approx((a + b) / 2)
    assert both["deviations"]["abs_rel"] == pytest.approx(abs(a - b) / 2**0.5)


def test_seeds_of_one_recipe_are_told_apart_in_about_one_comparison_of_twenty():
    random, truth = np.random.default_rng(0), np.full(4, 2.0)

    def seeds(error):
        """Each seed has its own luck, which it shares with all of its 30 scenes."""
        for luck in random.normal(error, 0.004, 3):
            totals = {}
            for scene in range(30):
                tally, share = MetricAccumulator(pooled=False), luck + random.normal(0, 0.002)
                tally.add(error_sums(truth * (1 + share), truth, PROTOCOLS["full"]))
                totals[scene] = tally.totals
            yield SimpleNamespace(scene_totals=totals, averaging="per image")

    def share_told_apart(error):
        intervals = [gain_interval([*seeds(error)], [*seeds(0.08)]) for _ in range(100)]
        return np.mean([not low <= 1 <= high for low, high in intervals])

    assert 0.01 <= share_told_apart(0.08) <= 0.1
    assert share_told_apart(0.06) > 0.9
