import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection import MaskRCNN_ResNet50_FPN_V2_Weights

from depthcue.core.cluster import Cluster
from depthcue.core.errors import DepthcueError
from depthcue.cues import configure_cues, extract_cues, load_cue
from depthcue.cues.base import CueInput, encode_cues
from depthcue.cues.objects.class_tables import read_sizes, shipped_sizes
from depthcue.cues.objects.inpainting import growth_order, load_inpainter
from depthcue.cues.objects.overlap import layer_ranks
from depthcue.cues.segmenters import Objects
from depthcue.cues.segmenters.supplied import FolderMasks
from depthcue.cues.storage import CueReader
from depthcue.datasets import open_dataset

HERE = Cluster(workers=1)
CAR, BUS, GIZMO, NOTHING = (30, 20), (10, 70), (1, 1), (38, 90)


@pytest.fixture
def cue_map(streets, street_masks):
    """One cue of a street, straight from its masks."""
    frame = open_dataset(streets).frames()[0]

    def computed(letter, **settings):
        (cue,) = configure_cues(
            letter, {f"{letter}.{k}": v for k, v in {"segmenter": street_masks, **settings}.items()}
        )
        cue = cue.prepared()
        return cue.to_map(encode_cues([cue], frame.rgb, frame)[0], (40, 96))

    return computed


def test_a_frame_is_segmented_once_for_all_its_cues(streets, street_masks, monkeypatch):
    segment, seen = FolderMasks.__call__, []
    monkeypatch.setattr(
        FolderMasks, "__call__", lambda self, each: seen.extend(each) or segment(self, each)
    )
    done = extract_cues(
        streets, configure_cues("FO", {"segmenter": street_masks, "method": "contours"}), HERE
    )
    later = extract_cues(
        streets, configure_cues("OA", {"segmenter": street_masks, "O.method": "lower-box"}), HERE
    )
    assert len(seen) == later.computed == 116 and done.unknown_classes == {"F": ["Gizmo"]}
    dataset, cue = open_dataset(streets), load_cue("O", streets)
    (stored,) = CueReader(dataset, [cue], dataset.frames())(dataset.frames()[0])
    ranks = cue.to_map(stored, (40, 96))[..., 0]
    assert [ranks[at] for at in (CAR, BUS, GIZMO, NOTHING)] == [1, 2, 1, 0]
    with pytest.raises(DepthcueError, match="this image has none"):
        cue(dataset.frames()[0].rgb)


def test_sizes_go_by_name_and_small_ones_stay_small(cue_map, tmp_path):
    (tmp_path / "mine.csv").write_text(
        "name,height,width,depth\ngizmo,0.004,0.002,0.001\nBUS,3,2,9"
    )
    sizes = cue_map("F", sizes=str(tmp_path / "mine.csv"), background=-1)
    found = np.array([sizes[at] for at in (CAR, BUS, GIZMO, NOTHING)])
    assert np.allclose(
        found, [shipped_sizes()["car"], (3, 2, 9), (0.004, 0.002, 0.001), (-1, -1, -1)]
    )


def test_every_coco_class_has_a_size():
    names = set(MaskRCNN_ResNet50_FPN_V2_Weights.COCO_V1.meta["categories"][1:]) - {"N/A"}
    assert len(names) == 80 and all(shipped_sizes().get(name) for name in names)


@given(
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\n,,,\n"]),
    st.booleans(),
    st.permutations(range(4)),
)
def test_a_size_table_however_it_was_saved(tmp_path_factory, separator, newline, has_title, order):
    rows = [["Name", "Height (m)", "WIDTH", "length"], ["Traffic_Light", "1", "0.3", " 0.35"]]
    lines = [separator.join(row[k] for k in order) for row in rows]
    text = newline.replace(",", separator).join(["My sizes"] * has_title + lines)
    file = tmp_path_factory.mktemp("sizes") / "sizes.csv"
    file.write_bytes((text.replace(".", ",") if separator == ";" else text).encode("utf-8-sig"))
    assert read_sizes(file) == {"traffic light": (1, 0.3, 0.35)}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("car,1,2,3", "no header"),
        ("name,height (cm),width (cm),depth (cm)\ncar,150,180,440", "in metres"),
        ("name,height,width,depth\ncar,1,5,1,8,4,4", "Line 2"),
        ("name,height,width,depth\ncar,1,,3", "Line 2"),
        ("name,height,width,depth\ncar,1,2,3\nCar,1,2,4", "two sizes"),
    ],
)
def test_a_doubtful_size_table_is_refused(tmp_path, text, problem):
    (tmp_path / "sizes").write_text(text)
    with pytest.raises(DepthcueError, match=problem):
        read_sizes(tmp_path / "sizes")


@pytest.mark.parametrize(("area", "pixels"), [("mask", 20 * 50 - 10 * 20), ("box", 20 * 50)])
def test_apparent_size_is_a_share_of_the_frame(cue_map, area, pixels):
    shares = cue_map("A", area=area)[..., 0]
    assert (shares[BUS], shares[NOTHING]) == pytest.approx((pixels / (40 * 96), 0))


def test_glove_vectors_are_summed_over_a_names_words_and_the_ablations_follow(cue_map, tmp_path):
    words = {"background": 1, "car": 2, "bus": 3, "coffee": 4, "table": 5}
    (tmp_path / "glove").write_text("\n".join(f"{w} {f'{n} ' * 25}" for w, n in words.items()))
    glove = {"glove": str(tmp_path / "glove")}
    labels = cue_map("S", **glove)
    assert [labels[at].tolist() for at in (CAR, BUS, NOTHING)] == [[2] * 25, [3] * 25, [1] * 25]
    assert configure_cues("C", glove)[0].table([])["coffee table"].tolist() == [9] * 25
    assert [cue_map("C", ablation="raw")[at].tolist() for at in (CAR, BUS, NOTHING)] == [
        [1],
        [2],
        [0],
    ]
    noise = cue_map("C", ablation="random", **glove)
    assert noise[CAR].std() > 1 and np.array_equal(noise, cue_map("C", ablation="random", **glove))


def test_the_text_encoder_puts_like_things_together():
    table = configure_cues("C")[0].table([])
    distance = lambda a, b: np.linalg.norm(table[a] - table[b])  # noqa: E731
    assert table["car"].shape == (25,)
    assert distance("car", "truck") < distance("car", "pillow") > distance("pillow", "cushion")


def test_the_order_graph_of_the_thesis():
    assert layer_ranks(5, [(2, 3), (1, 2), (0, 1), (0, 3), (3, 0)]).tolist() == [1, 2, 3, 4, 1]


@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.integers(0, 5)).filter(lambda e: e[0] != e[1]), min_size=1
    )
)
def test_any_cycle_leaves_the_surest_edge_standing(edges):
    ranks = layer_ranks(6, edges)
    assert ranks[edges[0][0]] < ranks[edges[0][1]] and set(ranks) == set(range(1, ranks.max() + 1))


def test_the_object_that_grows_when_the_other_is_painted_out_is_behind():
    rgb, (wall, box) = np.zeros((60, 90, 3), np.uint8), np.zeros((2, 60, 90), bool)
    wall[10:50, 10:80], box[20:40, 40:70] = True, True
    rgb[wall], rgb[box] = (255, 0, 0), (0, 255, 0)

    def segment(subjects):  # it finds each by its colour, within its true outline
        (subject,) = subjects
        masks = [wall & (subject.rgb[..., 0] > 128), box & (subject.rgb[..., 1] > 128)]
        return [Objects.of_masks(masks, ["wall", "box"], (60, 90))]

    (objects,) = segment([CueInput(rgb)])
    (growth,) = growth_order(rgb, objects, np.array([[1, 0]]), segment, load_inpainter(None, None))
    assert objects.names == ["wall", "box"] and growth == pytest.approx(600 / 2200)


def test_a_learned_inpainter_fills_the_hole_only(tmp_path):
    class Grey(torch.nn.Module):
        def forward(self, image, mask):
            return image + 0.4 * mask

    example = torch.zeros(1, 3, 16, 16), torch.zeros(1, 1, 16, 16)
    torch.onnx.export(
        Grey().eval(), example, tmp_path / "grey.onnx", external_data=False, verbose=False
    )
    rgb, hole = np.full((32, 64, 3), 9, np.uint8), np.zeros((32, 64), np.uint8)
    hole[8:24, 16:48] = 1
    filled = load_inpainter(str(tmp_path / "grey.onnx"), None)(rgb, hole)
    assert (filled[16, 32] == 102).all() and (filled[hole == 0] == 9).all()
    with pytest.raises(DepthcueError, match="are not those"):
        load_inpainter(str(tmp_path / "grey.onnx"), "another")
