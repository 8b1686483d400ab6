"""Tables of how large objects appear in metres, and how much that varies."""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from ...core.errors import DepthcueError
from ...core.files import write_json
from ...core.text import read_text
from ...datasets.leaks import UsedFrames
from ..objects.class_tables import spellings

CAMERA = "camera above floor"  # it is listed like a class, with a height

_SHIPPED = [Path(__file__).parents[1] / "sizes" / name for name in ("rooms.json", "streets.json")]
_MAX_BYTES = 20_000_000

# Sides of an object's box. "cut diagonal" is that of an object which the image's border cuts off.
type Side = Literal["height", "diagonal", "cut diagonal"]


@dataclass(frozen=True)
class Length:
    """A length that varies. Its log follows Student's t with four degrees of freedom."""

    metres: Annotated[float, Field(ge=0.001, le=1000)]  # the median
    spread: Annotated[float, Field(ge=0.01, le=5)]  # the mean absolute log ratio to the median


@dataclass(frozen=True)
class SizeTable:
    """What is usual in one kind of scene, such as rooms. The fields are its file's keys."""

    median_depth: Length  # of a picture
    sizes: dict[str, dict[Side, Length]]  # by class name
    about: str = ""
    learned_from: dict[str, Any] = field(default_factory=lambda: {"scenes": []}, repr=False)

    @property
    def seen(self) -> UsedFrames:
        """The frames that it was learned from."""
        return UsedFrames.from_plain(self.learned_from)

    def write(self, path: Path) -> None:
        """Save it as JSON, which `read_size_table` reads."""
        write_json(path, {"about": self.about} | asdict(self))


# Close-ups, in which a table top passes for the floor. These figures are model-estimated.
_CLOSE_UP_DEPTH, _ABOVE_TABLE_TOP = Length(0.8, 0.35), Length(0.5, 0.35)
_SMALL = 0.7  # metres


def read_size_table(path: Path) -> SizeTable:
    """Read a table that `cues fit sizes` wrote, or one of that form."""
    fix = "Pass a file from `depthcue cues fit sizes`. docs/metres-from-size.md shows its form."
    try:
        table = TypeAdapter(SizeTable).validate_python(json.loads(read_text(path, _MAX_BYTES)))
        table.seen  # noqa: B018 - a damaged record is refused now, and not in a later command
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = " > ".join(map(str, error["loc"])) or "the file"
        raise DepthcueError(f"{path} is wrong at {place}: {error['msg']}.", fix) from None
    except (ValueError, TypeError, KeyError) as error:
        raise DepthcueError(f"{path} is not a table of sizes in JSON: {error}.", fix) from None
    sizes = {each: sides for name, sides in table.sizes.items() for each in spellings(name)}
    return SizeTable(table.median_depth, sizes, table.about, table.learned_from)


@cache
def shipped_tables() -> list[SizeTable]:
    """The tables for rooms, for streets, and for close-ups of the small things in rooms."""
    rooms, streets = map(read_size_table, _SHIPPED)
    small = {
        name: sides
        for name, sides in rooms.sizes.items()
        if "diagonal" in sides and sides["diagonal"].metres < _SMALL
    }
    close_ups = SizeTable(_CLOSE_UP_DEPTH, small | {CAMERA: {"height": _ABOVE_TABLE_TOP}})
    return [rooms, streets, close_ups]
