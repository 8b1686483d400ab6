"""The `depthcue` command."""

import atexit
import gc
import sys

import typer

from ..core.errors import DepthcueError
from ..core.memory import keep_freed_memory
from . import capture, cues, dataset, demo, doctor, experiment, runs, scores, settings, training
from .output import say

app = typer.Typer(
    help="Monocular depth estimation with biological depth cues, from capture to scores.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
)
app.add_typer(capture.app, name="capture")
app.add_typer(dataset.app, name="dataset")
cues.fitters.command()(training.live)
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


def main() -> None:
    keep_freed_memory()
    gc.set_threshold(20_000)  # or it would search torch's objects many times during its import
    atexit.register(_skip_last_collection)
    try:
        app()
    except DepthcueError as error:
        _fail(error.problem, error.fix)
    except OSError as error:
        _fail(str(error), "Check the path, its permissions and the free disk space, and try again.")
    except ImportError as error:
        if "libGL" not in str(error) and "libg" not in str(error):
            raise
        _fail(
            f"OpenCV lacks a system library: {error}",
            "On Debian or Ubuntu: apt-get install libgl1 libglib2.0-0",
        )
    except Exception as error:
        if not type(error).__module__.startswith("botocore"):  # which need not be installed
            raise
        _fail(f"The S3 store failed: {error}", "Check the AWS_ variables: see docs/store.md.")


def _skip_last_collection() -> None:
    """It takes almost half a second. But triton prints a list of leaks if it is left out."""
    if "triton" not in sys.modules:
        gc.freeze()


def _fail(problem: str, fix: str) -> None:
    say(f"Error: {problem}", style="bold red")
    say(fix)
    sys.exit(1)
