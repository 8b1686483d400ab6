import html
import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace as NS

import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.evaluation.metrics import MetricAccumulator, error_sums
from depthcue.evaluation.protocols import PROTOCOLS
from depthcue.workflows.experiments import load_grid, preset_names
from depthcue.workflows.experiments.results import Results
from depthcue.workflows.experiments.running import plan_runs

HOSTILE = "<script>document.title = 'ran'</script> $x$"
GRID = f"""
title = "{HOSTILE}"
seeds = [0, 1]
inputs = ["i", "IB"]
data = [50, 100]
note = "{HOSTILE}"
score = "best-five"
set = {{ steps = 6, width = 2, snapshot_every = 1 }}
published = {{ "pix2pix IB {HOSTILE}" = {{ abs_rel = 0.4321 }} }}
"""


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize("name", preset_names())
def test_every_preset_plans_and_its_published_rows_belong_to_runs(streets, name, scale):
    grid = load_grid(name, scale)
    assert len(plan_runs(grid, streets, "train")) == 3 * len(grid.arms)
    assert {label.removeprefix("exp over ") for label in grid.published} <= {
        arm.label for arm in grid.arms
    }
    assert all(grid.baseline_of(arm) for arm in grid.arms) and grid.substitutions


def test_a_paper_preset_pins_the_papers_choices(streets):
    grid = load_grid("thesis-3", "paper", {"steps": "5"})
    recipe = plan_runs(grid, streets, "train")["bts-IRFO-seed2"]
    assert (recipe.architecture.first_layer, recipe.augmentation.crop_width, recipe.keep) == (
        "repeat",
        704,
        "last",
    )
    assert {
        "segmenter": "mask-rcnn",
        "o.method": "inpainting",
        "r.square": 320,
    }.items() <= grid.arms[0].cues.items()
    assert "steps is set to 5." in grid.substitutions


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("input = 'I'", "no setting 'input'"),
        ("inputs = ['I', 'i']", "twice"),
        ("inputs = 'Imine.py:Cue'", "no cue 'M'"),
        ("baseline = 'n'", "baseline's inputs, N"),
        ("data = 0", "is not a valid value"),
        ("set = 3", "not a valid value"),
        ("seeds = [" + "1," * 3000 + "]", "more than 2000 runs"),
    ],
)
def test_a_mistake_in_a_grid_is_named(tmp_path, text, problem):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(DepthcueError, match=problem):
        load_grid(str(tmp_path / "grid.toml"))


@pytest.mark.parametrize("order", [1, -1])
def test_a_variant_of_the_baseline_is_compared_with_the_plain_one(order):
    grid = load_grid("pretrained-cues")
    grid = replace(grid, arms=grid.arms[::order])
    baselines = {arm.label: grid.baseline_of(arm).label for arm in grid.arms}
    assert baselines["bts I pretrained 10%"] == baselines["bts I 10%"] == "bts I 10%"
    assert baselines["bts I pretrained"] == baselines["bts IRFO repeat"] == "bts I"


def test_runs_can_be_left_out_by_name():
    kept = load_grid("thesis-1a", skip=["*R*", "pix2pix IL"]).arms
    assert [arm.inputs for arm in kept] == ["I", "IB", "IO", "IF", "IFO"]
    for pattern, problem in ("IL", "matches no run"), ("*", "leaves no run"):
        with pytest.raises(DepthcueError, match=problem):
            load_grid("thesis-1a", skip=[pattern])


@pytest.mark.parametrize("name", preset_names())
def test_no_small_preset_looks_at_test_frames_while_it_trains(name):
    assert not load_grid(name).watches_test


def test_the_interval_pairs_seeds_and_is_a_point_if_every_scene_gains_alike():
    def run(error, scenes=6):
        truth, protocol = np.full(4, 2.0), PROTOCOLS["full"]
        tally = MetricAccumulator(pooled=False)
        tally.add(error_sums(truth * (1 + error), truth, protocol))
        totals = dict.fromkeys(range(scenes), tally.totals)
        return NS(evaluation=NS(scene_totals=totals, averaging="per image"))

    grid = load_grid("thesis-1a")
    baseline, arm = grid.arms[:2]
    runs = {baseline.label: {0: run(0.1), 1: run(0.9)}, arm.label: {0: run(0.05)}}
    # The four δ are equal. AbsRel and RMSE halve, and SqRel falls to a quarter.
    gain = (4 + 2 + 2 + 4 + np.log(1.1) / np.log(1.05)) / 8
    assert Results(grid, runs, "val").interval(arm, baseline) == f"{gain:.3f} to {gain:.3f}"
    runs = {each.label: {0: run(0.1, scenes=4)} for each in (baseline, arm)}
    assert Results(grid, runs, "val").interval(arm, baseline) is None


def test_a_grid_runs_resumes_and_reports_in_a_browser(depthcue, streets, tmp_path):
    Path("grid.toml").write_text(GRID)
    command = "experiment", "run", "grid.toml", streets, "--out", "out"
    assert (
        len(json.loads(depthcue(*command, "--dry-run", "--json").out)) == 8
        and not Path("out").exists()
    )
    assert depthcue(*command, "--seeds", 1, "--workers", 2).code == 0
    done = depthcue(*command, "--workers", 1, "--json")
    assert "4 of 8 runs are done already" in done.err
    result = json.loads(done.out)
    assert [row["seeds"] for row in result["runs"]] == [2] * 4 and "CHOSEN ON TEST" in result[
        "method"
    ]
    assert "another experiment" in depthcue(*command, "--set", "steps=7").err

    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("there is no Chromium to open the page in")
    # A frame around the page can see what the browser made of it.
    shutil.copy("out/report.html", tmp_path)
    Path("probe.html").write_text(
        """<iframe src="report.html" onload="const page = this.contentDocument;
        document.body.textContent = JSON.stringify({title: page.title, text: page.body.innerText,
        scripts: page.scripts.length,
        widths: [...page.images].map(each => each.naturalWidth)})"></iframe>"""
    )
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [
        f"--user-data-dir={tmp_path / 'browser'}",
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    dom = subprocess.check_output([browser, *flags], text=True, timeout=120)
    page = json.loads(html.unescape(dom.partition("<body>")[2].partition("</body>")[0]))
    assert page["title"] == HOSTILE and page["scripts"] == 0
    assert "0.4321" in page["text"] and "Data efficiency" in page["text"]
    assert len(page["widths"]) == 3 + 4 and min(page["widths"]) > 500
