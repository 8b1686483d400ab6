"""Progress reporting. Library code calls a `Report` function instead of printing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Status:
    """A progress update: `done` of `total` units of the work that `text` names.

    Without a `total`, it is a plain message.
    """

    text: str
    done: int = 0
    total: int | None = None
    unit: str = "frames"
    detail: str = ""


Report = Callable[[Status], None]


def silent(status: Status) -> None:
    """A `Report` that ignores every update."""
