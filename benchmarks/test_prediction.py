"""The default model's predictions, against YOLO26-depth, Depth Anything V2 and its own network.

The peers have random weights. Ultralytics is AGPL, so install it yourself to time YOLO26.
"""

import os
import shutil
import subprocess
import sys
import time
from itertools import cycle
from unittest import mock

import pytest
import torch
import transformers
from torch.nn import functional as F

from depthcue.core.images import read_rgb
from depthcue.evaluation import ScoringOptions, evaluate
from depthcue.models import open_model
from depthcue.models.onnx.export import export_onnx
from depthcue.workflows.prediction import predict_files

PEERS = "yolo26n-depth", "yolo26x-depth", "Depth Anything V2 Small"
ROUNDS = 15


@pytest.fixture(scope="module")
def images(sample_data):
    return sorted((sample_data / "nyu_unscaled/train").glob("*/*.jpg"))[:96]


@pytest.fixture(scope="module")
def forms(untrained_run, untrained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    files = {"ONNX": folder / "float32.onnx", "ONNX int8": folder / "int8.onnx"}
    for name, path in files.items():
        export_onnx(untrained, path, int8="int8" in name)
    return {"run": untrained_run} | files


def yolo(name):
    threads = torch.get_num_threads()
    # Its import sets OMP_NUM_THREADS=1, which would leave ONNX and every later command one core.
    with mock.patch.dict(os.environ):
        model = pytest.importorskip("ultralytics").YOLO(f"{name}.yaml")

    def predict(rgb):
        found = model.predict(rgb, imgsz=768, device="cpu", verbose=False)
        torch.set_num_threads(threads)  # its first call keeps a core back
        return found

    return predict


def depth_anything(_):
    taps = {"out_indices": [3, 6, 9, 12], "reshape_hidden_states": False}
    encoder = transformers.Dinov2Config(
        hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14, **taps
    )
    network = transformers.DepthAnythingForDepthEstimation(
        transformers.DepthAnythingConfig(backbone_config=encoder)
    ).eval()
    processor = transformers.DPTImageProcessor(
        size={"height": 518, "width": 518}, keep_aspect_ratio=True, ensure_multiple_of=14
    )

    @torch.inference_mode()
    def predict(rgb):
        found = network(**processor(rgb, return_tensors="pt")).predicted_depth
        return F.interpolate(found[None], rgb.shape[:2], mode="bilinear").numpy()

    return predict


@pytest.mark.parametrize("name", [*PEERS, "run", "ONNX", "ONNX int8"])
def test_an_array(benchmark, forms, images, name):
    benchmark.extra_info.update(row=name, column="A 640x480 array to its depth map")
    make = yolo if name.startswith("yolo") else depth_anything
    predict = make(name) if name in PEERS else open_model(forms[name], "cpu").predict
    photos = cycle([read_rgb(path) for path in images[::6]])
    benchmark.pedantic(lambda: predict(next(photos)), rounds=ROUNDS, warmup_rounds=2)


@pytest.mark.parametrize("name", ["run", "ONNX", "ONNX int8"])
def test_the_command_for_one_photo(benchmark, forms, images, tmp_path, name):
    benchmark.extra_info.update(row=f"predict, {name}", column="One photo, from start to end")
    words = "predict", forms[name], images[0], "--out", tmp_path, "--overwrite"
    command = [sys.executable, "-m", "depthcue.cli", *words]
    benchmark.pedantic(subprocess.check_output, (command,), rounds=3, warmup_rounds=1)


@pytest.mark.parametrize("job", ["arrays in memory", "predict a folder", "evaluate"])
def test_many_frames(benchmark, nyu, untrained_run, untrained, images, tmp_path, job):
    """The time between frames, so that what a job does only once is left out."""
    benchmark.extra_info.update(row=job, column="Each of many frames")
    moments, clock = [], [0.0]

    def note(status=None):
        if not status or status.text in ("Predicting", "Scoring"):
            moments.append(time.perf_counter())

    def work():
        if job == "evaluate":
            evaluate(untrained_run, nyu, ScoringOptions("val"), "cpu", note)
        elif job == "predict a folder":
            for number, path in enumerate(images):
                shutil.copy(path, tmp_path / f"{number}.jpg")
            predict_files(untrained_run, tmp_path, tmp_path / "out", device="cpu", report=note)
        else:
            for rgb in [read_rgb(path) for path in images]:
                untrained.predict(rgb)
                note()
        steady = moments[:-17]  # the last ones were predicted ahead
        clock[0] += (steady[-1] - steady[0]) / (len(steady) - 1)

    benchmark._timer = lambda: clock[0]
    benchmark.pedantic(work)
