"""`depthcue capture`, as a user types it."""

import json
import subprocess
import sys
import zipfile

import pytest
from typer.testing import CliRunner

from depthcue.capture import load_plan, walking
from depthcue.capture.city import Faults
from depthcue.capture.unrealcv import Player
from depthcue.capture.unrealcv.connection import Connection
from depthcue.cli.capture import app
from depthcue.core.errors import DepthcueError
from depthcue.core.images import read_rgb
from depthcue.datasets import open_dataset


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def capture(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_the_starter_plan_can_be_edited_checked_and_recorded(tmp_path):
    capture("plan plan.toml")
    file = tmp_path / "plan.toml"
    text = file.read_text().replace("= 853", "= 96").replace("= 480", "= 54")
    file.write_text(text.replace("spacing = 4", "spacing = 100"))
    cost = json.loads(capture("plan plan.toml --json"))
    assert cost["frames"] == 4 * (5 + 5 + 3 + 3 + 4)
    assert (read_rgb(tmp_path / cost["map"]) == (213, 94, 0)).all(axis=-1).sum() > 500
    assert "reprojection" in capture("check --plan plan.toml --report report.zip")
    assert zipfile.is_zipfile("report.zip")
    summary = json.loads(capture("run city.zarr --plan plan.toml --json"))
    assert summary["frames"] == len(open_dataset("city.zarr").frames()) == cost["frames"]
    assert len(open_dataset("city.zarr").frames("test").scenes) == 5  # as `compare` needs


def test_a_plan_is_not_overwritten(tmp_path):
    (tmp_path / "plan.toml").write_text("mine")
    with pytest.raises(DepthcueError, match="exists already"):
        capture("plan plan.toml --preset thesis")
    assert (tmp_path / "plan.toml").read_text() == "mine"


def test_a_missing_server_leaves_no_store(nobody, tmp_path):
    with pytest.raises(DepthcueError, match="No UnrealCV server answers"):
        capture(f"run city.zarr --engine {nobody}")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def walk(engine, monkeypatch):
    """Runs `capture plan --walk`, while the player goes 10 m along X and 5 m along Y."""
    eye_positions, steps = Player.eye_positions, []

    def step(player):
        if not steps:
            raise KeyboardInterrupt
        x, y = steps.pop(0)
        engine.level.pawn.location = 100 * x, 100 * y, 106  # the eyes are 64 cm higher
        engine.level.end_tick()
        return eye_positions(player)

    def run(options):
        steps[:] = [(x, 0) for x in [0, *range(11)]] + [(10, y) for y in range(1, 6)]
        capture("plan plan.toml {} --engine {}:{}".format(options, *engine.address))

    monkeypatch.setattr(Player, "eye_positions", step)
    monkeypatch.setattr(walking, "_SECONDS_BETWEEN_POLLS", 0)
    return run


@pytest.mark.parametrize("pawn", ["first", "second", "late"])
def test_a_path_is_added_by_walking_it(engine, walk, tmp_path, pawn):
    engine.faults = Faults(late_pawn=pawn == "late")
    if pawn == "second":
        engine.level.change_pawn("Car")
    walk("--walk stroll --split test")
    (path,) = load_plan(tmp_path / "plan.toml").paths
    assert (path.name, path.split) == ("stroll", "test")
    assert path.waypoints == ((0, 0, 0), (10, 0, 0), (10, 5, 0))


def test_a_walk_is_kept_when_play_is_stopped(engine, walk, tmp_path, monkeypatch):
    step = Player.eye_positions

    def stopping(player):
        engine.faults = Faults(before_play=engine.level.pawn.location[:2] == (1000, 0))
        return step(player)

    monkeypatch.setattr(Player, "eye_positions", stopping)
    walk("--walk stroll")
    assert load_plan(tmp_path / "plan.toml").paths[0].waypoints == ((0, 0, 0), (10, 0, 0))


def test_a_walk_before_play_can_be_repeated(engine, walk, tmp_path):
    engine.faults = Faults(before_play=True)
    with pytest.raises(DepthcueError, match="Press Play"):
        walk("--level city-sample --walk downtown")
    assert not list(tmp_path.iterdir())
    engine.faults = Faults()
    walk("--level city-sample --walk downtown")
    walk("--level city-sample --walk uptown")
    assert [path.name for path in load_plan(tmp_path / "plan.toml").paths] == ["downtown", "uptown"]


def test_a_taken_name_is_refused_before_the_walk(nobody):
    capture("plan plan.toml")
    with pytest.raises(DepthcueError, match="market appears 2 times"):
        capture(f"plan plan.toml --walk market --engine {nobody}")


def test_the_city_can_be_served():
    script = "from depthcue.cli.capture import app; app('serve --port 0 --seed 3'.split())"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        try:
            address = process.stderr.readline().decode().split("listens at ")[1].split(". ")[0]
            with Connection(address) as connection:
                assert connection.ask("vget", "/level/name") == "BuiltInCity_3"
        finally:
            process.kill()
