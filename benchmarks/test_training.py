"""Our loader and loop against plain ones, on PNGs and .npz files of full-resolution cues."""

import time
from itertools import count

import cv2
import numpy as np
import pytest
import torch

from depthcue.cues import extract_cues
from depthcue.cues.inputs import Inputs
from depthcue.cues.storage import CueReader
from depthcue.datasets import open_dataset
from depthcue.training import make_recipe
from depthcue.training.data.loader import BatchLoader
from depthcue.training.data.samples import Batch
from depthcue.training.data.sources import open_sources
from depthcue.training.engine import Process
from depthcue.training.engine.trainer import Trainer
from depthcue.training.tasks.depth import DepthTask
from depthcue.training.tasks.initialisation import StartingPoint, new_model
from depthcue.training.tasks.targets import loss_inputs
from depthcue.training.tasks.validation import Validator

CPU = torch.device("cpu")
LOADER = "a batch of four augmented 704x352 IRFO crops (peer: PNG and .npz)"
RECIPES = {
    "pix2pix, 256x256": ("pix2pix", "paper", {"crop_height": 256, "crop_width": 256}),
    "small BTS, 4 of 256x128": (
        "bts",
        "small",
        {"height": None, "crop_height": 128, "crop_width": 256},
    ),
}


@pytest.fixture(autouse=True)
def read_every_frame_from_disk(monkeypatch):
    """These four frames would stay in memory, which a data set of real size does not."""
    monkeypatch.setattr("depthcue.training.data.loader._MOST_KEPT_BYTES", 0)


@pytest.fixture(scope="module")
def stores(kitti_pairs, import_frames, tmp_path_factory):
    """Four frames with their cues: in our store, and in files as the thesis kept them."""
    pairs, folder = dict(list(kitti_pairs.items())[:4]), tmp_path_factory.mktemp("npz")
    location = import_frames(list(pairs))
    cues, dataset = extract_cues(location, "RFO").cues, open_dataset(location)
    reader, files = CueReader(dataset, cues, dataset.frames()), []
    for frame, pair in zip(dataset.frames(), pairs.items(), strict=True):
        maps = [
            cue.to_map(form, frame.depth.shape)
            for cue, form in zip(cues, reader(frame), strict=True)
        ]
        files.append((*pair, folder / f"{frame.row}.npz"))
        np.savez_compressed(
            files[-1][2], cues=(np.dstack(maps) * 25.6 + 128).clip(0, 255).astype(np.uint8)
        )
    return dataset, reader, files


def plain_batch(files, recipe, random):
    samples, batch_size, recipe = [], recipe.batch_size, recipe.augmentation
    for _ in range(batch_size):
        image, depth, cues = files[random.integers(len(files))]
        channels = np.dstack([cv2.imread(image, cv2.IMREAD_COLOR_RGB), np.load(cues)["cues"]])
        depth = cv2.imread(depth, cv2.IMREAD_UNCHANGED).astype(np.float32) / 256
        if recipe.rotation:
            turn = cv2.getRotationMatrix2D((620, 187), random.uniform(-1, 1) * recipe.rotation, 1)
            channels = cv2.warpAffine(channels, turn, depth.shape[::-1])
            depth = cv2.warpAffine(depth, turn, depth.shape[::-1], flags=cv2.INTER_NEAREST)
        top, left = random.integers(
            np.subtract(depth.shape, (recipe.crop_height, recipe.crop_width))
        )
        window = np.s_[top : top + recipe.crop_height, left : left + recipe.crop_width]
        channels, depth = (
            torch.from_numpy(channels[window]).permute(2, 0, 1).float(),
            torch.from_numpy(depth[window]),
        )
        if recipe.mirror and random.random() < 0.5:
            channels, depth = channels.flip(-1), depth.flip(-1)
        if recipe.brightness and random.random() < 0.5:
            channels[:3] = ((channels[:3] / 255) ** 1.05 * 250).clamp(max=255)
        samples.append((channels, depth[None]))
    inputs, depth = torch.utils.data.default_collate(samples)
    return Batch([], inputs[:, :3], inputs, depth, torch.ones(len(depth)))


def our_batches(stores, recipe):
    dataset, reader, _ = stores
    sources = open_sources(dataset.location, "train")
    return BatchLoader(sources, Inputs.of_dataset("IRFO", dataset), reader, recipe)


def our_task(stores, recipe):
    data = our_batches(stores, recipe)
    model = new_model(data, StartingPoint(), [], [])
    return DepthTask(model, data, Validator(model, data.sources, [], None))


def test_peer_loader(benchmark, stores):
    benchmark.group = LOADER
    arguments = stores[2], make_recipe("bts", "kitti"), np.random.default_rng(0)
    assert benchmark.pedantic(plain_batch, arguments, rounds=6).inputs.shape == (4, 39, 352, 704)


def test_loader(benchmark, stores):
    benchmark.group = LOADER
    steps = our_batches(stores, make_recipe("bts", "kitti")).on_device(range(99), CPU)
    (batch,) = benchmark.pedantic(next, (steps,), rounds=20, warmup_rounds=1)
    assert batch.inputs.shape == (4, 39, 352, 704)


@pytest.mark.parametrize("name", RECIPES)
def test_peer_step(benchmark, stores, name):
    benchmark.group = f"a training step on IRFO: {name} (peer: plain loop and loader)"
    recipe, random = make_recipe(*RECIPES[name]), np.random.default_rng(0)
    task = our_task(stores, recipe)
    network = task.network.body  # around it, we would turn the inputs channels-last
    optimiser = torch.optim.Adam(task.parameters(), recipe.optimiser.learning_rate)

    def step():
        batch = plain_batch(stores[2], recipe, random)
        prediction = network(batch.inputs.contiguous() / 128 - 1)
        terms = task.loss(*loss_inputs(prediction, batch, task.model.depth, 0))
        optimiser.zero_grad()
        terms.get("total", terms["loss"]).backward()
        optimiser.step()

    benchmark.pedantic(step, rounds=8, warmup_rounds=2)


@pytest.mark.parametrize("name", RECIPES)
def test_step(benchmark, stores, name):
    benchmark.group = f"a training step on IRFO: {name} (peer: plain loop and loader)"
    task, numbers, waited = our_task(stores, make_recipe(*RECIPES[name])), count(), []
    trainer, steps = Trainer(task, Process(CPU)), task.batches(range(99), Process(CPU))

    def step():
        start = time.perf_counter()
        parts = next(steps)
        waited.append(time.perf_counter() - start)
        trainer.train_step(parts, next(numbers))

    benchmark.pedantic(step, rounds=12, warmup_rounds=2)
    benchmark.extra_info["waiting for data"] = (
        f"{np.median(waited) / benchmark.stats['median']:.1%}"
    )
