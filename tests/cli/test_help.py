"""What the command line says before it does any work."""

import sys
from importlib.metadata import version

import pytest
import typer

from depthcue.cli.main import command_line


def every_command(command):
    yield command
    for subcommand in getattr(command, "commands", {}).values():
        yield from every_command(subcommand)


def test_no_flag_looks_as_if_it_took_a_value(capsys):
    for command in every_command(command_line()):
        command.get_help(typer.Context(command))  # rich prints it
    shown = capsys.readouterr().out
    assert all(
        word in shown for word in ["--help", "--json", "--per-image", "NAME=VALUE", "<path>"]
    )
    assert "<bool>" not in shown


def test_the_top_level_help_puts_every_command_under_a_heading(depthcue):
    shown = depthcue("--help").out
    assert "─ Commands" not in shown and "<bool>" not in shown
    assert shown.index("Get started") < shown.index("│ dataset") < shown.index("│ train")


@pytest.mark.parametrize("library", ["libGL.so.1", "libgthread-2.0.so.0"])
def test_the_doctor_says_how_to_get_an_opencv_that_loads(depthcue, monkeypatch, tmp_path, library):
    (tmp_path / "cv2.py").write_text(f"raise ImportError('{library}: cannot open shared object')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cv2", raising=False)
    said = depthcue("doctor").err
    assert library in said and "make install" in said
    assert f"opencv-python-headless=={version('opencv-python')}" in said
