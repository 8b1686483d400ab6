import pytest

from depthcue.core.errors import DepthcueError
from depthcue.cues import load_cue
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti
from depthcue.evaluation import evaluate, score
from depthcue.models import load_model


def test_evaluate_and_predict_give_the_same_depth(trained):
    frames, model = open_dataset(trained.dataset).frames("test"), load_model(trained.run)
    predictions = [model.predict(frame.rgb) for frame in frames]
    result = evaluate(trained.run, trained.dataset)
    assert result.metrics == score(predictions, [frame.depth for frame in frames], "kitti-eigen")
    assert (result.frames_scored, result.seen_in) == (8, None)


def test_another_data_set_gets_the_runs_own_cues(trained, streets):
    assert evaluate(trained.run, streets) == evaluate(trained.run, trained.dataset)
    with pytest.raises(DepthcueError, match="not been extracted"):
        load_cue("R", streets)  # the run's variant was not fitted here


def test_scoring_seen_scenes_on_purpose_is_labelled(trained):
    assert "SEEN in training" in evaluate(trained.run, trained.dataset, "train").caption
    assert "SEEN in validation" in evaluate(trained.run, trained.dataset, "val").caption


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_test_split_with_a_seen_scene_is_refused(trained, kitti_tree, tmp_path, split):
    scene = min(open_dataset(trained.dataset).frames(split).scenes)
    import_kitti(kitti_tree(tmp_path / "first", {14: 1}), tmp_path / "other")
    import_kitti(kitti_tree(tmp_path / "second", {int(scene[-4:]): 1}), tmp_path / "other")
    with pytest.raises(DepthcueError, match=f"this run saw in {split}.*: {scene}"):
        evaluate(trained.run, tmp_path / "other")
