"""The default model: how fast it learns against a plain loop, and its edges."""

import time
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from depthcue.capture import record
from depthcue.capture.presets import street_plan
from depthcue.core.devices import mixed_precision
from depthcue.core.images import read_rgb
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_middlebury
from depthcue.evaluation import ScoringOptions, evaluate
from depthcue.evaluation.predictors import from_model
from depthcue.evaluation.protocols import protocol_for
from depthcue.evaluation.scoring import accumulate_metrics
from depthcue.models import load_model
from depthcue.models.architectures.dino import Dino
from depthcue.models.base import DepthNetwork, Target
from depthcue.training import make_recipe, train
from depthcue.training.losses import WeightedLoss

LEARNING = "training to a δ1 of 0.81 on NYU's validation rooms (peer: a plain loop, end to end)"
OUR_STEPS, PEER_STEPS = 140, 350  # with 100 steps, ours falls just short


def time_learning(benchmark, nyu, learn, steps):
    """`learn` trains for so many steps, and returns the model and its CPU time in seconds."""
    frames, clock = open_dataset(nyu).frames("val"), [0.0]
    protocol = protocol_for(frames, None)

    def learn_and_score():
        model, seconds = learn(steps)
        clock[0] += seconds
        predictor = from_model("", model, lambda _: [], protocol)
        return accumulate_metrics(predictor, frames, protocol).metrics["delta1"]

    benchmark.group, benchmark._timer = LEARNING, lambda: clock[0]
    delta1 = benchmark.pedantic(learn_and_score)
    benchmark.extra_info.update(steps=steps, delta1=f"{delta1:.3f}")
    assert delta1 >= 0.81


def test_peer_learning(benchmark, one_thread, nyu, untrained, sample_data, monkeypatch):
    """The same network, loss, precision, rates and schedule; torch's attention, and files."""
    monkeypatch.setattr("depthcue.models.layers.vit._attention", F.scaled_dot_product_attention)
    ids = [frame.id.partition("/")[2] for frame in open_dataset(nyu).frames("train")]
    files = [sample_data / f"nyu_unscaled/train/{each}.jpg" for each in ids]
    architecture, random = Dino(tuned_blocks=None), np.random.default_rng(0)
    loss, settings = (
        WeightedLoss("scale-invariant+2*gradient", {}),
        make_recipe("dino", "small").optimiser,
    )

    def read(path):
        depth = cv2.imread(str(path).replace("rgb.jpg", "depth.png"), cv2.IMREAD_GRAYSCALE)
        depth = np.pad(depth[45:472, 43:608], ((45, 8), (43, 32)))
        image = cv2.resize(read_rgb(path), (280, 210), interpolation=cv2.INTER_AREA)
        both = np.dstack(
            [image, cv2.resize(depth, (280, 210), interpolation=cv2.INTER_NEAREST_EXACT)]
        )
        return torch.from_numpy(both[:, :: random.choice([-1, 1])].copy()).permute(2, 0, 1).float()

    def learn(steps):
        start = time.process_time()
        network = DepthNetwork(architecture, {"I": 3}, untrained.depth)
        network.set_statistics(*architecture.load_pretrained(network.body))
        encoder = set(network.body.encoder.parameters())
        groups = [
            {"params": [p for p in network.parameters() if (p in encoder) == k]}
            for k in (True, False)
        ]
        optimiser = torch.optim.AdamW(groups)
        rates = [settings.learning_rate * settings.encoder_rate, settings.learning_rate]
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, pct_start=0.05)
        for chosen in np.resize(random.permutation(len(files)), (steps, 4)):
            image, depth = torch.stack([read(files[k]) for k in chosen]).split(3, 1)
            with mixed_precision(image.device):
                found = network(image)
            depth = F.interpolate(depth, found.depth.shape[2:], mode="nearest-exact")
            target = Target(depth, depth > 0, torch.tensor(1e9), image, [], torch.clone)
            optimiser.zero_grad()
            loss(found, target)["loss"].backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
            schedule.step()
        network.body.head.bias.data[1] = -99  # it has not learned that there is no sky
        model = replace(untrained, architecture=architecture, network=network)
        return model, time.process_time() - start

    time_learning(benchmark, nyu, learn, PEER_STEPS)


def test_learning(benchmark, one_thread, nyu, tmp_path, monkeypatch):
    monkeypatch.setattr("depthcue.training.tasks.depth.DepthTask.validate", lambda *_: [])

    def learn(steps):
        start = time.process_time()
        train(nyu, tmp_path / str(steps), make_recipe("dino", "small", {"steps": steps}))
        return load_model(tmp_path / str(steps)), time.process_time() - start

    time_learning(benchmark, nyu, learn, OUR_STEPS)


def test_edges(benchmark, sample_data, tmp_path, monkeypatch):
    benchmark.group = "learning the city for 700 steps; boundary F1 against bilinear upsampling"
    record(street_plan(), tmp_path / "city")
    import_middlebury(sample_data / "rgbd/middlebury", tmp_path / "middlebury")
    recipe = make_recipe("dino", "small", {"steps": 700})
    benchmark.pedantic(train, (tmp_path / "city", tmp_path / "run", recipe))
    for name in "city", "middlebury":
        arguments = tmp_path / "run", tmp_path / name, ScoringOptions(align="median")
        ours = evaluate(*arguments).boundary_f1
        with monkeypatch.context() as patch:
            patch.setattr("depthcue.models.architectures.dino.guided_upsampling", bilinear)
            benchmark.extra_info[name] = (
                f"{ours:.3f} against {evaluate(*arguments).boundary_f1:.3f}"
            )


def bilinear(depth, image):
    return F.interpolate(depth, image.shape[2:], mode="bilinear")
