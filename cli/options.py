"""Arguments and options that several commands share."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import DepthcueError

DatasetArgument = Annotated[
    str, Argument(help="The data set: its folder, or a URL such as s3://bucket/name.")
]
RunArgument = Annotated[
    Path, Argument(help="The folder of a trained model, as given to `train --out`.")
]
ModelArgument = Annotated[
    str,
    Argument(
        help="The folder of a run, an ONNX file from `export`, a Hugging Face depth model "
        "(its name or folder), or a checkpoint of BTS or AdaBins."
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this dask scheduler instead of local workers.")
]
Workers = Annotated[
    int | None,
    Option(min=1, help="The number of local worker processes. By default, it suits the job."),
]


def _check_device(name: str | None) -> str | None:
    if name and name != "cpu":  # an ONNX file on the CPU needs no torch
        from ..core.devices import pick_device

        pick_device(name)
    return name


Device = Annotated[
    str | None,
    Option(
        help="Where networks run, such as cpu or cuda:1. By default, a GPU if there is one.",
        callback=_check_device,
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that already exist.")]
Standard = Annotated[
    str | None, Option("--standard", "--split", help="Use a published split: eigen, kitti or nyu.")
]
TrainList = Annotated[
    Path | None, Option(help="A file that lists the training frames, as BTS or monodepth2 do.")
]
ValList = Annotated[Path | None, Option(help="A file that lists the validation frames.")]
TestList = Annotated[Path | None, Option(help="A file that lists the test frames.")]


def _load_plugins(names: list[str] | None) -> None:
    if not names:
        return
    from ..core.user_code import read_user_code
    from ..cues import Cue, load_plugin

    for name in names:
        kind = read_user_code(name).value
        if isinstance(kind, type) and hasattr(kind, "forward") and not issubclass(kind, Cue):
            from ..models import load_network

            load_network(name)
        else:
            load_plugin(name)


def _plugin_letter(name: str) -> str:
    from ..cues import load_plugin

    return load_plugin(name.strip()).letter


Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin",
        metavar="FILE.py:Class",
        help="Load a cue or a network from your own file. You can repeat this option.",
        callback=_load_plugins,
    ),
]
Changes = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Change a setting, such as steps=9 or R.patches=500. You can repeat this option.",
    ),
]
Protocol = Annotated[
    str | None,
    Option(
        help="The crop and depth range to score in: kitti-eigen, kitti-bts, kitti-adabins, "
        "kitti-marigold, kitti-cropped, nyu, thesis-kitti, thesis-capture or full. "
        "By default, the usual one for the data set."
    ),
]
Format = Annotated[
    str, Option("--format", help="How to print the scores: table, json, csv, markdown or latex.")
]
Flip = Annotated[
    bool, Option("--flip", help="Also predict the mirrored image, and average the two.")
]
MetresFromSize = Annotated[
    bool,
    Option(
        "--metres-from-size",
        help="Give each image's depth a scale in metres from the usual sizes of its objects.",
    ),
]
Sizes = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="Take metres from size with this table from `cues fit sizes`, not the shipped ones.",
    ),
]
SizeSegmenter = Annotated[
    str | None,
    Option(help="Take metres from size with this segmenter, as `cues extract` names them."),
]


def cue_letters(text: str) -> str:
    """Turn "I,edges.py:Edges" into "IE": load each cue that is named by file, for its letter."""
    return "".join(_plugin_letter(each) if ".py" in each else each for each in text.split(","))


def settings(changes: list[str] | None, **flags: object) -> dict[str, Any]:
    """Merge the NAME=VALUE texts of `--set` with the `flags` that are not None. `--set` wins."""
    from ..core.settings import parse_assignments

    given = {name: str(value) for name, value in flags.items() if value is not None}
    return given | parse_assignments(changes or [])


def by_role[Value](train: Value | None, val: Value | None, test: Value | None) -> dict[str, Value]:
    """The values that were given, keyed by "train", "val" and "test"."""
    given = {"train": train, "val": val, "test": test}
    return {role: value for role, value in given.items() if value is not None}


def numbers(text: str, option: str, count: int | None = None) -> list[float]:
    """Parse the value of `option` as finite numbers: `count` of them, or any number if None."""
    with suppress(ValueError):
        values = [float(word) for word in re.findall(r"[^\s,;]+", text)]
        if count in (None, len(values)) and all(map(math.isfinite, values)):
            return values
    expected = "a number" if count == 1 else f"{count or 'a list of'} numbers"
    raise DepthcueError(
        f"{option} takes {expected}, but it was given {text!r}.",
        "Use a point for decimals, as in 1.5." if count == 1 else "Put commas between the numbers.",
    )
