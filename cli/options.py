"""Arguments and options that several commands share."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import DepthcueError

DatasetArgument = Annotated[str, Argument(help="The data set: a folder or an fsspec URL.")]
RunArgument = Annotated[Path, Argument(help="A run's folder, as `train --out` made it.")]
ModelArgument = Annotated[
    str,
    Argument(
        help="A run, an ONNX file from `export`, or a transformers depth model's name or folder."
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this dask scheduler, not a local cluster.")
]
Workers = Annotated[
    int | None, Option(min=1, help="Local worker processes. By default, as many as help.")
]


def _check_device(name: str | None) -> str | None:
    if name and name != "cpu":  # an ONNX file on the CPU needs no torch
        from ..core.devices import pick_device

        pick_device(name)
    return name


Device = Annotated[
    str | None,
    Option(help="Such as cpu or cuda:1. By default, the best here.", callback=_check_device),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that are there.")]
Standard = Annotated[
    str | None, Option("--standard", "--split", help="A published split: eigen, kitti or nyu.")
]
TrainList = Annotated[Path | None, Option(help="A BTS or monodepth2 list of training frames.")]
ValList = Annotated[Path | None, Option(help="One of validation frames.")]
TestList = Annotated[Path | None, Option(help="One of test frames.")]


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
        help="Load a cue or a network of your own.",
        callback=_load_plugins,
    ),
]
Changes = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="NAME=VALUE", help="Change a setting, such as steps=9 or R.patches=500."
    ),
]
Protocol = Annotated[
    str | None,
    Option(
        help="kitti-eigen, kitti-bts, kitti-adabins, kitti-marigold, kitti-cropped, nyu, "
        "thesis-kitti, thesis-capture or full. "
        "By default, the data set's."
    ),
]
Format = Annotated[str, Option("--format", help="table, json, csv, markdown or latex.")]
Flip = Annotated[bool, Option("--flip", help="Average with the mirrored image's prediction.")]


def cue_letters(text: str) -> str:
    """A cue of the user's own that is named among the letters is loaded, and becomes one too."""
    return "".join(_plugin_letter(each) if ".py" in each else each for each in text.split(","))


def settings(changes: list[str] | None, **flags: object) -> dict[str, Any]:
    """Those of `--set`, and of the flags that were given."""
    from ..core.settings import parse_assignments

    given = {name: str(value) for name, value in flags.items() if value is not None}
    return given | parse_assignments(changes or [])


def by_role[Value](train: Value | None, val: Value | None, test: Value | None) -> dict[str, Value]:
    given = {"train": train, "val": val, "test": test}
    return {role: value for role, value in given.items() if value is not None}


def numbers(text: str, option: str, count: int | None = None) -> list[float]:
    with suppress(ValueError):
        values = [float(word) for word in re.findall(r"[^\s,;]+", text)]
        if count in (None, len(values)) and all(map(math.isfinite, values)):
            return values
    raise DepthcueError(
        f"{text!r} will not do for {option}.", f"Write {count or 'its'} numbers, joined by commas."
    )
