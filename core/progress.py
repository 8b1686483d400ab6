"""How library code tells its caller what it is doing, without printing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Status:
    """`done` of `total` units of the work named by `text`; without a total, a plain message."""

    text: str
    done: int = 0
    total: int | None = None
    unit: str = "frames"
    detail: str = ""


Report = Callable[[Status], None]


def silent(status: Status) -> None:
    """The report for callers who do not listen."""
