"""A run's folder: its settings file, its log and its previews."""

import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from ...core.arrays import Rgb
from ...core.errors import DepthcueError
from ...core.files import claim_folder, write_file, write_json
from ...core.images import write_png
from ...core.settings import legacy_defaults
from ...core.tensor_files import FORMAT_VERSION
from ...core.text import read_text
from ...models.saving import SETTINGS_FILE
from ..recipe import Recipe

LOG_FILE = "log.jsonl"
_LIBRARIES = "depthcue", "torch", "timm", "transformers", "numpy"
# For error messages: what it means if one of these fingerprints differs.
_FINGERPRINT_MEANINGS = {
    "frames": "other training or validation frames, or its data sets in another order",
    "started_from": "other weights to start from",
}

LogEntry = dict[str, float]


@dataclass(frozen=True)
class TrainingResult:
    """A summary of a finished run."""

    steps: int
    first_loss: float
    last_loss: float
    kept_step: int  # the step whose weights were kept
    val_abs_rel: float | None
    # The validation AbsRel of each data set, if there are several or the score is aligned.
    val_by_dataset: dict[str, float]
    skipped_steps: int  # steps whose loss or gradient was not finite
    waiting_share: float  # the fraction of training time spent waiting for data


class RunLogger:
    """Appends to `log` and, given a run folder, writes `log.jsonl`, TensorBoard and previews."""

    def __init__(self, run: Path | None, step: int, log: list[LogEntry]) -> None:
        self._run, self._log = run, log
        if run:
            write_file(run / LOG_FILE, "".join(json.dumps(entry) + "\n" for entry in log))
            self._board = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1)

    def record(self, step: int, values: LogEntry) -> None:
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


def read_log(run: Path) -> list[LogEntry]:
    """Return the run's logged losses and scores. Each entry has a "step"."""
    return [json.loads(line) for line in read_text(run / LOG_FILE).splitlines()]


def read_snapshots(run: Path, role: str) -> list[LogEntry]:
    """Return the scores on the "val" or "test" frames during training, each with its step."""
    entries = [entry for entry in read_log(run) if f"{role}_abs_rel" in entry]
    return [{name.removeprefix(f"{role}_"): x for name, x in entry.items()} for entry in entries]


def read_training_result(run: Path) -> TrainingResult:
    """Summarise a finished run from its log."""
    intervals = [entry for entry in read_log(run) if "seconds" in entry]
    losses = [entry for entry in intervals if "loss" in entry]
    scored = read_snapshots(run, "val")
    candidates = scored if read_run_settings(run)["keep"] == "best" else scored[-1:]
    kept = min(candidates, key=lambda entry: entry["abs_rel"], default=intervals[-1])
    return TrainingResult(
        steps=int(intervals[-1]["step"]),
        first_loss=losses[0]["loss"],
        last_loss=losses[-1]["loss"],
        kept_step=int(kept["step"]),
        val_abs_rel=kept.get("abs_rel"),
        val_by_dataset={
            name.removeprefix("abs_rel/"): x for name, x in kept.items() if "abs_rel/" in name
        },
        skipped_steps=int(intervals[-1].get("skipped", 0)),
        waiting_share=sum(e["waiting"] for e in intervals) / sum(e["seconds"] for e in intervals),
    )


def read_run_settings(run: Path) -> dict[str, Any]:
    """Read the run's `run.json`."""
    try:
        return dict(json.loads(read_text(run / SETTINGS_FILE)))
    except (ValueError, TypeError) as error:
        raise DepthcueError(
            f"{run / SETTINGS_FILE} is damaged: {error}.", "Restore it from a backup."
        ) from None


def stored_cue_fingerprints(run: Path) -> list[str]:
    """Return the cue variants that a run started with, which it keeps when it resumes."""
    return list(read_run_settings(run)["cues"].values()) if (run / SETTINGS_FILE).exists() else []


def with_original_defaults(recipe: Recipe, run: Path) -> Recipe:
    """Give settings that are newer than the run their old values, unless the user set them."""
    if not (run / SETTINGS_FILE).exists():
        return recipe
    known_names = read_run_settings(run).keys() | recipe.explicit
    legacy = {k: v for k, v in legacy_defaults(recipe.declarations).items() if k not in known_names}
    return replace(recipe.with_settings(legacy), explicit=recipe.explicit) if legacy else recipe


@contextmanager
def lock_run(
    run: Path, settings: dict[str, Any], defaults: dict[str, Any], notes: dict[str, Any]
) -> Iterator[None]:
    """Lock a run for writing. A new run saves these settings, and an existing run must match.

    If only the number of steps or epochs has grown, the run is marked as being extended until the
    block ends.

    Args:
        run: The run's folder.
        settings: The values that must match.
        defaults: The values to assume for settings that are newer than the run.
        notes: Further values to save, which may differ.
    """
    path = run / SETTINGS_FILE
    with claim_folder(run, SETTINGS_FILE, "a run"):
        if not path.exists():
            versions = {name: version(name) for name in _LIBRARIES}
            versions["python"] = platform.python_version()
            write_json(
                path, {"format_version": FORMAT_VERSION, **settings, **notes, "versions": versions}
            )
        stored = read_run_settings(run)
        known = defaults | stored
        changed = [key for key in settings if known.get(key) != settings[key]]
        if changed and {*changed} <= {"steps", "epochs"} and notes["length"] > _length(run, stored):
            # Only these are updated: `with_original_defaults` relies on newer keys being absent.
            stored |= {name: settings[name] for name in changed}
            stored |= {"length": notes["length"], "extending": True}
            write_json(path, stored)
        elif changed:
            differences = "; ".join(
                _FINGERPRINT_MEANINGS.get(k) or f"{k} {known.get(k)!s:.80}, not {settings[k]!s:.80}"
                for k in changed[:3]
            )
            raise DepthcueError(
                f"{run} already contains a run with other settings: {differences}.",
                "Choose another --out, or repeat that run's command to resume it. Only --steps "
                "or epochs may be raised.",
            )
        yield
        if stored.pop("extending", False):
            write_json(path, stored)


def is_finished(run: Path, result_file: str) -> bool:
    """Whether the run has its result, and is not being extended."""
    return (run / result_file).exists() and not read_run_settings(run).get("extending")


def _length(run: Path, settings: dict[str, Any]) -> float:
    """Return the run's number of steps. Format 1 did not save it for runs given in epochs."""
    logged = read_log(run) if (run / LOG_FILE).exists() else []
    return settings.get("length") or settings["steps"] or (logged[-1]["step"] if logged else 0)
