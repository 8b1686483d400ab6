import pytest
import torch
from torch.nn import functional as F

from depthcue.models.architectures.dino import Dino
from depthcue.models.base import Prediction
from depthcue.models.layers.edges import guided_upsampling

ROWS, COLUMNS = torch.meshgrid(torch.arange(160), torch.arange(200), indexing="ij")
DISC = ((ROWS - 80) ** 2 + (COLUMNS - 97) ** 2 < 45**2)[None, None]
IMAGE = torch.where(DISC, 40.0, 200.0).expand(-1, 3, -1, -1)


def blurred(values):
    """As a network gives it: a quarter of the size, and soft."""
    return F.avg_pool2d(F.pad(F.avg_pool2d(values, 4), [1] * 4, "replicate"), 3, 1)


def test_a_blurred_step_moves_onto_the_images_edge():
    truth = torch.where(DISC, 2.0, 8.0)
    soft = blurred(truth.log()).exp()
    plain, guided = F.interpolate(soft, (160, 200), mode="bilinear"), guided_upsampling(soft, IMAGE)
    wrong = [((each / truth).log().abs() > 0.1).sum() for each in (guided, plain)]
    assert wrong[0] < 0.02 * wrong[1]


def test_a_slope_stays_smooth_whatever_is_painted_on_it():
    ground = (ROWS * 0.03).exp()[None, None]
    found = guided_upsampling(F.avg_pool2d(ground.log(), 4).exp(), IMAGE)
    assert torch.allclose(found[..., 40:-40, :], ground[..., 40:-40, :], rtol=1e-3)


def test_sky_lies_at_the_end_of_the_range_and_is_not_blended_into_a_tree():
    tree = torch.full((1, 1, 40, 50), 12.0)
    sky = 10 - 20 * blurred(DISC.float())
    found = Dino().postprocess(Prediction(tree, sky=sky), IMAGE, torch.tensor(256.0))
    assert found[DISC].max() == pytest.approx(12, rel=0.05)
    assert (found[~DISC] > 250).float().mean() > 0.98
    assert not ((found > 13) & (found < 250)).any()
