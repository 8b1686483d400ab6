"""A stored cue outlives new settings and the move of its networks."""

import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
import transformers

from depthcue.core.cluster import Cluster
from depthcue.core.errors import DepthcueError
from depthcue.cues import catalogue, configure_cues, extract_cues, load_cue, segmentation, storage
from depthcue.cues.base import Cue
from depthcue.cues.catalogue import describe_cue, restore_cue
from depthcue.cues.fitting import choose_cues
from depthcue.cues.objects.inpainting import load_inpainter
from depthcue.cues.segmenters import portable_name, segmenter_paths
from depthcue.datasets import open_dataset

HERE = Cluster(workers=1)
RGB = np.random.default_rng(0).integers(0, 256, (40, 96, 3), np.uint8)


def saved_and_opened(cue, **changes):
    description = json.loads(json.dumps(describe_cue(cue)))
    return restore_cue(description | changes, cue.fit.arrays if cue.fit else {})


def with_a_new_setting(kind):
    @dataclass(frozen=True)
    class Newer(kind):
        added: int = 3

    return Newer


def test_a_new_default_costs_no_extraction(streets, street_masks, monkeypatch):
    def extract(letters, **changes):
        method = {"method": "contours"} if "O" in letters else {}
        cues = configure_cues(letters, {"segmenter": street_masks, **method, **changes})
        return extract_cues(streets, cues, HERE)

    before = [cue.fingerprint for cue in extract("OB").cues]
    monkeypatch.setattr(catalogue, "CUES", tuple(map(with_a_new_setting, catalogue.CUES)))
    monkeypatch.setattr(segmentation, "Segmentation", with_a_new_setting(segmentation.Segmentation))
    opened = [load_cue(letter, streets) for letter in "OB"]
    assert [cue.added for cue in opened] == [3, 3]
    assert [saved_and_opened(cue).fingerprint for cue in opened] == before
    assert replace(opened[1], added=4).fingerprint not in before
    again = extract("OB")
    assert again.computed == 0 and [cue.fingerprint for cue in again.cues] == before
    assert extract("A").computed == 0  # it finds O's masks
    assert load_cue("A", streets).source.fingerprint == opened[0].source.fingerprint
    assert extract("O", added=4).computed == 116


def test_damage_is_still_caught(street_masks):
    cue = configure_cues("O", {"segmenter": street_masks})[0].prepared()
    for damage in (
        {"settings": cue.settings | {"method": "lower-box"}},
        {"settings": {"segmenter": street_masks}},
        {"stages": ["0" * 12, cue.fingerprint]},
        {"stages": [cue.source.fingerprint]},
        {"fit": {"scenes": [], "weights": "other"}},
        {"fingerprint": "0" * 12},
    ):
        with pytest.raises(DepthcueError, match="damaged"):
            saved_and_opened(cue, **damage)


@pytest.mark.parametrize("is_named_by_path", [False, True])
def test_a_backbone_may_move(streets, tiny_backbone, tmp_path, monkeypatch, is_named_by_path):
    def extract(folder):
        return extract_cues(streets, configure_cues("R", {"backbone": str(folder)}), HERE)

    first = shutil.copytree(tiny_backbone, tmp_path / "vit")
    with monkeypatch.context() as earlier_release:
        if is_named_by_path:
            earlier_release.setattr(catalogue.RelativeSize, "stand_ins", Cue.stand_ins)
        (cue,) = extract(first).cues
        name, expected = cue.fingerprint, cue(RGB)
    (tmp_path / "models").mkdir()
    moved = first.rename(tmp_path / "models/vit")
    with pytest.raises(DepthcueError, match=r"does not exist(.|\n)*original vit.*DEPTHCUE_MODELS"):
        load_cue("R", streets)(RGB)

    other = transformers.AutoModel.from_pretrained(moved)
    other.layernorm.bias.data += 1
    other.save_pretrained(tmp_path / "wrong/vit")
    monkeypatch.setenv("DEPTHCUE_MODELS", str(tmp_path / "wrong"))
    with pytest.raises(DepthcueError, match="are not those"):
        load_cue("R", streets)(RGB)
    with monkeypatch.context() as beside:
        beside.chdir(moved.parent)
        np.testing.assert_equal(load_cue("R", streets)(RGB), expected)
    monkeypatch.setenv("DEPTHCUE_MODELS", str(moved.parent))
    np.testing.assert_equal(saved_and_opened(load_cue("R", streets))(RGB), expected)

    renamed = moved.rename(tmp_path / "renamed")
    assert extract(renamed).computed == 0
    assert (load_cue("R", streets).fingerprint, load_cue("R", streets).backbone) == (
        name,
        str(renamed),
    )
    assert extract(tmp_path / "wrong/vit").computed == len(open_dataset(streets).frames())


def test_a_segmenter_may_move(semantic_model, tmp_path, monkeypatch):
    def cue(folder):
        return configure_cues("S", {"S.segmenter": str(folder), "ablation": "raw"})[0].prepared()

    first = shutil.copytree(semantic_model, tmp_path / "c++/net")
    stored = saved_and_opened(cue(first))
    monkeypatch.setenv("DEPTHCUE_MODELS", str(first.parent.rename(tmp_path / "models")))
    assert (stored(RGB) == 2).all()
    copy = shutil.copytree(tmp_path / "models", tmp_path / "copy")
    assert cue(copy / "net").fingerprint == cue(tmp_path / "models/net").fingerprint


def test_both_networks_of_a_pair_are_found_also_from_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "detr", "sam":
        (tmp_path / name).mkdir()
    assert segmenter_paths(r"C:\nets\detr+C:\nets\sam")[0] == f"{tmp_path}/detr+{tmp_path}/sam"
    assert segmenter_paths("/gone/detr+facebook/sam2") == [f"{tmp_path}/detr+facebook/sam2"]
    assert portable_name(r"C:\nets\detr+C:\nets\sam") == portable_name("/a/detr+/b/sam")
    assert portable_name("/instance/net") != portable_name("/panoptic/net")


@pytest.mark.parametrize(
    ("setting", "text"),
    [
        ("F.sizes", "name,height,width,depth\ncar,1,1,{}"),
        ("C.glove", "background " + "1 " * 24 + "{}"),
        ("O.inpainter", "{}"),
    ],
)
def test_a_files_contents_decide_and_not_its_path(street_masks, tmp_path, setting, text):
    def cue(name, value):
        (tmp_path / name).write_text(text.format(value))
        changes = {"segmenter": street_masks, setting: str(tmp_path / name)}
        return saved_and_opened(configure_cues(setting[0], changes)[0].prepared())

    assert cue("a", 1).fingerprint == cue("b", 1).fingerprint != cue("a", 2).fingerprint


def test_a_missing_inpainter_says_where_to_put_it(tmp_path):
    with pytest.raises(DepthcueError, match=r"original lama\.onnx.*DEPTHCUE_MODELS"):
        load_inpainter(str(tmp_path / "lama.onnx"), "digest")


@pytest.mark.parametrize(
    ("stored", "changes", "expected"),
    [
        ([], {}, "detr-sam-fast"),
        (["recorded"], {}, "detr-sam-fast"),
        (["detr-sam"], {}, "detr-sam"),
        (["detr-sam"], {"O.method": "lower-box"}, "detr-sam"),
        (["detr-sam"], {"segmenter": "detr-sam-fast"}, "detr-sam-fast"),
        (["detr-sam", "detr-sam-fast"], {}, "detr-sam-fast"),
        (["detr-sam-fast", "detr-sam"], {}, "detr-sam"),
    ],
)
def test_a_further_cue_shares_the_masks_of_the_earlier_default(streets, stored, changes, expected):
    dataset = open_dataset(streets)
    for name in stored:
        (cue,) = configure_cues("F", {"segmenter": name})
        storage.add_variant(dataset, cue)
        storage.make_default(dataset, cue)
    assert choose_cues(dataset, "O", changes, "train")[0].segmenter == expected
