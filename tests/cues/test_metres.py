"""Metres from familiar size, on rooms whose geometry is known."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depthcue.core.arrays import Estimate
from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.core.images import read_rgb, read_unchanged, write_png
from depthcue.cues.metres import CAMERA, ScaleEstimator, SizeTable, estimate_scale, read_size_table
from depthcue.cues.metres.learning import fit_table
from depthcue.cues.metres.measuring import camera_height
from depthcue.cues.metres.tables import Length, shipped_tables
from depthcue.cues.segmenters import Objects
from depthcue.cues.segmenters.supplied import FolderMasks
from depthcue.datasets import open_dataset
from depthcue.models.interface import DepthModel, ModelCard
from depthcue.models.preprocessing import Preprocessing

SIZE, FOCAL = (120, 160), 100
HEIGHTS = {"door": 2.0, "chair": 0.9, "crate": 0.6}
TABLE = SizeTable(
    Length(3, 0.4), {name: {"height": Length(metres, 0.1)} for name, metres in HEIGHTS.items()}
)


def room(wall=5.0, heights=HEIGHTS, eye=None, pitch=0):
    """Boards of those heights in metres in front of a wall, and a floor `eye` below the camera."""
    depth, labels = np.full(SIZE, wall, np.float32), np.zeros(SIZE, np.uint8)
    if eye:
        down = np.cos(pitch) * (np.arange(SIZE[0]) - 59.5) / FOCAL + np.sin(pitch)
        depth = np.minimum(depth, eye / down.clip(1e-6)[:, None]).astype(np.float32)
    for k, metres in enumerate(heights.values()):
        distance = wall * (0.9 - 0.1 * k)
        place = np.s_[5 : 5 + round(FOCAL * metres / distance), 10 + 45 * k : 30 + 45 * k]
        depth[place], labels[place] = distance, k + 1
    return Objects(labels, list(heights)), depth


@settings(max_examples=10)
@given(st.floats(1e-3, 1e3), st.floats(3, 4.5))
def test_objects_of_known_height_give_metres_in_any_unit(unit, wall):
    objects, depth = room(wall)
    scale = estimate_scale(objects, depth / np.float32(unit), FOCAL, [TABLE])
    # The prior of 3 m may draw it a little.
    assert scale.factor == pytest.approx(unit, rel=0.08)
    assert scale.interval[0] < unit < scale.interval[1]
    assert [each.name for each in scale.objects] == list(HEIGHTS)
    assert [each.factor for each in scale.objects] == pytest.approx([unit] * 3, rel=0.04)


def test_a_toy_is_outvoted():
    objects, depth = room(3, HEIGHTS | {"door": 0.4})
    assert estimate_scale(objects, depth, FOCAL, [TABLE]).factor == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("pitch", [0, 0.2, 0.5])
def test_the_camera_is_measured_above_the_floor_also_in_sparse_depth(pitch):
    _, depth = room(heights={}, eye=1.2, pitch=pitch)
    assert camera_height(depth, FOCAL) == pytest.approx(1.2, rel=0.01)
    holes = np.random.default_rng(0).random(SIZE) < 0.3
    assert camera_height(depth * ~holes, FOCAL) == pytest.approx(1.2, rel=0.01)
    assert camera_height(room()[1], FOCAL) is None


def test_no_metres_are_offered_without_evidence_that_beats_the_constant():
    def problem(objects, depth, **sizes):
        scale = estimate_scale(objects, depth, FOCAL, [SizeTable(TABLE.median_depth, sizes)])
        assert scale.factor is scale.interval is None
        return scale.problem

    floor = {CAMERA: {"height": Length(1.2, 0.02)}}
    assert "no object" in problem(*room(heights={"gizmo": 1}, eye=1.2), **floor, **TABLE.sizes)
    assert "no object" in problem(room()[0], np.zeros(SIZE, np.float32), **TABLE.sizes)
    assert "no object" in problem(*room(1, {"door": 2.0}), **TABLE.sizes)  # its foot is cut off
    assert "constant" in problem(*room(3), door={"height": Length(2, 1.0)})


def test_a_guessed_focal_length_widens_the_interval():
    known, guessed = (estimate_scale(*room(3), focal, [TABLE]) for focal in (FOCAL, None))
    assert guessed.is_focal_guessed and not known.is_focal_guessed
    assert guessed.expected_error > 1.3 * known.expected_error
    assert guessed.interval[0] < 1 < guessed.interval[1]


@pytest.mark.parametrize(
    ("wall", "heights"),
    [(4, {"refrigerator": 1.7, "microwave": 0.4}), (12, {"car": 1.5, "person": 1.7})],
)
def test_the_shipped_prior_suits_rooms_and_streets(wall, heights):
    objects, depth = room(wall, heights)
    scale = estimate_scale(objects, depth, FOCAL, shipped_tables())
    assert scale.factor == pytest.approx(1, rel=0.25)


def test_sizes_are_learned_from_pictures_that_each_have_their_own_unit():
    random, spreads = np.random.default_rng(0), {"door": 0.08, "chair": 0.2, "crate": 0.5}
    medians = 3 * np.exp(0.3 * random.standard_t(4, 150))
    summaries = [
        {
            name: {"height": (np.log(metres / median) + spreads[name] * random.standard_t(4), 1)}
            for name, metres in HEIGHTS.items()
        }
        for median in medians
    ]
    for known, given_medians in ({"Door": 2}, [None] * 150), ({}, medians):
        table = fit_table(summaries, given_medians, known)
        learned = [table.sizes[name]["height"] for name in HEIGHTS]
        assert [each.metres for each in learned] == pytest.approx([2, 0.9, 0.6], rel=0.12)
        assert [each.spread for each in learned] == pytest.approx([0.08, 0.2, 0.5], abs=0.08)
        assert vars(table.median_depth) == pytest.approx({"metres": 3, "spread": 0.3}, rel=0.2)
    with pytest.raises(DepthcueError, match=r"'lamp'(.|\n)*chair, crate, door"):
        fit_table(summaries[:9], [None] * 9, {"lamp": 1})


def test_a_known_height_without_its_class_is_refused_at_once(depthcue, streets):
    refusal = depthcue("cues", "fit", "sizes", streets, "--out", "sizes.json", "--known", "1.5")
    assert refusal.code and "--known car=1.5" in " ".join(refusal.err.split())


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("name,height\ncar,1.5", "not a table of sizes in JSON"),
        ('{"sizes": {}}', "wrong at median_depth"),
        ('{"median_depth": {"metres": 3, "spread": 0}, "sizes": {}}', "median_depth > spread"),
        ('{"median_depth": {"metres": 3, "spread": 1}, "sizes": {"a": {"wide": 1}}}', "a > wide"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, text, problem):
    (tmp_path / "sizes.json").write_text(text)
    with pytest.raises(DepthcueError, match=problem):
        read_size_table(tmp_path / "sizes.json")


def test_a_table_is_learned_and_scores_maps_in_any_unit(depthcue, folder_set, tmp_path):
    walls = {"train/a": [2.5, 3, 5, 6] * 3, "val/b": [3], "test/c": [2.6, 3.5, 5, 4]}
    rooms = {name: [room(wall) for wall in each] for name, each in walls.items()}
    noise = np.random.default_rng(0).uniform  # or the pictures would be copies of each other
    depths = {
        name: [
            np.where(o.labels, d, d * noise(0.9, 1.1, (15, 20)).repeat(8, 0).repeat(8, 1))
            for o, d in each
        ]
        for name, each in rooms.items()
    }
    dataset = folder_set(tmp_path, depths, intrinsics=Intrinsics(FOCAL, FOCAL, 79.5, 59.5))
    for frame in open_dataset(dataset).frames():
        *name, number = frame.id.removesuffix("_rgb").split("/")[-3:]
        labels = rooms["/".join(name)][int(number)][0].labels
        write_png(Path(f"masks/{frame.id}.png"), labels * (name != ["test", "c"] or number != "3"))
        Path(f"maps/{frame.id}").parent.mkdir(parents=True, exist_ok=True)
        np.save(f"maps/{frame.id}.npy", frame.depth * noise(0.1, 10))
    Path("masks/labels.json").write_text(json.dumps(["background", *HEIGHTS]))
    masks = "--segmenter", "masks:masks"
    fit = "cues", "fit", "sizes", dataset, "--out", "sizes.json", *masks
    assert "door" in depthcue(*fit).out and "exists already" in depthcue(*fit).err

    scoring = "evaluate", dataset, "--predictions", "maps", "--sizes", "sizes.json", *masks
    scores = json.loads(depthcue(*scoring, "--json").out)
    assert scores["abs_rel"] < 0.1 and scores["alignment"] == "none"
    of_scale = scores["size_scores"]
    assert (scores["frames_scored"], of_scale["share_covered"]) == (3, 0.75)
    assert of_scale["scale_error_of_best_constant"] == pytest.approx(np.log(5 / 2.6) / 3, abs=0.02)
    assert of_scale["scale_error"] < 0.1
    assert "ONLY the 75%" in depthcue(*scoring, "--worst", "worst.png").out
    assert "only one" in depthcue(*scoring, "--align", "median").err
    table = json.loads(Path("sizes.json").read_text())
    table["learned_from"]["scenes"] += open_dataset(dataset).frames("test").scenes
    Path("sizes.json").write_text(json.dumps(table))
    assert "saw in training" in depthcue(*scoring).err


class Shape(DepthModel):
    """It sees the same room in every image, in units of two metres."""

    card = ModelCard("relative depth", 100, Preprocessing(0, None, {}, (0, 0)))

    def estimate(self, inputs, flip=False):
        return [Estimate(room(3)[1] / 2, 1.5) for _ in inputs]

    def seen_frames(self):
        raise NotImplementedError


def test_predict_gives_metres_or_says_why_not(depthcue, monkeypatch):
    def segment(_, images):
        return [room(3, HEIGHTS if each.rgb.any() else {})[0] for each in images]

    monkeypatch.setattr("depthcue.workflows.prediction.job.open_model", lambda *_: Shape())
    monkeypatch.setattr(FolderMasks, "__call__", segment)
    for name, grey in ("empty", 0), ("furnished", 99):
        write_png(Path(f"photos/{name}.png"), np.full((*SIZE, 3), grey, np.uint8))
    TABLE.write(Path("sizes.json"))
    command = "predict", "model", "photos", "--sizes", "sizes.json", "--segmenter", "masks:photos"

    done = depthcue(*command, "--out", "mm", "--focal", FOCAL, "--depth-scale", 1000)
    assert "door, chair, crate" in done.out and "1 of 2 images got NO metres" in done.err
    assert read_unchanged(Path("mm/furnished.depth.png"))[-1, -1] == pytest.approx(3000, rel=0.03)
    assert not read_unchanged(Path("mm/empty.depth.png")).any()

    done = depthcue(*command, "--out", "guessed", "--json")
    empty, furnished = json.loads(done.out)
    assert "GUESSED" in done.err and furnished["from_size"]["is_focal_guessed"]
    assert (empty["is_metric"], empty["median_relative"]) == (False, 1.5)
    assert furnished["from_size"]["objects"][0]["box"] == [10, 5, 30, 5 + round(FOCAL * 2 / 2.7)]

    monkeypatch.setattr(Shape, "card", ModelCard("relative disparity", 1, Shape.card.preprocessing))
    assert "unknown shift" in depthcue(*command, "--out", "disparity").err


def test_a_real_room_gets_the_metres_that_the_sensor_measured(sample_data):
    folder = sample_data / "nyu/sync/basement_0001a"
    millimetres = read_unchanged(folder / "sync_depth_00050.png").astype(np.float32)
    scale = ScaleEstimator()(read_rgb(folder / "rgb_00050.jpg"), millimetres, focal=519)
    assert scale.interval[0] < 0.001 < scale.interval[1] < 0.0015
    assert {"refrigerator", CAMERA} <= {each.name for each in scale.objects}
