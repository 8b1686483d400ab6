from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.cluster import Cluster
from depthcue.core.errors import DepthcueError
from depthcue.core.progress import silent
from depthcue.cues import extract_cues, load_cue
from depthcue.cues.base import CueInput
from depthcue.cues.relative_size import RelativeSize, patch_grid
from depthcue.datasets import Frames, open_dataset


@given(st.integers(200, 4000), st.integers(200, 4000))
def test_the_grid_keeps_the_shape_and_has_enough_patches(height, width):
    rows, columns = patch_grid((height, width), 1000)
    assert 1000 <= rows * columns < 1040
    assert columns / rows == pytest.approx(width / height, rel=0.16)


def test_channels_are_uncorrelated_with_unit_variance(streets, tiny_backbone):
    frames = open_dataset(streets).frames("val")
    cue = RelativeSize(tiny_backbone).fitted_on(frames, silent)
    patches = np.stack([cue.decode(cue.encode(f.rgb), (40, 96)) for f in frames]).reshape(-1, 32)
    patches = patches[:, np.abs(patches).max(axis=0) < 4.9]  # those that a byte did not clip
    assert patches.shape[1] > 4 and np.allclose(patches.mean(axis=0), 0, atol=0.01)
    assert np.allclose(np.cov(patches.T), np.eye(patches.shape[1]), atol=0.02)


def test_the_frames_of_a_fit_are_not_run_again(streets, tiny_backbone):
    frames, passes = open_dataset(streets).frames("val"), []
    cue = RelativeSize(tiny_backbone).fitted_on(frames, silent)
    subjects = [CueInput(rgb) for rgb in (frames[0].rgb, frames[0].rgb[::-1], frames[1].rgb)]
    with cue.load_backbone().network.register_forward_hook(lambda *_: passes.append(1)):
        first = cue.encode_many(subjects)
    assert len(passes) == 1
    np.testing.assert_equal(first, cue.encode_many(subjects))


def test_the_fit_reads_training_frames_only(streets, tiny_backbone, trained):
    dataset = open_dataset(streets)
    for sequence in dataset.frames("val").sequences + dataset.frames("test").sequences:
        for shard in streets.glob(f"sequences/{sequence.info.name}/rgb/c.*"):
            shard.unlink()
    statuses = []
    with pytest.raises(DepthcueError, match="its file is missing"):
        extract_cues(streets, [RelativeSize(tiny_backbone)], Cluster(workers=1), statuses.append)
    assert statuses[-1].text == "Extracting R"
    assert load_cue("R", trained.dataset).scenes == dataset.frames("train").scenes


def test_other_weights_never_stand_in(trained):
    cue = load_cue("R", trained.dataset)
    with pytest.raises(DepthcueError, match="not those that the cue was made with"):
        replace(cue, fit=replace(cue.fit, weights="other"))(np.zeros((9, 9, 3), np.uint8))


def test_the_first_dino_works_too(streets, tmp_path):
    from transformers import ViTConfig, ViTModel

    config = ViTConfig(hidden_size=48, num_hidden_layers=1, num_attention_heads=2, patch_size=8)
    ViTModel(config, add_pooling_layer=False).save_pretrained(tmp_path / "dino")
    frames = open_dataset(streets).frames("test")
    cue = RelativeSize(str(tmp_path / "dino")).fitted_on(frames, silent)
    assert cue.encode(frames[0].rgb)["features"].shape == (5, 12, 32)


def test_a_missing_fit_or_backbone_names_the_fix(streets, tmp_path):
    with pytest.raises(DepthcueError, match="cues extract"):
        load_cue("R", streets)
    with pytest.raises(DepthcueError, match="cues extract"):
        load_cue("R")(np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(DepthcueError, match=r"R\.backbone=FOLDER"):
        extract_cues(streets, [RelativeSize(str(tmp_path))])


def test_real_features_predict_depth_in_other_rooms(nyu_rooms):
    rooms = open_dataset(nyu_rooms)
    train, test = (
        Frames({sequence: rows[::2] for sequence, rows in rooms.frames(split).rows.items()})
        for split in ("half-train", "half-test")
    )
    cue = RelativeSize(patches=300).fitted_on(train, silent)

    def features_and_logs(frames):
        features = np.stack([cue(frame.rgb)[::8, ::8] for frame in frames])
        with_constant = np.pad(features, [(0, 0)] * 3 + [(0, 1)], constant_values=1)
        return with_constant, np.log([frame.depth[::8, ::8] for frame in frames])

    features, logs = features_and_logs(train)
    weights, mean_map = np.linalg.lstsq(features.reshape(-1, 33), logs.ravel())[0], logs.mean(0)
    features, logs = features_and_logs(test)
    assert np.abs(features @ weights - logs).mean() < np.abs(mean_map - logs).mean()
