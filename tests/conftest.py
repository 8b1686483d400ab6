import os
import shutil
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

from depthcue.cli.main import main
from depthcue.core.cluster import Cluster
from depthcue.core.images import write_png
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import (
    FolderSettings,
    ImportOptions,
    import_folder,
    import_kitti,
    import_nyu,
)
from depthcue.datasets.splitting.make_splits import make_splits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sample_data():
    """The folder of real KITTI and NYU frames, which are not ours to ship."""
    if "DEPTHCUE_SAMPLE_DATA" not in os.environ:
        pytest.skip("DEPTHCUE_SAMPLE_DATA is not set")
    return Path(os.environ["DEPTHCUE_SAMPLE_DATA"])


@pytest.fixture(scope="session")
def nyu_rooms(sample_data, tmp_path_factory):
    """Forty real frames, with their rooms divided into half-train and half-test."""
    location = tmp_path_factory.mktemp("nyu")
    import_nyu(sample_data / "nyu/densedepth", location)
    make_splits(location, hold_out={"test": "50%"}, name="half")
    return location


@pytest.fixture
def list_server(sample_data, tmp_path, monkeypatch):
    """Serves a copy of BTS's lists, in place of their repository."""
    folder = shutil.copytree(
        sample_data / "splits/bts", tmp_path / "lists", copy_function=shutil.copyfile
    )
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setattr("depthcue.datasets.splitting.lists.STANDARD_LISTS_URL", url)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    yield folder
    server.shutdown()
    server.server_close()


def street(seed, size=(40, 96)):
    """Flat ground, and a wall whose distance shows in where it stands and how bright it is."""
    random = np.random.default_rng(seed)
    height, width = size
    depth = np.repeat(np.minimum(120 / np.arange(1, height + 1)[:, None], 60), width, axis=1)
    distance, left = random.uniform(3, 6), random.integers(width // 2)
    depth[: int(120 / distance), left : left + width // 2] = distance
    rgb = 650 / depth[..., None] * random.uniform(0.9, 1.1, (height, width, 3))
    depth[random.random(size) < 0.3] = 0
    return rgb.astype(np.uint8), np.rint(depth * 256).astype(np.uint16)


def write_kitti(root, drives):
    """A tree in KITTI's layout. `drives` maps a drive's number to how many frames it has."""
    for number, count in drives.items():
        drive = f"2011_09_26_drive_{number:04}_sync"
        images = root / "2011_09_26" / drive / "image_02/data"
        depths = root / "train" / drive / "proj_depth/groundtruth/image_02"
        for frame in range(count):
            for folder, image in zip((images, depths), street([number, frame]), strict=True):
                folder.mkdir(parents=True, exist_ok=True)
                write_png(folder / f"{frame:010}.png", image)
    return root


@pytest.fixture(scope="session")
def kitti_tree():
    return write_kitti


@pytest.fixture(scope="session")
def folder_set():
    """Imports made-up frames. `rooms` maps a folder to the metres of each of its frames."""

    def imported(root, rooms, **settings):
        for room, depths in rooms.items():
            for number, depth in enumerate(depths):
                noise = np.random.default_rng([*room.encode(), number]).uniform(
                    0.9, 1.1, (*depth.shape, 3)
                )
                rgb = 200 * depth[..., None] / depth.max() * noise
                write_png(root / "files" / room / f"{number}_rgb.png", rgb.astype(np.uint8))
                np.save(root / "files" / room / f"{number}_depth.npy", depth.astype(np.float32))
        import_folder(
            root / "files", root / "set.zarr", FolderSettings(**{"depth_scale": 1} | settings)
        )
        return root / "set.zarr"

    return imported


@pytest.fixture(scope="session")
def rooms():
    """The depth of rooms for each split: a floor from 1 m to `far`, and a box on it."""

    def depths(size=(48, 64), far=5.0, factors=(1, 1, 1)):
        found = {}
        for seed, room in enumerate(["train/a", "train/b", "val/c", "test/d"]):
            random, found[room] = np.random.default_rng(seed), []
            for factor in factors:
                depth = np.linspace(far, 1, size[0])[:, None].repeat(size[1], 1)
                top, left = random.integers(np.floor_divide(size, 2))
                depth[top + 1 : top + size[0] // 3, left : left + size[1] // 3] = 1.5
                found[room].append(depth * factor)
        return found

    return depths


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """DINOv2's architecture with random weights, for tests of all but R's quality."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=48, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    Dinov2Model(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def _streets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streets")
    drives = {1: 36, 5: 36, 11: 36, 2: 8}  # the last is one of Eigen's test drives
    import_kitti(
        write_kitti(folder / "raw", drives),
        folder / "set",
        options=ImportOptions(cluster=Cluster(workers=1)),
    )
    return folder / "set"


@pytest.fixture
def streets(_streets, tmp_path):
    """A small data set with train, val and test splits, and no cues yet."""
    return shutil.copytree(_streets, tmp_path / "streets.zarr")


@pytest.fixture(scope="session")
def street_masks(_streets, tmp_path_factory):
    """A segmenter for the streets, as a folder: a car in front of a bus, and an unknown thing."""
    folder = tmp_path_factory.mktemp("masks")
    labels = np.zeros((40, 96), np.uint8)
    labels[5:25, 30:80], labels[15:35, 10:50], labels[:4, :4] = 2, 1, 3
    (folder / "labels.json").write_text('["background", "Car", "bus", "Gizmo"]')
    for frame in open_dataset(_streets).frames():
        (folder / frame.id).parent.mkdir(parents=True, exist_ok=True)
        write_png(folder / f"{frame.id}.png", labels)
    return f"masks:{folder}"


@pytest.fixture(scope="session")
def city(tmp_path_factory):
    """A few metres of the built-in city with instances, on a training and a test path."""
    from depthcue.capture import city_plan, record

    location = tmp_path_factory.mktemp("city")
    paths = [
        {"name": "avenue", "waypoints": [[160, 40], [160, 70]], "spacing": 10},
        {"name": "market", "waypoints": [[400, 20], [400, 70]], "spacing": 10, "split": "test"},
    ]
    record(
        city_plan(yaws=[20], paths=paths, conditions=[{"name": "day"}], instances=True), location
    )
    return location


@pytest.fixture(scope="session")
def small_recipe():
    """A model's small recipe, with an encoder that is tiny and needs no download."""
    from depthcue.training import make_recipe

    def recipe(model, **changes):
        encoder = {
            "encoder": "test_vit" if model in ("dpt", "dino") else "test_resnet",
            "pretrained": False,
        }
        tiny = {"width": 4} if model == "pix2pix" else encoder
        return make_recipe(model, "small", tiny | changes)

    return recipe


@pytest.fixture(scope="session")
def tiny_dino(tmp_path_factory):
    """The default recipe on a ViT with made-up "published" weights, which stay mostly frozen."""
    import timm
    import torch
    from safetensors.torch import save_file

    from depthcue.training import make_recipe

    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("vit") / "vit.safetensors"
    save_file(timm.create_model("test_vit").state_dict(), file)
    changes = {"encoder": "test_vit", "weights": str(file), "tuned_blocks": 1, "width": 16}
    return make_recipe("dino", "small", changes | {"steps": 10, "batch_size": 3})


def _depth_anything(folder, kind, backbone=None):
    """The released architecture. Its encoder is real if a backbone is given, and else tiny."""
    import torch
    import transformers

    torch.manual_seed(0)
    taps = {
        "out_indices": [3, 6, 9, 12] if backbone else [1, 2, 3, 4],
        "reshape_hidden_states": False,
    }
    tiny = transformers.Dinov2Config(
        hidden_size=24, num_hidden_layers=12 if backbone else 4, num_attention_heads=2, **taps
    )
    encoder = (
        transformers.Dinov2Backbone.from_pretrained(backbone, **taps)
        if backbone
        else transformers.Dinov2Backbone(tiny)
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=encoder.config,
        reassemble_hidden_size=encoder.config.hidden_size,
        depth_estimation_type=kind,
        max_depth=80 if kind == "metric" else 1,
        initializer_range=0.05,
    )
    network = transformers.DepthAnythingForDepthEstimation(config)
    network.backbone.load_state_dict(encoder.state_dict())
    network.head.conv3.weight.data.abs_()
    network.save_pretrained(folder)
    transformers.DPTImageProcessor(
        size={"height": 56, "width": 56},
        keep_aspect_ratio=True,
        ensure_multiple_of=14,
        resample=3,
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
    ).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def depth_anything():
    return _depth_anything


@pytest.fixture(scope="session")
def trained(_streets, tiny_backbone, tmp_path_factory):
    """A copy of that data set with cues, and a run trained on them. For reading only."""
    from depthcue.cues import extract_cues
    from depthcue.cues.catalogue import configure_cues
    from depthcue.training import make_recipe, train

    folder = tmp_path_factory.mktemp("trained")
    dataset = shutil.copytree(_streets, folder / "streets.zarr")
    extract_cues(dataset, configure_cues("RLB", {"R.backbone": tiny_backbone}), Cluster(workers=1))
    recipe = make_recipe(
        "pix2pix", "small", {"steps": 100, "batch_size": 4, "width": 8, "snapshot_every": 25}
    )
    train(dataset, folder / "run", recipe, "IRLB")
    return SimpleNamespace(dataset=dataset, run=folder / "run", recipe=recipe)


@pytest.fixture
def depthcue(capsys, monkeypatch, tmp_path):
    """Runs a command in a scratch folder, as the console script would."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["depthcue", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@contextmanager
def _fake_gpu():
    """Weights are read for real. What comes back from the GPU is zeros."""
    import torch
    from torch._subclasses import fake_tensor as fake

    from depthcue.core import pretrained
    from depthcue.cues import backbone
    from depthcue.cues.segmenters import detector_sam, whole

    def really(function):
        def call(*arguments, **named):
            with fake.unset_fake_temporarily():
                return function(*arguments, **named)

        return call

    def zeros(tensor):
        assert tensor.device.type == "cpu"
        return np.zeros(tensor.shape, str(tensor.dtype).removeprefix("torch."))

    def convert(network, change, recurse=True):  # torch cannot swap a fake parameter in place
        for layer in network.modules():
            for held in layer._parameters, layer._buffers:
                held.update({k: change(each) for k, each in held.items() if each is not None})
        return network

    with pytest.MonkeyPatch.context() as patch, fake.FakeTensorMode(allow_non_fake_inputs=True):
        for module in backbone, detector_sam, whole:
            for name in "load_weights", "weights_digest":
                patch.setattr(module, name, really(getattr(pretrained, name)))
        patch.setattr(torch.nn.Module, "_apply", convert)
        patch.setattr(fake.FakeTensor, "numpy", zeros)
        patch.setattr(torch.cuda, "is_available", lambda: True)  # or autocast turns itself off
        patch.setattr(fake.FakeTensorMode, "avoid_device_init", True)  # in spite of that
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
        patch.setattr(torch.cuda, "get_device_capability", lambda *_: (8, 0))
        yield


@pytest.fixture
def fake_gpu():
    """A fake GPU has shapes, types and devices, but no values."""
    return _fake_gpu
