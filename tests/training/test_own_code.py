"""A user's own network and loss."""

import json
from pathlib import Path

import pytest

from depthcue.models.architectures.custom import LOADED_NETWORKS
from depthcue.training.engine.run_folder import read_log

MINE = """
import pathlib, torch
pathlib.Path("loaded").touch()

class Net(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.layer, self.unused = torch.nn.Conv2d(channels, 1, 1), torch.nn.Linear(1, 1)
    def forward(self, inputs):
        return 8 * self.layer(inputs).exp()

class Flat(Net):
    def forward(self, inputs):
        return super().forward(inputs)[:, 0]

def loss(prediction, truth, valid):
    return ((prediction.log() - truth.log()).abs() * valid).sum() / valid.sum()

def many(prediction, truth, valid):
    return prediction
"""


@pytest.fixture(autouse=True)
def mine(depthcue, tmp_path):
    Path("Mine.py").write_text(f"# {tmp_path}{MINE}")  # each test's file is new to the process
    yield
    LOADED_NETWORKS.clear()


def test_they_train_and_the_run_loads_no_code_unless_it_is_named(depthcue, streets):
    command = (
        "train",
        streets,
        "--model=Mine.py:Net",
        "--set=loss=Mine.py:loss + 2*log-l1",
        "--out=run",
    )
    done = depthcue(*command, "--steps=30", "--set=learning_rate=0.05", "--set=snapshot_every=30")
    assert done.code == 0, done.err
    first, *_, last, scores = read_log(Path("run"))
    assert last["loss"] < 0.85 * first["loss"]
    assert first["loss"] == pytest.approx(3 * first["Mine.py:loss"], rel=1e-3)  # they are the same

    LOADED_NETWORKS.clear()
    Path("loaded").unlink()
    Path("Mine.py").write_text(Path("Mine.py").read_text() + "# edited\n")
    for refused in ("evaluate", "run", streets), ("train", streets, "--from=run", "--out=more"):
        assert "--plugin Mine.py:Net" in depthcue(*refused).err and not Path("loaded").exists()
    found = depthcue("evaluate", "run", streets, "--split=val", "--plugin=Mine.py:Net", "--json")
    assert json.loads(found.out)["abs_rel"] == scores["val_abs_rel"]


def test_a_dry_run_of_a_grid_loads_nothing(depthcue, streets):
    Path("grid.toml").write_text(
        'model = "Mine.py:Net"\nseeds = 0\nset = {steps = 2, loss = "Mine.py:loss"}'
    )
    command = "experiment", "run", "grid.toml", streets, "--out=out"
    assert depthcue(*command, "--dry-run").code == 0 and not Path("loaded").exists()
    assert "no loss 'huber'" in depthcue(*command, "--dry-run", "--set=loss=huber").err


@pytest.mark.parametrize(
    ("flag", "problem"),
    [
        ("--model=Mine.py:Flat", "returns [1, 40, 96]"),
        ("--model=Mine.py:loss", "not a subclass"),
        ("--model=Mine.py:Typo", "no class or function Typo"),
        ("--model=Mine.py", "FILE.py:Name"),
        ("--set=loss=Mine.py:many", "scalar tensor"),
        ("--set=loss=silog+chamfer", "model with bins"),
        ("--set=loss=silog+", "no loss ''"),
    ],
)
def test_mistakes_are_named_before_a_run_is_begun(depthcue, streets, flag, problem):
    assert problem in depthcue("train", streets, "--model=Mine.py:Net", flag, "--out=run").err
    assert not Path("run").exists()
