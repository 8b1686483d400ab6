import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from depthcue.capture.city import CityServer
from depthcue.datasets import open_dataset
from depthcue.models import load_model


def test_from_real_kitti_frames_to_a_prediction(depthcue, sample_data):
    def result(*arguments):
        done = depthcue(*arguments, "--json")
        assert done.code == 0, done.err
        return json.loads(done.out)

    kitti = sample_data / "kitti"
    result("dataset", "import", "kitti", kitti / "raw", "k.zarr", "--depth", kitti / "annotated")
    assert (
        result("cues", "extract", "k.zarr", "--cues", "RLB", "--set", "R.patches=200")["computed"]
        == 19
    )
    assert [cue["complete"] for cue in result("dataset", "info", "k.zarr")["cues"]] == [True] * 3
    trained = result(
        "train", "k.zarr", "--inputs", "IR", "--out", "run", "--steps", 40, "--set", "patches=60"
    )
    assert trained["last_loss"] < trained["first_loss"] / 2
    scores = result("evaluate", "run", "k.zarr")
    assert (scores["protocol"], scores["frames_scored"]) == ("kitti-eigen", 3)
    photo = sample_data / "nyu/densedepth/nyu2_test/00000_colors.png"
    (predicted,) = result("predict", "run", photo, "--out", "predicted")
    assert Image.open(predicted["depth"]).size == Image.open(photo).size


def test_predict_writes_the_models_metres_and_replaces_only_when_asked(depthcue, trained):
    rgb = open_dataset(trained.dataset).frames("test")[0].rgb
    Path("größe [red]").mkdir()
    Image.fromarray(rgb).convert("RGBA").save("größe [red]/street.PNG")
    command = "predict", trained.run, "größe [red]", "--out", "größe [red]"
    assert "größe [red]" in depthcue(*command).out
    metres = np.array(Image.open("größe [red]/street.depth.png")) / 256
    assert np.allclose(metres, load_model(trained.run).predict(rgb), atol=1 / 512)
    assert "--overwrite" in depthcue(*command).err
    assert depthcue(*command, "--overwrite").code == 0


def test_tables_show_every_digit(depthcue, trained):
    scores = json.loads(
        depthcue("evaluate", trained.run, trained.dataset, "--pooled", "--json").out
    )
    table = depthcue("evaluate", trained.run, trained.dataset, "--pooled").out
    assert f"{scores['silog']:.3f}" in table and "kitti-eigen, pooled" in table
    assert "backbone=facebook/dinov2-small" in depthcue("cues", "list").out


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("dataset import kitti nowhere k.zarr", "no folder nowhere"),
        ("cues extract nowhere --cues B", "no depthcue data set"),
        ("train DATASET --out run --inputs IR", "--cues R"),
        ("train DATASET --out run --set width", "NAME=VALUE"),
        ("train DATASET --out run --device quantum", "no device"),
        ("evaluate nowhere DATASET", "no run"),
        ("evaluate RUN DATASET --split eigen", "Use one of its splits"),
        ("evaluate RUN DATASET --protocol garg", "kitti-eigen"),
        ("evaluate DATASET", "one model or one folder"),
        ("predict RUN nowhere.png --out predicted", "no image"),
        ("predict RUN nowhere.mp4 --out predicted", "not a video"),
        ("predict RUN . --out predicted --fov 200", "--fov cannot be 200"),
        ("cues extract DATASET --cues R --fit-on test", "not a training split"),
        ("experiment run thesis-9 DATASET", "thesis-1a"),
        ("experiment run thesis-1a DATASET --scale paper", "--standard eigen"),
        ("experiment report nowhere", "no experiment"),
    ],
)
def test_a_mistake_gets_two_lines_and_changes_nothing(depthcue, trained, streets, command, advice):
    before = set(Path().rglob("*"))
    done = depthcue(*[{"DATASET": streets, "RUN": trained.run}.get(w, w) for w in command.split()])
    assert (done.code, done.out) == (1, "")
    assert len(done.err[done.err.index("Error: ") :].splitlines()) == 2 and advice in done.err
    assert set(Path().rglob("*")) == before


def test_the_demo_ends_with_scores_and_a_picture(depthcue):
    done = depthcue("demo", "--steps", 4, "--spacing", 900, "--json")
    assert done.code == 0, done.err
    result = json.loads(done.out)
    assert [each["inputs"] for each in result["scores"]] == ["N", "I", "IRLB"]
    assert {each["seen_in"] for each in result["scores"]} == {None}
    assert Image.open(result["picture"]).width == 8 * 260
    assert load_model("demo/model").depth.is_metric and result["model_scores"]["baseline"]


def test_the_doctor_asks_the_engine_and_gives_each_problem_its_fix(depthcue, monkeypatch):
    def download(name, _):
        if "dinov2" not in name:
            raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with CityServer() as server:
        done = depthcue("doctor", "--engine", "{}:{}".format(*server.address), "--json")
    checks = {each["subject"]: each for each in json.loads(done.out)}
    assert checks["cue R (relative size)"]["fix"] is None
    assert "huggingface.co" in checks["object detector"]["fix"]
    assert "BuiltInCity" in checks["engine"]["found"]
