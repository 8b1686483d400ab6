import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthcue.cues import load_cue
from depthcue.cues.inputs import Inputs
from depthcue.cues.storage import CueReader
from depthcue.datasets import open_dataset
from depthcue.training import make_recipe
from depthcue.training.batches import Batches, Sample, assemble, crop_view

CPU = torch.device("cpu")


def batches_of(location, letters, height=40, **changes):
    dataset = open_dataset(location)
    frames, inputs = dataset.frames("train"), Inputs.of_dataset(letters, dataset)
    recipe = make_recipe("pix2pix", "small", changes)
    return Batches(frames, inputs, CueReader(dataset, inputs.cues, frames), recipe, height)


@given(st.integers(0, 14), st.integers(0, 24), st.booleans())
def test_a_view_crops_and_mirrors_image_cue_and_depth_alike(top, left, mirrored):
    torch.manual_seed(0)
    image, cue, depth = torch.rand(24, 40, 3), torch.rand(3, 5, 1), torch.rand(24, 40, 1)
    view = crop_view((24, 40), (10, 16), top, left, mirrored)
    batch = assemble([Sample("", [image, cue], depth, view, (10, 16))], Inputs(True, []), CPU)

    whole_cue = torch.nn.functional.interpolate(
        cue.permute(2, 0, 1)[None], (24, 40), mode="bilinear"
    )
    whole = torch.cat([image.permute(2, 0, 1), whole_cue[0], depth.permute(2, 0, 1)])
    window = whole[:, top : top + 10, left : left + 16].flip([2] if mirrored else [])
    assert torch.allclose(batch.inputs[0], window[:4], atol=1e-4)
    assert torch.equal(batch.depth[0], window[4:])


def test_training_sees_the_cues_that_users_get(trained):
    batches = batches_of(trained.dataset, "rbl", mirror=False)
    frame = batches.frames[3]
    batch = assemble([batches.sample(frame, np.random.default_rng(0))], batches.inputs, CPU)
    cues = np.dstack([load_cue(letter, trained.dataset)(frame.rgb) for letter in "RLB"])
    assert np.allclose(batch.inputs[0].permute(1, 2, 0), cues, atol=1e-3)


def test_shrinking_never_blends_depth(trained):
    batches = batches_of(trained.dataset, "I", height=17)
    samples = batches[0]
    for sample, depth in zip(samples, assemble(samples, batches.inputs, CPU).depth, strict=True):
        assert depth.shape == (1, 17, 41) and torch.isin(depth, sample.depth).all()


def test_an_epoch_shows_each_frame_once_in_a_new_order(trained):
    batches = batches_of(trained.dataset, "I", batch_size=8)
    ids = [name for batch in batches.on_device(range(18), CPU) for name in batch.frame_ids]
    assert sorted(ids[:72]) == sorted(ids[72:]) == sorted(frame.id for frame in batches.frames)
    assert ids[:72] != ids[72:]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_loader_processes_give_the_same_batches(trained):
    batches = batches_of(trained.dataset, "IRL")
    here, there = (list(batches.on_device(range(3, 5), CPU, loaders)) for loaders in (0, 1))
    assert all(torch.equal(a.inputs, b.inputs) for a, b in zip(here, there, strict=True))
