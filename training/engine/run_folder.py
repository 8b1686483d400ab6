"""A run's folder: its settings, and what it tells people while it trains."""

import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from ...core.arrays import Rgb
from ...core.errors import DepthcueError
from ...core.files import owning, write_file, write_json
from ...core.images import write_png
from ...core.tensor_files import FORMAT_VERSION
from ...core.text import read_text
from ...models.saving import SETTINGS_FILE

LOG_FILE = "log.jsonl"
_LIBRARIES = "depthcue", "torch", "timm", "transformers", "numpy"

Entry = dict[str, float]


@dataclass(frozen=True)
class Trained:
    steps: int
    first_loss: float
    last_loss: float
    kept_step: int  # the best on validation frames, or the last
    val_abs_rel: float | None
    waiting_share: float  # of the steps' time, spent waiting for data


class Journal:
    """Extends `log`. With a run, it also writes that, TensorBoard's events and previews."""

    def __init__(self, run: Path | None, step: int, log: list[Entry]) -> None:
        self._run, self._log = run, log
        if run:
            write_file(run / LOG_FILE, "".join(json.dumps(entry) + "\n" for entry in log))
            self._board = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1)

    def record(self, step: int, values: Entry) -> None:
        self._log.append({"step": step, **values})
        if self._run:
            with (self._run / LOG_FILE).open("a", encoding="utf-8") as file:
                file.write(json.dumps(self._log[-1]) + "\n")
            for name, value in values.items():
                self._board.add_scalar(name, value, step)

    def preview(self, step: int, draw: Callable[[], Rgb | None]) -> None:
        if self._run and (picture := draw()) is not None:
            write_png(self._run / "previews" / f"{step:08}.png", picture)
            self._board.add_image("preview", picture, step, dataformats="HWC")

    def close(self) -> None:
        if self._run:
            self._board.close()


def read_log(run: Path) -> list[Entry]:
    return [json.loads(line) for line in read_text(run / LOG_FILE).splitlines()]


def read_snapshots(run: Path, role: str) -> list[Entry]:
    """The scores on `val` or `test` frames during training, each with its step."""
    entries = [entry for entry in read_log(run) if f"{role}_abs_rel" in entry]
    return [{name.removeprefix(f"{role}_"): x for name, x in entry.items()} for entry in entries]


def outcome(run: Path) -> Trained:
    losses = [entry for entry in read_log(run) if "loss" in entry]
    scored = read_snapshots(run, "val")
    candidates = scored if read_run_settings(run)["keep"] == "best" else scored[-1:]
    kept = min(candidates, key=lambda entry: entry["abs_rel"], default=losses[-1])
    return Trained(
        steps=int(losses[-1]["step"]),
        first_loss=losses[0]["loss"],
        last_loss=losses[-1]["loss"],
        kept_step=int(kept["step"]),
        val_abs_rel=kept.get("abs_rel"),
        waiting_share=sum(e["waiting"] for e in losses) / sum(e["seconds"] for e in losses),
    )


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
