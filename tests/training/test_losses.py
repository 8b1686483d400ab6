from math import log, sqrt

import pytest
import torch

from depthcue.models.architectures.pix2pix import Pix2pix
from depthcue.models.base import DepthRange, Prediction, Target
from depthcue.training import make_recipe
from depthcue.training.losses import WeightedLoss, chamfer, silog


def target_of(truth, farthest=256, scenes=()):
    image = torch.zeros(len(truth), 3, *truth.shape[2:])
    return Target(truth, truth > 0, torch.tensor(float(farthest)), image, scenes, lambda sums: sums)


def own_loss(architecture, scenes=()):
    own = architecture.extra_losses(DepthRange(mean=10, maximum=256), scenes)
    return WeightedLoss(architecture.default_loss, own)


def terms_of(prediction, truth):
    torch.manual_seed(0)
    loss = own_loss(Pix2pix(width=2))
    prediction = torch.tensor([[[prediction]]], dtype=torch.float32, requires_grad=True)
    terms = loss(Prediction(prediction), target_of(torch.tensor([[[truth]]])))
    return terms | {"telling": terms["total"] - terms["loss"]}, prediction, loss


def test_l1_skips_holes_and_takes_sky_as_at_least_the_maximum():
    terms, _, _ = terms_of([12, 77, 300, 250], [10, 0, torch.inf, torch.inf])
    assert terms["l1"].item() == pytest.approx((2 + 0 + 6) / 3)


def test_the_discriminator_sees_neither_holes_nor_depth_beyond_the_maximum():
    truth = [10.0, 0, 200]
    one, other, nearer = (terms_of(p, truth)[0] for p in ([9, 5, 300], [9, 50, 900], [9, 5, 99]))
    assert one["discriminator"] == other["discriminator"] != nearer["discriminator"]
    assert one["telling"].item() == pytest.approx(other["telling"].item(), abs=1e-3)


def test_one_backward_pass_gives_each_network_its_own_gradient():
    terms, prediction, loss = terms_of([12, 7, 30], [10.0, 8, 20])
    weight = next(loss.parameters())
    for term, parameter in ("loss", prediction), ("telling", weight):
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
    prediction, truth = Prediction(torch.tensor([2.0, 4, 9])), target_of(torch.tensor([1.0, 1, 0]))
    mean, mean_square = 1.5 * log(2), 2.5 * log(2) ** 2
    assert silog(prediction, truth).item() == pytest.approx(10 * sqrt(mean_square - 0.85 * mean**2))
    assert silog(prediction, truth, unbiased=True).item() == pytest.approx(
        10 * sqrt(0.5 * log(2) ** 2 + 0.15 * mean**2)
    )


def test_chamfer_by_hand():
    found = chamfer(
        torch.tensor([1.0, 5, 20]), depths := torch.tensor([6.0, 2, 1, 4, 12]), depths > 1
    )
    assert found.item() == pytest.approx((1 + 1 + 64) / 3 + (1 + 1 + 1 + 49) / 4)


def test_binsformer_weighs_its_layers_and_its_scene_query():
    loss = own_loss(
        make_recipe("binsformer", "nyu").architecture, {"nyu/cafe_0001", "nyu/office_0003"}
    )
    truth = torch.full((1, 1, 2, 2), 1.999)
    last, middle, first = ((truth + 0.001) * 2**k - 0.001 for k in (0, 1, 2))
    logits = (torch.zeros(1, 25),) * 3
    batch = target_of(truth, 10, ["nyu/office_0003"])
    terms = loss(Prediction(last, (first, middle), scene_logits=logits), batch)
    expected = 10 * sqrt(0.15) * log(2) * (0.25 * 2 + 0.5 * 1) + 0.01 * 3 * log(25)
    assert terms["loss"].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("empty", [[0, 1], [1]], ids=["all", "one"])
def test_frames_without_depth_do_not_poison_silog_or_chamfer(empty):
    depth, centres = torch.rand(2, 1, 3, 3).add(1).requires_grad_(), torch.tensor([[1.0, 2]] * 2)
    truth = torch.full((2, 1, 3, 3), 5.0)
    truth[empty] = 0
    loss = own_loss(make_recipe("adabins", "nyu").architecture)
    total = loss(Prediction(depth, centres=centres), target_of(truth, 10))["loss"]
    total.backward()
    assert total.isfinite() and depth.grad.isfinite().all() and not depth.grad[empty].any()


def test_scale_invariant_scale_and_gradient_matching_by_hand():
    truth = torch.tensor([[[[1.0, 1, 1, 0]]]])
    prediction = Prediction(torch.tensor([[[[1.0, 2, 8, 99]]]]))  # log errors of 0, 1 and 3 octaves
    terms = WeightedLoss("scale-invariant + 2*Scale + 5e-1*gradient", {})(
        prediction, target_of(truth)
    )
    octaves = {name: term.item() / log(2) for name, term in terms.items()}
    # At stride 1, steps of 1 and 2 among three pixels; at stride 2, a step of 3 among two.
    expected = {"scale-invariant": 10 / 9, "scale": 4 / 3, "gradient": 3 / 3 + 3 / 2}
    total = 10 / 9 + 8 / 3 + 1.25
    assert octaves == pytest.approx(expected | {"loss": total, "total": total})
