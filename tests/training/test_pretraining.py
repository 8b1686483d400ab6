import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from depthcue.datasets import open_dataset
from depthcue.models import load_model
from depthcue.models.bts import Bts
from depthcue.models.masked import MaskedNetwork
from depthcue.models.parts import load_pretrained
from depthcue.training.pretraining import Masking

LAYOUT = {"I": 3, "R": 32, "O": 1}


def test_what_is_hidden_cannot_be_seen_and_alone_counts():
    network = MaskedNetwork(Bts("test_resnet", first_layer="zero"), LAYOUT).eval()
    masking, inputs = Masking(network, LAYOUT), torch.randn(64, 36, 48, 96)
    hidden = masking.draw_hidden(inputs)
    assert hidden.float().mean().item() == pytest.approx(0.6, abs=0.03)
    assert (hidden[:, 0] == hidden[:, 2]).all() and (hidden[:, 3] == hidden[:, 35]).all()
    assert (hidden[:, 0] & hidden[:, 3]).float().mean().item() == pytest.approx(0.36, abs=0.03)
    # It starts by guessing 0, which errs by the mean magnitude of a standard normal value.
    loss = masking(SimpleNamespace(inputs=inputs))["loss"]
    assert loss.item() == pytest.approx((2 / torch.pi) ** 0.5, rel=0.02)
    torch.nn.init.normal_(network.head.weight)
    guess = network(inputs[:2], hidden[:2])
    assert guess.any() and torch.equal(guess, network(inputs[:2] + hidden[:2], hidden[:2]))


@pytest.mark.parametrize(("model", "encoder"), [("bts", "test_resnet"), ("dpt", "test_vit")])
def test_photos_without_depth_pretrain_an_encoder_that_train_starts_from(
    depthcue, streets, model, encoder
):
    Path("photos").mkdir()
    for number, frame in enumerate(open_dataset(streets).frames("train").spread(8)):
        Image.fromarray(frame.rgb).save(f"photos/{number}.png")
    assert depthcue("dataset", "import", "folder", "photos", "photos.zarr").code == 0
    assert depthcue("cues", "extract", "photos.zarr", "--cues", "B").code == 0
    tiny = f"--set=encoder={encoder}", "--set=pretrained=false", "--set=batch_size=2", "--json"
    command = "pretrain", "photos.zarr", "--model", model, "--inputs", "IB", "--out", "encoder"
    losses = json.loads(depthcue(*command, "--steps", 60, *tiny).out)
    assert losses["last_loss"] < 0.8 * losses["first_loss"]

    command = "train", streets, "--encoder-from", "encoder", "--out", "run", "--steps", 1
    other = "dpt" if model == "bts" else "adabins"
    assert "does not fit" in depthcue(*command, "--model", other).err
    assert "does not fit" in depthcue(*command, "--model", "pix2pix").err
    assert "takes the inputs IB" in depthcue(*command, "--inputs", "I").err
    done = depthcue(*command, "--set", "learning_rate=1e-12")
    assert done.code == 0, done.err
    ours, theirs = load_model("run"), load_pretrained("encoder")
    pairs = ours.network.body.encoder.parameters(), theirs.network.encoder.parameters()
    assert all(map(torch.allclose, *pairs)) and torch.equal(ours.network.mean, theirs.network.mean)
    assert set(theirs.learned_from) < set(ours.learned_from) and ours.inputs.letters == "IB"
