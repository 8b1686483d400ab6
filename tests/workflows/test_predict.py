import json
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from depthcue.capture.city import City, View, Weather, render
from depthcue.core.arrays import Estimate
from depthcue.core.colours import ColourScale
from depthcue.core.images import read_header, write_png
from depthcue.core.video import Video, write_video
from depthcue.datasets import open_dataset
from depthcue.evaluation import evaluate, score
from depthcue.models import load_model
from depthcue.models.interface import DepthModel, ModelCard, ModelInput
from depthcue.models.preprocessing import Preprocessing
from depthcue.training import train
from depthcue.workflows.prediction import predict_files
from depthcue.workflows.prediction.files import ResultFiles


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
    Image.fromarray(photo[:100]).save(tmp_path / "b.png")  # a finished photo is replaced
    assert len(predict_files(run, tmp_path, tmp_path / "out")) == 3
    assert (tmp_path / "out/a.depth.png").stat().st_mtime_ns == written
    assert Image.open(tmp_path / "out/b.depth.png").height == 100
    assert len(list((tmp_path / "out").iterdir())) == 9


def test_a_video_resumes_after_another_job_and_under_another_path(depthcue, run, photo, tmp_path):
    write_video(Path("walk.mp4"), [photo] * 3, 10)
    write_png(Path("a.png"), photo)
    with pytest.raises(ZeroDivisionError):
        predict_files(run, Path("walk.mp4"), Path("out"), report=lambda status: 1 / 0)
    written = Path("out/walk/000000.depth.png").stat().st_mtime_ns
    assert depthcue("predict", run, "a.png", "--out=out").code == 0
    assert depthcue("predict", run, tmp_path / "walk.mp4", "--out=out").code == 0
    assert Path("out/walk/000000.depth.png").stat().st_mtime_ns == written
    assert depthcue("predict", run, "a.png", "--out=out", "--npy", "--overwrite").code == 0
    assert not Path("out/a.depth.png").exists()  # its record now gives the unit of the other file


def test_a_gpus_batch_is_divided_where_its_photos_are_large(run, photo, monkeypatch):
    monkeypatch.setattr("depthcue.models.model._MOST_PIXELS", 2 * photo[..., 0].size)
    model, sizes = load_model(run), []
    model.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    first, *others = model.estimate([ModelInput(photo, 200 * k) for k in (1, 2, 3)])
    assert sizes == [2, 1]
    assert [np.median(each.depth / first.depth) for each in others] == pytest.approx([2, 3], 1e-3)


def test_a_large_photos_legend_is_as_readable_as_a_small_ones():
    small, large = (ColourScale(1, 9).with_legend(np.zeros((0, n, 3), "u1")) for n in (1000, 4000))
    assert large.shape == (4 * len(small), 4000, 3)


def test_a_phones_heic_photo_is_read_with_its_focal_length(depthcue, run, photo):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 36
    picture = Image.fromarray(photo).resize((300, 200))
    pillow_heif.from_pillow(picture).save("IMG_1.HEIC", quality=95, exif=exif.tobytes())
    (result,) = json.loads(depthcue("predict", run, ".", "--out=out", "--json").out)
    expected = load_model(run).predict(np.array(picture), 300)
    assert result["focal"] == pytest.approx(300)
    assert result["median_metres"] == pytest.approx(np.median(expected), rel=0.1)
    assert "EXIF" in json.loads(Path("out/IMG_1.depth.json").read_text())["focal_source"]


def test_millimetres_leave_out_what_does_not_fit(depthcue, run, photo):
    Image.fromarray(photo).save("a.png")
    assert depthcue("predict", run, "a.png", "--out=out", "--depth-scale=1000").code == 0
    metres, saved = load_model(run).predict(photo), np.array(Image.open("out/a.depth.png"))
    assert np.abs(saved / 1000 - metres)[metres < 65].max() < 0.0006
    assert (metres > 66).any() and not saved[metres > 66].any()


@pytest.mark.parametrize(("near", "far"), [(0.02, 0.06), (1, 10), (300, 4000)])
def test_the_unit_suits_the_range(tmp_path, near, far):
    depth = np.geomspace(near, far, 600, dtype=np.float32).reshape(20, 30)
    files = ResultFiles.named(tmp_path / "a", npy=False, cloud=False, video=None)
    units = files.write_depth(depth, np.zeros(depth.shape, bool), None)
    assert np.allclose(np.array(Image.open(files.depth)) / units, depth, rtol=0.002)
    assert (units == 256) == (near == 1)


def test_a_room_and_a_street_each_fill_the_colour_scale():
    for far in 4, 80:
        depth = np.geomspace(1, far, 1000, dtype=np.float32)[None]
        red, *_, blue = colours = ColourScale.spanning([depth]).colour(depth)[0]
        assert red[0] > red[2] and blue[2] > blue[0] and len(np.unique(colours, axis=0)) > 200


def test_a_distance_keeps_its_colour_through_a_video(depthcue, monkeypatch):
    class Wall(DepthModel):
        """The left half stays at 5 m, and the right half is as far as the frame is bright."""

        card, seen_frames = ModelCard("metres", 500, Preprocessing(0, None, {}, (0, 0))), None

        def estimate(self, shots, flip=False):
            depth = np.full((64, 96), shots[0].rgb.mean(), np.float32)
            depth[:, :48] = 5
            return [Estimate(depth, 0)]

    monkeypatch.setattr("depthcue.workflows.prediction.job.open_model", lambda *_: Wall())
    write_video(Path("v.mp4"), [np.full((64, 96, 3), k, np.uint8) for k in (3, 200)], 10)
    assert depthcue("predict", "wall", "v.mp4", "--out=out").code == 0
    film = Video(Path("out/v.colour.mp4"))
    change = np.abs(film.frame(0).astype(int) - film.frame(1))[30].max(1)
    assert change[20] < 12 < 60 < change[70]


def test_saved_predictions_score_as_the_model_does_in_any_unit(depthcue, trained):
    for frame in open_dataset(trained.dataset).frames("test"):
        write_png(Path("photos", frame.id.replace("/", "_") + ".png"), frame.rgb)
    depthcue("predict", trained.run, "photos", "--out=out", "--depth-scale=500")
    found = json.loads(depthcue("evaluate", "--predictions=out", trained.dataset, "--json").out)
    expected = evaluate(trained.run, trained.dataset).metrics["abs_rel"]
    assert found["abs_rel"] == pytest.approx(expected, rel=0.01)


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
