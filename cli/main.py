"""The `depthcue` command."""

import atexit
import gc
import sys
from importlib.metadata import version
from typing import cast

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from ..core.errors import DepthcueError
from ..core.memory import keep_freed_memory
from . import (
    capture,
    cues,
    dataset,
    demo,
    doctor,
    experiment,
    runs,
    scores,
    settings,
    sizes,
    training,
)
from .output import say

_HELP = """Estimate depth from a single image: get data, train a network, score it and deploy it.

To see it all work, run `depthcue demo`. For a command's options, add --help to it.

A run is the folder that holds a trained model. \
A cue is an extra input that is computed from the image, such as its blur.
"""
# The help lists the commands under these headings, in this order.
_SECTIONS = {
    "Get started": ["demo", "doctor"],
    "Prepare data": ["dataset", "capture", "cues"],
    "Train": ["train", "settings", "pretrain", "experiment"],
    "Score and use a model": ["evaluate", "compare", "predict", "calibrate", "export"],
}

app = typer.Typer(
    help=_HELP,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
)
app.add_typer(capture.app, name="capture")
app.add_typer(dataset.app, name="dataset")
cues.fitters.command()(training.live)
cues.fitters.command()(sizes.sizes)
app.add_typer(cues.app, name="cues")
app.add_typer(experiment.app, name="experiment")
for command in (
    demo.demo,
    doctor.doctor,
    training.train,
    settings.settings,
    training.pretrain,
    scores.evaluate,
    scores.compare,
    runs.calibrate,
    runs.predict,
    runs.export,
):
    app.command()(command)


def command_line() -> TyperGroup:
    """Build the tree of commands from `app`, and arrange its help."""
    root = cast(TyperGroup, typer.main.get_command(app))
    for heading, names in _SECTIONS.items():
        for name in names:
            moved = root.commands[name] = cast(TyperGroup | TyperCommand, root.commands.pop(name))
            moved.rich_help_panel = heading
    _hide_type_of_flags(root)
    return root


def _hide_type_of_flags(command: TyperGroup | TyperCommand) -> None:
    """Without a metavar, typer prints `--json <bool>`, as if the flag took a value."""
    for parameter in command.get_params(typer.Context(command)):  # this includes --help
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_type_of_flags(subcommand)


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can fix prints no traceback."""
    keep_freed_memory()
    gc.set_threshold(20_000)  # or it would search torch's objects many times during its import
    atexit.register(_skip_last_collection)
    try:
        command_line()()
    except DepthcueError as error:
        _fail(error.problem, error.fix)
    except OSError as error:
        _fail(str(error), "Check the path, its permissions and the free disk space, and try again.")
    except ImportError as error:
        if "libGL" not in str(error) and "libg" not in str(error):
            raise
        _fail(
            f"OpenCV needs a system library that this machine lacks: {error}",
            "Run `make install` in depthcue's folder, which puts OpenCV's headless build in place. "
            "Without make: pip install --force-reinstall --no-deps "
            f"opencv-python-headless=={version('opencv-python')}",
        )
    except Exception as error:
        if not type(error).__module__.startswith("botocore"):  # which need not be installed
            raise
        _fail(
            f"The S3 store could not be used: {error}",
            "Check the AWS_ environment variables, which docs/store.md describes.",
        )


def _skip_last_collection() -> None:
    """Skip the garbage collection at exit, which takes almost half a second.

    With triton loaded it is kept, because triton would otherwise print a list of leaks.
    """
    if "triton" not in sys.modules:
        gc.freeze()


def _fail(problem: str, fix: str) -> None:
    say(f"Error: {problem}", style="bold red")
    say(fix)
    sys.exit(1)
