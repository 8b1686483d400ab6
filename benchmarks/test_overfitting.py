"""Every model can learn eight real frames by heart. This is a check of capacity, not of speed."""

import pytest

from depthcue.evaluation import ScoringOptions, evaluate
from depthcue.models.catalogue import MODELS
from depthcue.training import make_recipe, train

STEPS = {"pix2pix": 1000, "bfn": 400}


@pytest.mark.parametrize(
    "model", [name for name in MODELS if name not in ("transformers", "custom", "dino")]
)
def test_overfitting(benchmark, sample_data, import_frames, tmp_path, model):
    images = sorted((sample_data / "kitti/raw_jpg").glob("*/*/image_02/data/*.jpg"))[::8]
    location, steps = import_frames(images), STEPS.get(model, 200)
    changes = {
        "steps": steps,
        "batch_size": 2,
        "height": 64,
        "mirror": False,
        "zoom": None,
        "crop_width": None,
        "snapshot_every": steps,
    }
    benchmark.group = f"overfitting {len(images)} KITTI frames: {model}, {steps} steps"
    benchmark.pedantic(train, (location, tmp_path, make_recipe(model, "small", changes)))
    error = evaluate(tmp_path, location, ScoringOptions("train")).metrics["abs_rel"]
    benchmark.extra_info["abs_rel"] = f"{error:.3f}"
    assert error < 0.10
