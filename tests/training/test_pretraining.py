import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from depthcue.datasets import open_dataset
from depthcue.models import load_model
from depthcue.models.architectures.bts import Bts
from depthcue.models.architectures.masked import MaskedNetwork
from depthcue.models.pretrained_encoder import load_pretrained_encoder
from depthcue.training.tasks.pretraining import MaskedPretrainingTask, random_mask

LAYOUT = {"I": 3, "R": 32, "O": 1}


def test_what_is_hidden_cannot_be_seen_and_alone_counts():
    network = MaskedNetwork(Bts("test_resnet", first_layer="zero"), LAYOUT).eval()
    masking, inputs = SimpleNamespace(network=network, layout=LAYOUT), torch.randn(64, 36, 48, 96)
    hidden = random_mask(inputs, LAYOUT)
    assert hidden[1::2, 3:].all() and not hidden[1::2, :3].any()
    hidden = hidden[::2]
    assert hidden.float().mean().item() == pytest.approx(0.6, abs=0.03)
    assert (hidden[:, 0] == hidden[:, 2]).all() and (hidden[:, 3] == hidden[:, 35]).all()
    assert (hidden[:, 0] & hidden[:, 3]).float().mean().item() == pytest.approx(0.36, abs=0.03)
    # It starts by guessing 0, which errs by the mean magnitude of a standard normal value.
    loss = MaskedPretrainingTask.forward(masking, SimpleNamespace(inputs=inputs))["loss"]
    assert loss.item() == pytest.approx((2 / torch.pi) ** 0.5, rel=0.02)
    torch.nn.init.normal_(network.head.weight)
    guess = network(inputs[:2], hidden[:2])
    assert guess.any() and torch.equal(guess, network(inputs[:2] + hidden[:2], hidden[:2]))


def test_photos_without_depth_pretrain_an_encoder_that_train_starts_from(depthcue, streets):
    Path("photos").mkdir()
    for number, frame in enumerate(open_dataset(streets).frames("train").evenly_spaced(8)):
        Image.fromarray(frame.rgb).save(f"photos/{number}.png")
    assert depthcue("dataset", "import", "folder", "photos", "photos.zarr").code == 0
    assert depthcue("cues", "extract", "photos.zarr", "--cues", "B").code == 0
    tiny = "--set=encoder=test_resnet", "--set=pretrained=false", "--set=batch_size=2", "--json"
    command = "pretrain", "photos.zarr", "--inputs", "IB", "--out", "encoder"
    losses = json.loads(depthcue(*command, "--steps", 60, *tiny).out)
    assert losses["last_loss"] < 0.8 * losses["first_loss"]

    command = "train", streets, "--encoder-from", "encoder", "--steps", 1, "--out"
    for model in "dpt", "pix2pix", "auty":
        assert "cannot use" in depthcue(*command, "run", "--model", model).err
    assert "takes the inputs IB" in depthcue(*command, "run", "--inputs", "IL").err
    theirs, inputs = load_pretrained_encoder("encoder"), torch.randn(1, 4, 64, 64)
    for letters, model in ("IB", "bts"), ("I", "adabins"):
        still = "--set=learning_rate=1e-12", "--set=frozen_norms=all"
        done = depthcue(*command, letters, "--inputs", letters, "--model", model, *still)
        assert done.code == 0, done.err
        ours = load_model(letters)
        inputs[:, ours.inputs.channels :] = 0  # as it looks when it is hidden
        found = ours.network.body.encoder.eval()(inputs[:, : ours.inputs.channels])
        assert torch.allclose(found[-1], theirs.network.encoder.eval()(inputs)[-1], atol=1e-4)
        assert torch.equal(ours.network.mean, theirs.network.mean[: ours.inputs.channels])
        assert theirs.learned_from.scenes < ours.learned_from.scenes
