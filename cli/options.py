"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DatasetArgument = Annotated[str, Argument(help="The data set: a folder or an fsspec URL.")]
RunArgument = Annotated[Path, Argument(help="A run's folder, as `train --out` made it.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this dask scheduler, not a local cluster.")
]
Workers = Annotated[
    int | None, Option(min=1, help="Local worker processes. By default, as many as help.")
]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. By default, the best here.")]
