"""The order of training frames, when data sets are mixed by weight."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...core.arrays import Array
from ...datasets import Frame
from .sources import DataSource

_PERIOD = 1000  # samples, after which the order of the data sets repeats


class MixtureSampler:
    """Interleaves data sets evenly. Each is shuffled anew for each of its own epochs."""

    def __init__(self, sources: Sequence[DataSource], seed: int) -> None:
        self._frames, self._seed = [source.frames for source in sources], seed
        self._counts = [max(1, round(_PERIOD * source.share)) for source in sources]
        self._turns = sorted(
            ((turn + 0.5) / count, source, turn)
            for source, count in enumerate(self._counts)
            for turn in range(count)
        )

    def __getitem__(self, number: int) -> tuple[Frame, int]:
        """Return the frame at this position in the run, and its data set's epoch."""
        periods, place = divmod(number, len(self._turns))
        _, source, turn = self._turns[place]
        frames = self._frames[source]
        epoch, index = divmod(periods * self._counts[source] + turn, len(frames))
        return frames[_shuffled(len(frames), self._seed, epoch)[index]], epoch


@lru_cache(maxsize=64)
def _shuffled(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
