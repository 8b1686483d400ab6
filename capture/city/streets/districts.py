"""What each block is used for, and so what kind of street runs between two blocks."""

from enum import Enum
from random import Random
from typing import NamedTuple

from ..placement import POPULATED


class District(Enum):
    TOWN = "T"
    HOUSES = "H"
    WORKS = "Y"  # yards and halls behind long walls
    WOODS = "W"
    FIELDS = "F"


class Street(NamedTuple):
    """From one crossing to the next."""

    kerb: float  # metres from the centre line
    pavement: float  # its width in town
    kind: str  # a key of HALF_WIDTHS

    @property
    def frontage(self) -> float:
        return self.kerb + self.pavement


HALF_WIDTHS = {"town": (4.6, 6.7, 7.2, 9.9), "residential": (3.4, 3.9), "country": (3.0, 4.6)}

# The populated blocks, with X to the right and Y down. They are the same for every seed, so that
# the paths of each split always pass through several districts.
_MAP = (
    "TTTTTTTH",
    "TTTTYHHH",
    "TYTTWYWF",
    "HHHWWFFF",
    "HHHHHFYT",
    "WWWFFHHT",
    "WWFFFWWT",
    "WFFFHYTT",
)


def district_of(i: int, j: int) -> District:
    """The district of the block whose lowest corner is crossing (i, j).

    Blocks beyond the map repeat its edge.
    """
    column, row = (min(max(k - POPULATED[0], 0), len(_MAP) - 1) for k in (i, j))
    return District(_MAP[row][column])


def street_between(random: Random, *sides: District) -> Street:
    if District.TOWN in sides:
        kind = "town"
    else:
        kind = "residential" if District.HOUSES in sides else "country"
    return Street(random.choice(HALF_WIDTHS[kind]), random.uniform(3.2, 5.2), kind)
