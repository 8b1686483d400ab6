"""The commands and programs of each page, run in order as they stand, on tiny inputs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from depthcue.cli.main import app
from depthcue.core.depth_files import write_depth_png
from depthcue.core.images import write_png
from depthcue.core.video import write_video
from depthcue.cues import extract_cues
from depthcue.cues.catalogue import PLUGINS
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti
from depthcue.training import train

ROOT = Path(__file__).parent.parent
PAGES = {
    page.stem: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
# These are only parsed here. They need an engine, a download or minutes, and have their own tests.
NOT_RUN = re.compile(
    r"^(demo|capture|experiment report)|--standard|s3://|-anything|import (nyu|vk|tartan|movie)"
    r"|nyu_unscaled"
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


def commands(page):
    lines = re.findall(r"^ {4,}(?:torchrun .* -m depthcue.cli|depthcue) (.+)$", PAGES[page], re.M)
    return [re.sub(r"\s+#.*", "", line) for line in lines]


def to_run(page):
    return [line for line in commands(page) if not NOT_RUN.search(line)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.M | re.S)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for line in commands(page):
        command, words = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_parser(typer.Context(command)).parse_args(words)
    folder = ROOT if page == "README" else ROOT / "docs"
    links = re.findall(r"\]\((?!https:)([^)#]+)", PAGES[page])
    assert [link for link in links if not (folder / link).exists()] == []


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
    "page", [page for page in PAGES if not page.startswith(("capture", "speed"))]
)
def test_a_page_can_be_followed(depthcue, files, page):
    shutil.copytree(files, Path(), dirs_exist_ok=True)
    for name in "city.zarr", "demo/city.zarr", "nyu.zarr":
        shutil.copytree("k.zarr", name)
    for name in re.findall(r"(?:--out|import kitti RAW) (\S+)", "\n".join(to_run(page))):
        shutil.rmtree(name, ignore_errors=True)  # the page makes it
    for settings in blocks(page, "toml"):
        Path("mine.toml").write_text(settings)
    for program in blocks(page, "python"):
        Path("mine.py" if program.startswith("# mine.py") else "edges.py").write_text(program)
        exec(program, {"__name__": __name__})
    ran = len(blocks(page, "python"))
    for line in to_run(page):
        shorter = next((flags for start, flags in SHORTER.items() if line.startswith(start)), "")
        done = depthcue(*shlex.split(f"{line} {shorter}"))
        assert done.code == 0, f"{line}: {done.err}"
        ran += 1
    PLUGINS.clear()
    assert ran
