from math import log, sqrt
from types import SimpleNamespace

import pytest
import torch

from depthcue.models.base import DepthRange, Prediction
from depthcue.models.pix2pix import Pix2pix
from depthcue.training import make_recipe
from depthcue.training.batches import Batch
from depthcue.training.losses import Pix2pixLoss, SilogLoss, chamfer, silog


def terms_of(prediction, truth):
    torch.manual_seed(0)
    loss = Pix2pixLoss(Pix2pix(width=2), DepthRange(mean=10, maximum=256))
    prediction = torch.tensor([[[prediction]]], dtype=torch.float32, requires_grad=True)
    image = torch.zeros(1, 3, 1, len(truth))
    return (
        loss(Prediction(prediction), Batch([], image, image, torch.tensor([[[truth]]]), None)),
        prediction,
        loss,
    )


def test_l1_skips_holes_and_takes_sky_as_at_least_the_maximum():
    terms, _, _ = terms_of([12, 77, 300, 250], [10, 0, torch.inf, torch.inf])
    assert terms["l1"].item() == pytest.approx((2 + 0 + 6) / 3)


def test_the_discriminator_sees_neither_holes_nor_depth_beyond_the_maximum():
    truth = [10.0, 0, 200]
    one, other, nearer = (terms_of(p, truth)[0] for p in ([9, 5, 300], [9, 50, 900], [9, 5, 99]))
    assert one["discriminator"] == other["discriminator"] != nearer["discriminator"]


def test_one_backward_pass_gives_each_network_its_own_gradient():
    terms, prediction, loss = terms_of([12, 7, 30], [10.0, 8, 20])
    weight = next(loss.parameters())
    for term, parameter in ("loss", prediction), ("discriminator", weight):
        own, joint = (
            torch.autograd.grad(terms[name], parameter, retain_graph=True)[0]
            for name in (term, "total")
        )
        assert own.any() and torch.allclose(own, joint)


def test_a_frame_without_depth_changes_nothing():
    terms, prediction, _ = terms_of([12, 7], [0.0, 0])
    terms["total"].backward()
    assert terms["total"].isfinite() and not prediction.grad.any()


def test_silog_by_hand():
    prediction, truth = torch.tensor([2.0, 4, 9]), torch.tensor([1.0, 1, 0])
    mean, mean_square = 1.5 * log(2), 2.5 * log(2) ** 2
    assert silog(prediction, truth, truth > 0, False).item() == pytest.approx(
        10 * sqrt(mean_square - 0.85 * mean**2)
    )
    assert silog(prediction, truth, truth > 0, True).item() == pytest.approx(
        10 * sqrt(0.5 * log(2) ** 2 + 0.15 * mean**2)
    )


def test_chamfer_by_hand():
    found = chamfer(torch.tensor([1.0, 5, 20]), torch.tensor([6.0, 2, 4, 12]))
    assert found.item() == pytest.approx((1 + 1 + 64) / 3 + (1 + 1 + 1 + 49) / 4)


def test_binsformer_weighs_its_layers_and_its_scene_query():
    loss = SilogLoss(make_recipe("binsformer", "nyu"), 10, {"nyu/cafe_0001", "nyu/office_0003"})
    truth = torch.full((1, 1, 2, 2), 1.999)
    last, middle, first = ((truth + 0.001) * 2**k - 0.001 for k in (0, 1, 2))
    logits = (torch.zeros(1, 25),) * 3
    batch = Batch([SimpleNamespace(scene="nyu/office_0003")], None, None, truth, None)
    terms = loss(Prediction(last, (first, middle), scene_logits=logits), batch)
    expected = 10 * sqrt(0.15) * log(2) * (0.25 * 2 + 0.5 * 1) + 0.01 * 3 * log(25)
    assert terms["loss"].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("empty", [[0, 1], [1]], ids=["all", "one"])
def test_frames_without_depth_do_not_poison_silog_or_chamfer(empty):
    depth, centres = torch.rand(2, 1, 3, 3).add(1).requires_grad_(), torch.tensor([[1.0, 2]] * 2)
    truth = torch.full((2, 1, 3, 3), 5.0)
    truth[empty] = 0
    loss = SilogLoss(make_recipe("adabins", "nyu"), 10, set())
    total = loss(Prediction(depth, centres=centres), Batch([], None, None, truth, None))["loss"]
    total.backward()
    assert total.isfinite() and depth.grad.isfinite().all() and not depth.grad[empty].any()
