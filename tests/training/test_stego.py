import argparse
import collections
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from depthcue.cues import load_cue
from depthcue.cues.relative_size import RelativeSize
from depthcue.cues.stego import apply_head, read_checkpoint
from depthcue.datasets import open_dataset
from depthcue.training.tasks.stego import correspondence_loss, fit_stego


def test_the_loss_by_hand():
    features, codes = torch.eye(2)[None], torch.tensor([[[1.0, 0], [0.6, 0.8]]])
    # Features agree by 1 with themselves and 0 with each other; codes, by 1 and 0.6.
    found = correspondence_loss((features, features), (codes, codes), shift=0.2)
    assert found.item() == pytest.approx(-(1 * 0.8 + 0.6 * -0.2) / 2)


def test_a_head_is_trained_on_training_frames_and_serves_another_data_set(
    depthcue, streets, tiny_backbone, kitti_tree
):
    command = (
        "cues",
        "fit",
        "stego",
        streets,
        "--steps",
        20,
        "--frames",
        8,
        "--workers",
        1,
        "--json",
    )
    first, again = (
        json.loads(depthcue(*command, "--set", f"R.backbone={tiny_backbone}").out) for _ in range(2)
    )
    assert (first["computed"], again["computed"]) == (116, 0)
    cue = load_cue("R", streets)
    assert (
        cue.fit.arrays["projection"].shape == (70, 32)
        and cue.scenes == open_dataset(streets).frames("train").scenes
    )
    depthcue("dataset", "import", "kitti", kitti_tree(Path("raw"), {9: 2}), "other")
    assert depthcue("cues", "extract", "other", "--cues", "R", "--fit-from", streets).code == 0
    assert load_cue("R", "other").fingerprint == cue.fingerprint


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_published_checkpoint_gives_its_head_and_runs_nothing(depthcue, streets, tiny_backbone):
    conv = torch.nn.Conv2d
    net = torch.nn.ModuleDict(
        {
            "cluster1": torch.nn.Sequential(conv(48, 90, 1)),
            "cluster2": torch.nn.Sequential(conv(48, 48, 1), torch.nn.ReLU(), conv(48, 90, 1)),
        }
    )
    extras = argparse.Namespace(cache=collections.defaultdict(dict), trap=Trap())
    torch.save(
        {"state_dict": net.state_dict(prefix="net."), "hyper_parameters": extras}, "stego.ckpt"
    )
    head = {
        name: torch.tensor(array) for name, array in read_checkpoint(Path("stego.ckpt")).items()
    }
    features = torch.randn(48, 3, 3)
    expected = (net["cluster1"](features) + net["cluster2"](features)).permute(1, 2, 0)
    assert torch.allclose(apply_head(head, features.permute(1, 2, 0)), expected, atol=1e-5)
    assert not Path("sprung").exists()

    changes = "--set", f"R.backbone={tiny_backbone}", "--set", "R.square=56", "--workers", 1
    assert (
        depthcue("cues", "fit", "stego", streets, "--checkpoint", "stego.ckpt", *changes).code == 0
    )
    cue, rgb = load_cue("R", streets), open_dataset(streets).frames()[0].rgb[:39, :95]
    plain, mirrored = (cue.encode(each)["features"].astype(int) for each in (rgb, rgb[:, ::-1]))
    assert plain.shape == (4, 4, 32) and np.abs(plain - mirrored[:, ::-1]).max() <= 1
    squashed = np.array(Image.fromarray(rgb).resize((56, 56), Image.Resampling.NEAREST))  # STEGO's
    assert np.array_equal(cue.encode(squashed)["features"], plain)


def test_an_interrupted_fit_ends_with_the_same_head(streets, tiny_backbone, tmp_path, monkeypatch):
    def interrupt(status):
        if (status.unit, status.done) == ("steps", 5):
            raise KeyboardInterrupt

    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path)
    monkeypatch.setattr("depthcue.training.engine.loop.CHECKPOINT_SECONDS", 0)
    fit, statuses = partial(fit_stego, streets, RelativeSize(tiny_backbone), 8, 4), []
    unbroken = fit()
    with pytest.raises(KeyboardInterrupt):
        fit(report=interrupt)
    assert fit(report=statuses.append).fingerprint == unbroken.fingerprint
    assert next(status.done for status in statuses if status.unit == "steps") == 6
