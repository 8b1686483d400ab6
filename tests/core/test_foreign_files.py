"""What is said of files that are not what we took them for."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from depthcue.core.errors import DepthcueError
from depthcue.core.images import read_rgb
from depthcue.core.pretrained import load_weights, using_transformers
from depthcue.datasets import open_dataset
from depthcue.models import load_model


@pytest.mark.parametrize(
    ("file", "read"),
    [
        ("model.safetensors", lambda path: load_model(path.parent)),
        ("zarr.json", lambda path: open_dataset(path.parent)),
        ("photo.jpg", read_rgb),
    ],
)
def test_nobody_is_told_to_delete_a_file_that_may_be_anothers(tmp_path, file, read):
    save_file({"weight": torch.ones(1)}, tmp_path / file)
    with pytest.raises(DepthcueError, match=file) as error:
        read(tmp_path / file)
    assert not re.search("delete|remove", error.value.fix, re.IGNORECASE)


@pytest.mark.parametrize("change", [{"num_hidden_layers": 2}, {"hidden_size": 24}])
def test_a_folder_with_another_networks_weights(tiny_backbone, tmp_path, change):
    config = Path(shutil.copytree(tiny_backbone, tmp_path / "net"), "config.json")
    stages = dict.fromkeys(["out_features", "out_indices"])
    config.write_text(json.dumps(json.loads(config.read_text()) | stages | change))
    name = str(config.parent)
    with (
        pytest.raises(DepthcueError, match=r"keys of .* do not fit"),
        using_transformers(name, "") as library,
    ):
        load_weights(library.AutoModel, name)
