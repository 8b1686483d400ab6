import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import ExifTags, Image

from depthcue.capture.city import City, View, Weather, render
from depthcue.core.images import read_header
from depthcue.core.video import Video, write_video
from depthcue.datasets import open_dataset
from depthcue.evaluation import score
from depthcue.models import load_model
from depthcue.training import train
from depthcue.workflows.predict import predict_files


@pytest.fixture(scope="module")
def run(city, small_recipe, tmp_path_factory):
    """Trained at a field of view of 90 degrees."""
    folder = tmp_path_factory.mktemp("run")
    train(
        city,
        folder,
        small_recipe("pix2pix", steps=300, batch_size=2, width=8, height=36, snapshot_every=300),
    )
    return folder


@pytest.fixture(scope="module")
def photo(city):
    return open_dataset(city).frames()[0].rgb


def test_another_field_of_view_is_corrected_for(depthcue, run):
    errors = {}
    for fov in 90, 50:
        rgb, truth, _ = render(
            City(), View((16000, 6700, 170), (0, 110, 0), (144, 256), fov), Weather()
        )
        Image.fromarray(rgb).save(f"{fov}.png")
        for name, told in ("told", ["--fov", fov]), ("assumed", []):
            done = depthcue("predict", run, f"{fov}.png", "--out", name, "--npy", *told)
            assert ("ASSUMED" in done.err) == (not told)
            road = np.s_[100:]
            errors[name, fov] = score([np.load(f"{name}/{fov}.depth.npy")[road]], [truth[road]])[
                "abs_rel"
            ]
    assert (
        errors["told", 90] == pytest.approx(errors["assumed", 90]) and errors["assumed", 50] > 0.4
    )
    assert errors["told", 50] < errors["assumed", 50] / 2


def test_exif_turns_the_photo_and_gives_its_focal_length(depthcue, run, photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 36
    Image.fromarray(photo).resize((200, 300)).convert("L").save("phone.jpg", exif=exif)
    (result,) = json.loads(
        depthcue("predict", run, "phone.jpg", "--out", "out", "--cloud", "--json").out
    )
    assert Image.open(result["depth"]).size == (300, 200) and "EXIF" in result["assumed"]
    assert result["focal"] == pytest.approx(300)  # the film is 36 mm wide, and of this shape
    assert Path("out/phone.ply").stat().st_size > 100_000


def test_a_video_gives_depth_for_each_frame_and_a_video(depthcue, run, photo):
    write_video(Path("walk.mp4"), [photo] * 5, 10)
    assert depthcue("predict", run, "walk.mp4", "--out", "out").code == 0
    assert (
        len(list(Path("out/walk").glob("*.depth.png")))
        == len(Video(Path("out/walk.colour.mp4")))
        == 5
    )


def test_an_interrupted_folder_resumes(run, photo, tmp_path):
    for name in "abc":
        Image.fromarray(photo).save(tmp_path / f"{name}.png")

    def interrupt(status):
        if status.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        predict_files(run, tmp_path, tmp_path / "out", report=interrupt)
    written = (tmp_path / "out/a.depth.png").stat().st_mtime_ns
    assert len(predict_files(run, tmp_path, tmp_path / "out")) == 3
    assert (tmp_path / "out/a.depth.png").stat().st_mtime_ns == written
    assert len(list((tmp_path / "out").iterdir())) == 6


@pytest.mark.parametrize("model", ["dpt", "pix2pix", "bts", "adabins", "binsformer"])
def test_an_onnx_file_gives_the_models_metres(depthcue, streets, small_recipe, model):
    train(streets, "run", small_recipe(model, steps=2, snapshot_every=2))
    done = depthcue("export", "run", "--onnx", "depth.onnx")
    assert done.code == 0, done.err
    rgb = open_dataset(streets).frames()[0].rgb
    pixels = rgb.transpose(2, 0, 1)[None].astype(np.float32)
    (metres,) = onnxruntime.InferenceSession("depth.onnx").run(None, {"inputs": pixels})
    assert np.allclose(metres[0, 0], load_model("run").predict(rgb), rtol=1e-3)


def test_resuming_an_overwrite_keeps_nothing_of_the_job_before(depthcue, run, photo):
    for name in "ac":
        Image.fromarray(photo).save(f"{name}.png")
    command = "predict", run, ".", "--out", "out", "--json"
    before = json.loads(depthcue(*command).out)
    Path("b.png").write_bytes(b"damaged")
    assert depthcue(*command, "--fov", 45, "--overwrite").code == 1
    Path("b.png").unlink()
    after = json.loads(depthcue(*command, "--fov", 45).out)
    assert after[1]["median_metres"] > 2 * before[1]["median_metres"]
    assert (
        "not millimetres" in depthcue("predict", run, "a.png", "--out", "other", "--focal", 4.2).err
    )


def test_a_camera_that_gives_its_lens_and_sensor(photo, tmp_path):
    exif, names = Image.Exif(), ExifTags.Base
    tags = {
        names.FocalLength: 18.0,
        names.FocalPlaneXResolution: 2540.0,
        names.ExifImageWidth: 2560,
    }
    exif.get_ifd(ExifTags.IFD.Exif).update(tags)
    Image.fromarray(photo).save(tmp_path / "shrunk.jpg", exif=exif)
    assert read_header(tmp_path / "shrunk.jpg").focal == pytest.approx(18 * 100 / 10)
