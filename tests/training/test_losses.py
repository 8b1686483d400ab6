import pytest
import torch

from depthcue.models.base import DepthRange
from depthcue.models.pix2pix import Pix2pix
from depthcue.training.batches import Batch
from depthcue.training.losses import Pix2pixLoss


def terms_of(prediction, truth):
    torch.manual_seed(0)
    loss = Pix2pixLoss(Pix2pix(width=2), DepthRange(mean=10, maximum=256))
    prediction = torch.tensor([[[prediction]]], dtype=torch.float32, requires_grad=True)
    image = torch.zeros(1, 3, 1, len(truth))
    return loss(prediction, Batch([""], image, image, torch.tensor([[[truth]]]))), prediction, loss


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
