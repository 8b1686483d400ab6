"""A run is never a dead end."""

import json
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
import torch

from depthcue.core.errors import DepthcueError
from depthcue.core.tensor_files import read_tensors
from depthcue.evaluation import evaluate
from depthcue.models import load_model
from depthcue.models.base import DepthNetwork, DepthRange
from depthcue.training import train
from depthcue.training.engine import Task
from depthcue.training.engine.loop import checkpoint_interval
from depthcue.training.engine.optimiser import make_optimiser
from depthcue.training.recipe import Optimiser
from depthcue.training.tasks.depth import DepthTask


def weights(run):
    return torch.cat([each.flatten() for each in load_model(run).network.state_dict().values()])


def killed_at(step, *arguments, **named):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("depthcue.training.engine.loop.CHECKPOINT_SECONDS", 0)
        train(*arguments, report=lambda status: 1 / (status.done != step), **named)


@pytest.fixture
def recipe(small_recipe):
    return small_recipe("pix2pix", steps=6, schedule="constant", keep="last", snapshot_every=99)


def test_an_unfinished_run_can_be_scored_and_started_from(trained, recipe, tmp_path):
    train(trained.dataset, tmp_path / "short", replace(recipe, steps=3), "IR")
    killed_at(3, trained.dataset, tmp_path / "run", recipe, "IR")
    assert torch.equal(weights(tmp_path / "run"), weights(tmp_path / "short"))
    assert evaluate(tmp_path / "run", trained.dataset).name == "run (unfinished, step 3)"
    still = recipe.with_settings({"steps": 1, "learning_rate": 1e-12})
    train(trained.dataset, tmp_path / "tuned", still, start_from=tmp_path / "run")
    assert torch.allclose(weights(tmp_path / "tuned"), weights(tmp_path / "short"))
    train(trained.dataset, tmp_path / "run", recipe, "IR")  # the parent moves on
    longer = replace(still, steps=2)
    assert (
        train(trained.dataset, tmp_path / "tuned", longer, start_from=tmp_path / "run").steps == 2
    )


def test_an_extended_run_ends_as_a_long_one_even_if_it_is_killed(streets, recipe, tmp_path):
    train(streets, tmp_path / "long", recipe)
    train(streets, tmp_path / "run", replace(recipe, steps=2))
    killed_at(1, streets, tmp_path / "child", replace(recipe, steps=2), start_from=tmp_path / "run")
    killed_at(4, streets, tmp_path / "run", recipe)
    assert load_model(tmp_path / "run").unfinished_at == 4  # and not the result of two steps
    assert train(streets, tmp_path / "run", recipe).steps == 6
    train(streets, tmp_path / "child", replace(recipe, steps=2), start_from=tmp_path / "run")
    assert load_model(tmp_path / "child").unfinished_at is None
    assert torch.equal(weights(tmp_path / "run"), weights(tmp_path / "long"))
    (tmp_path / "run/checkpoint.safetensors").unlink()
    more = replace(recipe, steps=7)
    assert train(streets, tmp_path / "run", more).steps == 7
    assert 0 < (weights(tmp_path / "run") - weights(tmp_path / "long")).abs().max() < 0.003


def test_a_step_that_is_not_finite_is_skipped_and_leaves_no_trace(
    streets, small_recipe, tmp_path, monkeypatch
):
    recipe = small_recipe(
        "auty-plain", steps=2, schedule="constant", keep="last", snapshot_every=99
    )
    train(streets, tmp_path / "two", recipe)
    forward, calls = DepthTask.forward, []

    def poisoned(task, batch):
        calls.append(task.training)
        return forward(task, replace(batch, inputs=batch.inputs / (sum(calls) != 3)))

    monkeypatch.setattr(DepthTask, "forward", poisoned)
    outcome = train(streets, tmp_path / "three", replace(recipe, steps=3))
    assert (outcome.steps, outcome.skipped_steps) == (3, 1)
    assert torch.equal(weights(tmp_path / "three"), weights(tmp_path / "two"))


def test_a_checkpoint_holds_the_loss_scaler(streets, recipe, tmp_path, monkeypatch):
    scaler = torch.amp.GradScaler
    monkeypatch.setattr(
        torch.amp, "GradScaler", lambda enabled: scaler("cpu", 4.0, growth_interval=1)
    )
    killed_at(3, streets, tmp_path / "run", recipe)
    train(streets, tmp_path / "run", recipe)
    assert read_tensors(tmp_path / "run/checkpoint.safetensors")[1]["scaler"]["scale"] == 4 * 2**6


@pytest.mark.parametrize("seconds", [0.1, 3, 500])
def test_saving_takes_a_twentieth_of_the_time_at_most(seconds):
    assert checkpoint_interval(seconds) == pytest.approx(max(60, 20 * seconds))


def test_a_setting_that_is_newer_than_a_run_counts_as_its_default(streets, recipe, tmp_path):
    @dataclass(frozen=True)
    class Later(Optimiser):
        novel: int = 3

    killed_at(3, streets, tmp_path / "run", recipe)
    with pytest.raises(DepthcueError, match="novel 3, not 4"):
        train(
            streets,
            tmp_path / "run",
            replace(recipe, optimiser=Later(**vars(recipe.optimiser), novel=4)),
        )
    assert (
        train(
            streets, tmp_path / "run", replace(recipe, optimiser=Later(**vars(recipe.optimiser)))
        ).steps
        == 6
    )


def test_no_norm_decays_whatever_it_is_called(small_recipe):
    recipe = small_recipe("dpt", decayed="not-norms", weight_decay=0.1)
    network = DepthNetwork(recipe.architecture, {"I": 3}, DepthRange(10, 80))
    groups = make_optimiser(Task(network, recipe, 1), recipe.optimiser).param_groups
    spared = {each for group in groups if not group["weight_decay"] for each in group["params"]}
    norms = [
        m for m in network.modules() if isinstance(m, torch.nn.BatchNorm2d | torch.nn.LayerNorm)
    ]
    assert spared == {each for norm in norms for each in norm.parameters()}


def test_settings_are_listed_with_their_help(depthcue):
    rows = [
        SimpleNamespace(**row)
        for row in json.loads(depthcue("settings", "--model=binsformer", "--json").out)
    ]
    assert all(row.meaning.endswith(".") for row in rows)
    assert {row.setting: row.value for row in rows}.items() >= {
        "bins": 32,
        "loss": "layered-silog",
    }.items()
