"""Families of transformers depth models that need more than the usual pipeline."""

import numpy as np
import pytest
import torch
import transformers

from depthcue.core.errors import DepthcueError
from depthcue.models import open_model
from depthcue.models.architectures.transformers import gives_metres

RGB = np.random.default_rng(0).integers(0, 256, (40, 96, 3), np.uint8)


def test_dinov2s_dpt_heads_give_metres_and_midas_does_not():
    backbone = transformers.Dinov2Config()
    assert gives_metres(transformers.DPTConfig(backbone_config=backbone, add_projection=True))
    assert not gives_metres(transformers.DPTConfig())
    assert not gives_metres(transformers.DPTConfig(backbone_config=transformers.BeitConfig()))
    assert not gives_metres(transformers.DepthAnythingConfig())


def depth_pro(folder, estimates_focal):
    """Its canonical inverse depth is 0.5 everywhere, and it takes every lens for 90 degrees."""
    vit = {"model_type": "dinov2", "hidden_size": 8, "num_hidden_layers": 1, "patch_size": 4}
    vit |= {"num_attention_heads": 1, "image_size": 16}
    config = transformers.DepthProConfig(
        fusion_hidden_size=8,
        patch_size=16,
        intermediate_hook_ids=[0],
        intermediate_feature_dims=[8],
        scaled_images_ratios=[0.5, 1.0],
        scaled_images_overlap_ratios=[0.0, 0.25],
        scaled_images_feature_dims=[8, 8],
        use_fov_model=estimates_focal,
        num_fov_head_layers=1,
        **{f"{part}_model_config": dict(vit) for part in ("image", "patch", "fov")},
    )
    network = transformers.DepthProForDepthEstimation(config)
    for part, value in (network.head, 0.5), (network.fov_model, 90):
        for last in (
            [m for m in part.modules() if isinstance(m, torch.nn.Conv2d)][-1:] if part else []
        ):
            last.weight.data.zero_(), last.bias.data.fill_(value)
    network.save_pretrained(folder)
    transformers.DepthProImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return open_model(folder)


def test_depth_pro_is_given_the_focal_length(tmp_path):
    # By its paper, depth is the focal length over the width and the canonical inverse depth.
    model = depth_pro(tmp_path / "whole", estimates_focal=True)
    assert model.predict(RGB, 240, flip=True) == pytest.approx(240 / 96 / 0.5, rel=1e-4)
    assert model.predict(RGB) == pytest.approx(48 / 96 / 0.5, rel=1e-4)
    with pytest.raises(DepthcueError, match="focal length is unknown"):
        depth_pro(tmp_path / "part", estimates_focal=False).predict(RGB)
