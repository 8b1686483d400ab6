"""Boundary F1, temporal consistency, and the baseline beside every score."""

import json
from pathlib import Path

import numpy as np
import pytest

from depthcue.core.geometry import Intrinsics
from depthcue.datasets import open_dataset
from depthcue.evaluation.measures.boundaries import boundary_f1
from depthcue.evaluation.measures.temporal import reprojection_error

EVERYWHERE = np.ones((10, 10), bool)


def step(column=5, ratio=2.0):
    return np.where(np.indices((10, 10))[1] < column, 1, ratio)


def test_boundary_f1_by_hand():
    assert boundary_f1(7 * step(), step(), EVERYWHERE) == pytest.approx(1)
    assert boundary_f1(step(column=6), step(), EVERYWHERE) == 0
    assert boundary_f1(1 / step(), step(), EVERYWHERE) == 0  # the wrong side is in front
    # Of the ten margins, which add up to 1.5, a step of 10% passes 5%, 7.2% and 9.4%.
    assert boundary_f1(step(ratio=1.1), step(), EVERYWHERE) == pytest.approx(0.21667 / 1.5, 1e-3)
    assert boundary_f1(step() * step(column=8), step(), EVERYWHERE) == pytest.approx(2 / 3)
    assert boundary_f1(step(), step(), step() == 1) is None  # a hole is no edge


def test_a_wall_that_is_approached_agrees_with_itself():
    camera, ahead, wall = Intrinsics(20, 20, 9.5, 9.5), np.eye(4), np.ones((20, 20), np.float32)
    ahead[2, 3] = 1
    assert reprojection_error(5 * wall, np.eye(4), 4 * wall, ahead, camera) == 0
    assert reprojection_error(5 * wall, np.eye(4), 5 * wall, ahead, camera) == pytest.approx(0.2)


def scores_of(depthcue, dataset, make, *flags):
    for frame in open_dataset(dataset).frames("test"):
        (path := Path("maps", f"{frame.id}.npy")).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, make(frame))
    return json.loads(depthcue("evaluate", "--predictions=maps", dataset, "--json", *flags).out)


def test_flicker_shows_in_time_although_each_frame_is_aligned(depthcue, city):
    steady = scores_of(depthcue, city, lambda f: 3 * f.depth, "--align=median")
    flickering = scores_of(depthcue, city, lambda f: f.depth * (1 + f.row % 2), "--align=median")
    assert steady["boundary_f1"] == pytest.approx(1, abs=1e-3) and flickering["abs_rel"] < 1e-4
    assert flickering["temporal_error"] > 40 + steady["temporal_error"]


def test_the_baseline_is_the_mean_training_map_or_that_of_the_other_frames(
    depthcue, folder_set, tmp_path
):
    flat = np.ones((48, 64))
    dataset = folder_set(tmp_path / "a", {"train/a": [flat, 5 * flat], "test/b": [2 * flat]})
    found = scores_of(depthcue, dataset, lambda frame: frame.depth)
    assert (found["abs_rel"], found["baseline"]["abs_rel"]) == (0, pytest.approx(0.5))
    assert (found["boundary_f1"], found["temporal_error"]) == (None, None)
    assert "baseline: mean depth map" in depthcue("evaluate", "--predictions=maps", dataset).out
    alone = folder_set(tmp_path / "b", {"test/b": [flat, 2 * flat]})
    found = scores_of(depthcue, alone, lambda frame: frame.depth)
    assert found["baseline"]["abs_rel"] == pytest.approx((1 + 0.5) / 2)
