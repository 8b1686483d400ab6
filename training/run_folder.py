"""A run's folder: its settings, and what it tells people while it trains."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from ..core.arrays import Rgb
from ..core.errors import DepthcueError
from ..core.files import owning, write_file, write_json
from ..core.images import write_png
from ..core.tensor_files import FORMAT_VERSION
from ..core.text import read_text
from ..models.saving import SETTINGS_FILE

LOG_FILE = "log.jsonl"
_LIBRARIES = "depthcue", "torch", "timm", "transformers", "numpy"

Entry = dict[str, float]


class Journal:
    """Writes the log, TensorBoard's events and previews, from a checkpoint's step on."""

    def __init__(self, run: Path, step: int, log: list[Entry]) -> None:
        self._run = run
        write_file(run / LOG_FILE, "".join(json.dumps(entry) + "\n" for entry in log))
        self._board = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1)

    def record(self, entry: Entry) -> None:
        with (self._run / LOG_FILE).open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")
        for name in entry.keys() - {"step"}:
            self._board.add_scalar(name, entry[name], entry["step"])

    def preview(self, step: int, picture: Rgb) -> None:
        write_png(self._run / "previews" / f"{step:08}.png", picture)
        self._board.add_image("preview", picture, step, dataformats="HWC")

    def close(self) -> None:
        self._board.close()


def read_log(run: Path) -> list[Entry]:
    return [json.loads(line) for line in read_text(run / LOG_FILE).splitlines()]


def read_snapshots(run: Path, role: str) -> list[Entry]:
    """The scores on `val` or `test` frames during training, each with its step."""
    entries = [entry for entry in read_log(run) if f"{role}_abs_rel" in entry]
    return [{name.removeprefix(f"{role}_"): x for name, x in entry.items()} for entry in entries]


def read_run_settings(run: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(run / SETTINGS_FILE)))
    except (ValueError, TypeError) as error:
        raise DepthcueError(
            f"{run / SETTINGS_FILE} is damaged: {error}.", "Restore it from a copy."
        ) from None


def own_cues(run: Path) -> list[str]:
    """A run that resumes keeps these variants, whatever has been extracted since."""
    return list(read_run_settings(run)["cues"].values()) if (run / SETTINGS_FILE).exists() else []


@contextmanager
def claimed(run: Path, settings: dict[str, Any], notes: dict[str, Any]) -> Iterator[None]:
    """Be a run's only writer. A new one gets these settings, and an old one must have them.

    `notes` are saved with them, and may differ when it resumes.
    """
    path = run / SETTINGS_FILE
    with owning(run, SETTINGS_FILE, "a run"):
        if not path.exists():
            versions = {name: version(name) for name in _LIBRARIES} | {
                "python": platform.python_version()
            }
            write_json(
                path, {"format_version": FORMAT_VERSION, **settings, **notes, "versions": versions}
            )
        earlier = read_run_settings(run)
        if changed := [key for key in settings if earlier.get(key) != settings[key]]:
            differences = "; ".join(f"{k} {earlier.get(k)}, not {settings[k]}" for k in changed[:3])
            raise DepthcueError(
                f"{run} holds a run with other settings: {differences}.",
                "Choose another --out, or repeat that run's command to resume it.",
            )
        yield
