"""Seeded runs give the losses that they gave before, so a change that moves them is seen.

These figures pin behaviour, and do not show that it is right: the other tests do that.
"""

import pytest

from depthcue.training import train
from depthcue.training.engine.run_folder import read_log

# The mean loss of steps 1 to 10 and of steps 11 to 20, then AbsRel on the validation frames.
CURVES = {
    "dino": [4.701, 4.312, 1.312],
    "dpt": [3.923, 3.203, 0.731],
    "pix2pix": [61.891, 63.581, 0.846],
    "bts": [6.697, 4.219, 0.166],
    "adabins": [6.275, 3.953, 1.06],
    "binsformer": [12.186, 11.284, 1.78],
    "bfn": [12.059, 10.73, 1.641],
    "auty-plain": [4.48, 2.71, 0.654],
}


@pytest.mark.parametrize("model", CURVES)
def test_a_seeded_run_repeats_its_losses(trained, small_recipe, tmp_path, monkeypatch, model):
    monkeypatch.setattr("depthcue.core.devices.has_bfloat16", lambda _: False)  # as on any CPU
    changes = {"learning_rate": 3e-4, "rotation": 2, "brightness": 0.1, "batch_size": 2}
    recipe = small_recipe(model, steps=20, snapshot_every=20, **changes)
    train(trained.dataset, tmp_path, recipe, "IB", device="cpu")
    first, second, scores = read_log(tmp_path)
    found = [first["loss"], second["loss"], scores["val_abs_rel"]]
    assert found == pytest.approx(CURVES[model], rel=0.01)
