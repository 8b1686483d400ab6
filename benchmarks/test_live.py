"""Live cues against the thesis's schedule for RFO. Random weights take as long as trained ones.

What they are worth is the experiment `live-cues`.
"""

from itertools import cycle

import pytest
import torch

from depthcue.models.architectures.live import LiveCues, LiveNetwork
from depthcue.training import live_recipe

GROUP = "Live cues of a KITTI frame, recipe {} (peer: the thesis's network passes)"


@pytest.mark.parametrize("name", ["small", "large"])
def test_peer(benchmark, thesis_schedule, name):
    benchmark.group = GROUP.format(name)
    thesis_schedule(frames=1)


@pytest.mark.parametrize("name", ["small", "large"])
def test_live(benchmark, kitti_frames, name):
    benchmark.group = GROUP.format(name)
    recipe, frames = live_recipe(name), cycle(kitti_frames)
    cues = LiveCues(LiveNetwork(recipe.architecture, recipe.height), "RFO", frame_height=375)
    cues.to(memory_format=torch.channels_last)

    def compute():
        return cues(torch.from_numpy(next(frames)).permute(2, 0, 1)[None].float())

    assert benchmark.pedantic(compute, rounds=19, warmup_rounds=3).shape[1] == 36
