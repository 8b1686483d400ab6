"""The commands and programs of each page, run in order as they stand, on tiny inputs."""

import json
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

from depthcue.cli.main import app
from depthcue.core.depth_files import write_depth_png
from depthcue.core.images import read_rgb, write_png
from depthcue.core.video import write_video
from depthcue.cues import extract_cues, load_cue
from depthcue.cues.catalogue import PLUGINS
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti
from depthcue.models import load_model
from depthcue.models.architectures.custom import LOADED_NETWORKS
from depthcue.training import train
from depthcue.training.engine.run_folder import read_log

ROOT = Path(__file__).parent.parent
PAGES = {
    page.stem: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
# These are only parsed here. They need an engine, a download or minutes, and have their own tests.
NOT_RUN = re.compile(
    r"^(demo|capture|experiment report)|--standard|s3://|-anything|import (nyu|vk|tartan|movie)"
    r"|nyu_unscaled|fit sizes|--sizes|^evaluate .*--metres-from-size"
)
# Appended, so that a command takes a moment.
SHORTER = {
    "train": "--steps 1 --set batch_size=2",
    "pretrain": "--steps 1 --set batch_size=2",
    "cues fit live": "--steps 1 --set batch_size=2",
    "export": "--size 96x40",
    "cues show": "--cues LB",
    "experiment run": "--dry-run",
}
TINY_DINO = "--set encoder=test_vit --set pretrained=false --set tuned_blocks=none --set patches=12"


def commands(page):
    lines = re.findall(r"^ {4,}(?:torchrun .* -m depthcue.cli|depthcue) (.+)$", PAGES[page], re.M)
    return [re.sub(r"\s+#.*", "", line) for line in lines]


def to_run(page):
    return [line for line in commands(page) if not NOT_RUN.search(line)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.M | re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def run(depthcue, lines, shorter):
    """Runs the commands, each with the flags that `shorter` has for its first words."""
    done = None
    for line in lines:
        flags = next((flags for start, flags in shorter.items() if line.startswith(start)), "")
        done = depthcue(*shlex.split(f"{line} {flags}"))
        assert done.code == 0, f"{line}: {done.err}"
    return done


@pytest.fixture(autouse=True)
def forget_the_pages_code():
    yield
    PLUGINS.clear()
    LOADED_NETWORKS.clear()


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for line in commands(page):
        command, words = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_parser(typer.Context(command)).parse_args(words)
    folder = ROOT if page == "README" else ROOT / "docs"
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", PAGES[page]):
        target = folder / (file or f"{page}.md")
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_every_python_name_that_a_page_shows_can_be_imported():
    names = set(re.findall(r"`(depthcue(?:\.\w+)+)", "".join(PAGES.values())))
    assert len(names) > 10 and all(map(pkgutil.resolve_name, names))


def test_the_architecture_page_names_what_exists():
    page = PAGES["architecture"]
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.toml))`", page)
    assert len(paths) > 30 and [path for path in paths if not (ROOT / path).exists()] == []
    for name, path in re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", page):
        assert re.search(rf"^(class |def )?{name}\b", (ROOT / path).read_text("utf-8"), re.M), name


@pytest.fixture(scope="module")
def files(kitti_tree, small_recipe, tmp_path_factory):
    """What the pages take a reader to have."""
    folder = tmp_path_factory.mktemp("docs")
    raw = kitti_tree(folder / "RAW", {1: 2, 5: 2, 11: 2, 2: 1})
    shutil.copytree(raw, folder / "ANNOTATED")
    import_kitti(raw, folder / "k.zarr")
    extract_cues(folder / "k.zarr", "RFOB")
    for name in "run", "runs/i", "runs/city", "demo/model":
        train(folder / "k.zarr", folder / name, small_recipe("pix2pix", steps=1))
    (frame,) = open_dataset(folder / "k.zarr").frames("test")
    for name in "photo.jpg", "photos/1.png":
        write_png(folder / name, frame.rgb)
    for name in "photos/1_depth.png", f"maps/{frame.id}.png":
        write_depth_png(folder / name, frame.depth + 1)
    write_video(folder / "walk.mp4", [frame.rgb] * 2, 10)
    return folder


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if not p.startswith(("architecture", "capture", "speed", "walkthrough"))],
)
def test_a_page_can_be_followed(depthcue, files, page):
    shutil.copytree(files, Path(), dirs_exist_ok=True)
    for name in "city.zarr", "demo/city.zarr", "streets/city.zarr", "nyu.zarr":
        shutil.copytree("k.zarr", name)
    for name in re.findall(r"(?:--out|import kitti RAW) (\S+)", "\n".join(to_run(page))):
        shutil.rmtree(name, ignore_errors=True)  # the page makes it
    for settings in blocks(page, "toml"):
        Path("mine.toml").write_text(settings)
    for program in blocks(page, "python"):
        Path("mine.py" if program.startswith("# mine.py") else "edges.py").write_text(program)
        exec(program, {"__name__": __name__})
    run(depthcue, to_run(page), SHORTER)
    assert to_run(page) or blocks(page, "python")
    if page == "cues":  # its example of a cue finds some edges
        assert load_cue("E", "k.zarr")(read_rgb(Path("photo.jpg"))).std() > 0


@pytest.fixture
def recordings(depthcue, rooms):
    """The folders that the camera's walk-through shows, with millimetres of made-up rooms."""
    (listing,) = blocks("walkthrough-camera", "text")
    folders = dict.fromkeys(Path(line).parent for line in listing.split())
    random = np.random.default_rng(0)
    for folder, depths in zip(folders, rooms().values(), strict=True):
        for number, depth in enumerate(depths, start=1):
            rgb = 40 * depth[..., None] * random.uniform(0.9, 1.1, (*depth.shape, 3))
            write_png(folder / f"{number:04}_rgb.png", rgb.astype(np.uint8))
            write_png(folder / f"{number:04}_depth.png", (1000 * depth).astype(np.uint16))
    assert all(Path(line).exists() for line in listing.split())


def test_walkthrough_from_a_camera_to_an_onnx_file(depthcue, recordings):
    run(depthcue, commands("walkthrough-camera"), {"train": f"--steps 2 {TINY_DINO}"})
    (program,) = blocks("walkthrough-camera", "python")
    exec(program, found := {})
    truth = open_dataset("rooms.zarr").frames("test")[0].depth
    assert truth[-1, 0] == pytest.approx(1) and truth[0, 0] == pytest.approx(5)  # the floor
    # The page says that a focal length of 0 stands for the camera that it imported.
    focal = truth.shape[1] / 2 / np.tan(np.radians(69 / 2))
    expected = load_model("runs/rooms").predict(found["image"], focal)
    assert np.allclose(found["metres"], expected, rtol=0.01)


def test_walkthrough_from_a_capture_to_a_photo(depthcue, files):
    shutil.copytree(files / "k.zarr", "k.zarr")
    shutil.copy(files / "photo.jpg", ".")
    write_plan, *others = commands("walkthrough-capture")
    run(depthcue, [write_plan], {})
    text = Path("streets.toml").read_text().replace("= 448", "= 96").replace("= 252", "= 54")
    head, first, *_, val, test = re.sub(r"spacing = .*", "spacing = 300", text).split("[[paths]]")
    Path("streets.toml").write_text("[[paths]]".join([head, first, val, test]))
    done = run(depthcue, others, {"train": f"--steps 2 {TINY_DINO}", "compare": "--json"})
    assert len(json.loads(done.out)["runs"]) == 3
    about = json.loads(Path("predicted/photo.depth.json").read_text())
    width = read_rgb(Path("photo.jpg")).shape[1]
    assert about["focal"] == pytest.approx(width / 2 / np.tan(np.radians(65 / 2)), abs=0.1)
    assert all(Path("predicted", f"photo.{end}").exists() for end in ["colour.png", "ply"])


def test_walkthrough_with_your_own_model_loss_and_cue(depthcue, recordings):
    page = "walkthrough-own-code"
    shutil.copy("recordings/test/workshop/0001_rgb.png", "photo.jpg")
    Path("mine.py").write_text(*blocks(page, "python"))
    Path("mine.toml").write_text(*blocks(page, "toml"))
    shorter = {"train": "--steps 1", "experiment run": "--seeds 1 --set steps=2 --workers 1"}
    run(depthcue, [commands("walkthrough-camera")[0], *commands(page)], shorter)
    runs = list(Path("experiments/mine/runs").iterdir())
    with_loss = [each for each in runs if "mine.py:berhu" in read_log(each)[-2]]
    assert len(runs) == 5 and len(with_loss) == 2 and all("berHu" in r.name for r in with_loss)
    assert {load_model(each).inputs.letters for each in with_loss} == {"I", "IE"}
    assert "berHu" in Path("experiments/mine/report.html").read_text("utf-8")
