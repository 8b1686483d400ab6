from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.geometry import Intrinsics, Window
from depthcue.cues import load_cue
from depthcue.cues.inputs import AffineSampler, FrameMap, Inputs, window_view
from depthcue.datasets.table import Table
from depthcue.training import make_recipe
from depthcue.training.data import loader
from depthcue.training.data.augmentation import random_view, scaled_window
from depthcue.training.data.loader import BatchLoader
from depthcue.training.data.samples import Sample, collate
from depthcue.training.data.sources import open_sources, stored_cues

CPU = torch.device("cpu")


def batches_of(location, letters, **changes):
    sources = open_sources([location], "train")
    inputs, recipe = (
        Inputs.of_dataset(letters, sources[0].dataset),
        make_recipe("pix2pix", "small", changes),
    )
    return BatchLoader(sources, inputs, stored_cues(sources, inputs.cues), recipe)


@given(st.integers(0, 14), st.integers(0, 24), st.sampled_from([1, 32]))
def test_a_window_is_the_same_as_enlarging_and_then_cropping(top, left, channels):
    cue = torch.rand(3, 5, channels, generator=torch.Generator().manual_seed(0))
    found = AffineSampler(window_view((24, 40), top, left, (10, 16)), (10, 16), CPU).sample(
        [FrameMap(cue)]
    )
    whole = torch.nn.functional.interpolate(cue.permute(2, 0, 1)[None], (24, 40), mode="bilinear")
    assert torch.allclose(
        found, whole[0].permute(1, 2, 0)[top : top + 10, left : left + 16], atol=1e-4
    )


@given(st.integers(0, 1000))
def test_a_marker_stays_together_in_image_depth_cues_and_intrinsics(camera_in_view, seed):
    size, crop, camera = (64, 96), (48, 64), Intrinsics(50, 50, 41.5, 29.5)
    marker = torch.zeros(size)
    marker[28:32, 40:44] = 1  # around the principal point
    layers = [
        FrameMap((255 * marker[..., None].expand(-1, -1, 3)).byte()),
        FrameMap(marker[::2, ::2, None].expand(-1, -1, 32).contiguous()),
        FrameMap(marker.byte(), torch.tensor([[-1.0], [7]])),
    ]
    recipe = make_recipe("bts", "kitti", {"rotation": 20})
    view = random_view(
        recipe.augmentation, size, Window.whole(size), crop, np.random.default_rng(seed)
    )
    sample = Sample(None, layers, 5 * marker, view, crop, None, 1)
    batch = collate([sample], SimpleNamespace(channels=36, image=True, select=lambda x: x), CPU)

    seen = camera_in_view(camera, size, view, crop)
    assert (seen.fx, seen.fy) == pytest.approx((50, 50))
    rows, columns = np.indices(crop)
    for plane in (
        batch.inputs[0, 0],
        batch.inputs[0, 34],
        batch.inputs[0, 35] + 1,
        batch.depth[0, 0],
    ):
        centre = [np.average(axis, weights=plane) for axis in (columns, rows)]
        assert centre == pytest.approx([seen.cx, seen.cy], abs=0.5)
    assert set(batch.depth.unique().tolist()) == {0, 5}
    assert torch.equal(batch.inputs[:, 35:] == 7, batch.depth == 5)


def test_a_zoom_is_a_longer_lens_that_keeps_the_horizon_and_the_frames_sharpness(
    camera_in_view, city
):
    batches = batches_of(city, "I", zoom=4, mirror=False)
    samples = [batches.draw(number) for number in range(20)]
    for sample in samples:  # 144 rows at 90 degrees, shrunk to 48
        camera = camera_in_view(sample.frame.intrinsics, (144, 256), sample.view, sample.size)
        assert camera.fy == pytest.approx(128 / 3 * sample.focal_ratio)
        assert camera.cy == pytest.approx(23.5)
        assert len(sample.maps[0].values) == round(48 * sample.focal_ratio)
        assert np.abs(sample.view[0] @ [[-1, 1], [0, 0], [1, 1]]).max() <= 1
    assert 2.5 < max(sample.focal_ratio for sample in samples) <= 3


def test_what_a_turn_brings_in_from_outside_is_background_and_has_no_depth():
    sampler = AffineSampler(np.array([[1, -0.5, 0], [0.5, 1, 0]]), (20, 20), CPU)
    labels = sampler.sample([FrameMap(torch.ones(20, 20).byte(), torch.tensor([[-1.0], [7]]))])
    assert (labels[0, 0], labels[10, 10], sampler.nearest(torch.ones(20, 20))[0, 0]) == (-1, 7, 0)


@pytest.mark.parametrize(
    ("recipe", "frame", "size", "window"),
    [
        (("bts", "kitti"), (375, 1242), (375, 1242), (23, 13, 352, 1216)),
        (("bts", "nyu"), (480, 640), (480, 640), (45, 43, 427, 565)),
        (("pix2pix", "capture"), (480, 853), (256, 455), (0, 99, 256, 256)),
    ],
)
def test_the_published_windows(recipe, frame, size, window):
    assert scaled_window(make_recipe(*recipe).augmentation, frame, size) == window


def test_colour_changes_touch_the_image_only(trained):
    plain, coloured = (
        next(batches_of(trained.dataset, "IRL", batch_size=8, **changes).on_device(range(1), CPU))[
            0
        ]
        for changes in ({}, {"brightness": 0.2})
    )
    assert torch.equal(plain.inputs[:, 3:], coloured.inputs[:, 3:]) and torch.equal(
        plain.depth, coloured.depth
    )
    assert 0 < (plain.image != coloured.image).flatten(1).any(1).sum() < 8


def test_training_sees_the_cues_that_users_get(trained):
    batches = batches_of(trained.dataset, "rbl", mirror=False)
    frame = batches.frames[3]
    batch = collate([batches.sample(frame, np.random.default_rng(0))], batches.inputs, CPU)
    cues = np.dstack([load_cue(letter, trained.dataset)(frame.rgb) for letter in "RLB"])
    assert np.allclose(batch.inputs[0].permute(1, 2, 0), cues, atol=1e-3)


def test_shrinking_never_blends_depth(trained):
    batches = batches_of(trained.dataset, "I", height=17)
    sample = batches.draw(0)
    depth = collate([sample], batches.inputs, CPU).depth
    assert depth.shape == (1, 1, 17, 41) and torch.isin(depth, sample.depth).all()


def test_an_epoch_shows_each_frame_once_in_a_new_order_over_all_processes(trained):
    batches = batches_of(trained.dataset, "I", batch_size=8)
    steps = zip(*(batches.on_device(range(18), CPU, rank, 2) for rank in (0, 1)), strict=True)
    ids = [frame.id for shares in steps for (batch,) in shares for frame in batch.frames]
    assert sorted(ids[:72]) == sorted(ids[72:]) == sorted(frame.id for frame in batches.frames)
    assert ids[:72] != ids[72:]


def test_frames_kept_in_memory_give_the_same_samples_and_stay_within_their_limit(city, monkeypatch):
    def second_epoch(most_bytes):
        monkeypatch.setattr(loader, "_MOST_KEPT_BYTES", most_bytes)
        batches = batches_of(city, "I", brightness=0.5, noise=9, saturation=0.5)
        count = len(batches.frames)
        for number in range(count):
            collate([batches.draw(number)], batches.inputs, CPU)
        with patch.object(Table, "read", autospec=True, side_effect=Table.read) as read:
            samples = [batches.draw(count + number) for number in range(count)]
        return collate(samples, batches.inputs, CPU), read.call_count // 2

    frame_bytes = 48 * 85 * 3 + 144 * 256 * 4  # the resized image, and the depth
    (plain, every), (_, most), (kept, none) = map(second_epoch, [0, 2 * frame_bytes, 2**30])
    assert (every, most, none) == (len(plain.frames), every - 2, 0)
    assert torch.equal(plain.inputs, kept.inputs) and torch.equal(plain.depth, kept.depth)
