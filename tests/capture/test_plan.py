from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.capture import city_plan, load_plan
from depthcue.capture.planning import polylines
from depthcue.capture.planning.overview import estimate
from depthcue.capture.planning.passes import list_passes
from depthcue.capture.presets import plan_text
from depthcue.core.errors import DepthcueError

ROAD = '[[paths]]\nname = "road"\nwaypoints = [[0, 0], [100, 0]]\n'
DUSK = '[[conditions]]\nname = "dusk"\n'


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    file = tmp_path_factory.mktemp("plans") / "plan.toml"

    def load(text, encoding="utf-8"):
        file.write_bytes(text.encode(encoding))
        return load_plan(file)

    return load


def held_out(waypoints, split="test"):
    return f'[[paths]]\nname = "other"\nsplit = "{split}"\nwaypoints = {waypoints}\n'


def test_one_path_is_a_whole_plan(load):
    plan = load(ROAD)
    assert plan.frame_count == 101
    assert plan.camera.size == (480, 853)
    assert plan.paths[0].waypoints == ((0, 0, 0), (100, 0, 0))


def test_a_plan_saved_on_windows_reads_the_same(load):
    typed = (ROAD + 'split = "Train"\n').replace("\n", "\r\n")
    assert load(typed, "utf-8-sig") == load(ROAD)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "contains no settings"),
        (ROAD + "spacing = 0,5", "not valid TOML.*line 4"),
        (ROAD + "spaceing = 2", "paths #1 spaceing: there is no such key"),
        (ROAD + "seed = 2", "seed: this key belongs above"),
        (ROAD + "spacing = nan", "paths #1 spacing"),
        (ROAD + 'split = "validation"', "'train', 'val' or 'test'"),
        (ROAD + ROAD.replace("road", "Road"), "road appears 2 times"),
        (ROAD.replace("road", "../road"), "paths #1 name"),
        (ROAD.replace("100", "0"), "all the same point"),
        (ROAD.replace(", [100, 0]", ""), "at least 2 items"),
        ("yaws = [-90, 270]\n" + ROAD, "270 appears 2 times"),
        (f"yaws = {list(range(99))}\n" + ROAD.replace("100", "9000") + "spacing = 0.05", "metres"),
        ('[camera]\ncommands = ["vbatch 5"]\n' + ROAD, "vset, vbp or vrun"),
        (f'[camera]\ncommands = ["vrun a [1, 2]"]\n{ROAD}', "cannot hold a range"),
        (f'{DUSK}commands = ["vrun a [2, 1]"]\n{ROAD}', "lower number first"),
        (f'{DUSK}commands = ["vrun a [1; 2]"]\n{ROAD}', "range in a command is"),
        (f"{DUSK}visibility = 80\n{ROAD}", "needs a command with one fog density"),
        ("[camera]\nwidth = 100000\n" + ROAD, "camera width.*4096"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(DepthcueError, match=message):
        load(text)


@given(st.data())
def test_a_damaged_plan_loads_or_is_refused_clearly(load, data):
    text = plan_text()
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.sampled_from(["", "[", '"', "-", "1e999", "\n[x]\n", "true", "{}"]))
    try:
        assert load(text[:start] + patch + text[start + data.draw(st.integers(0, 9)) :]).frame_count
    except DepthcueError as error:
        assert "plan.toml" in error.problem


@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.parametrize(
    ("waypoints", "gap"),
    [([[20, 0], [60, 0]], 0), ([[50, -500], [50, 500]], 0), ([[103, 4], [200, 4]], 5)],
)
def test_a_held_out_path_may_not_follow_cross_or_near_a_training_path(load, split, waypoints, gap):
    with pytest.raises(DepthcueError, match=f"{split} path other comes within {gap}.0 m"):
        load(ROAD + held_out(waypoints, split))


def test_paths_may_cross_within_a_split_and_pass_at_a_distance(load):
    assert len(load(ROAD + held_out([[50, -50], [50, 50]], "train")).paths) == 2
    assert len(load(ROAD + held_out([[0, 21], [100, 21]])).paths) == 2


@pytest.mark.parametrize("yaws", [(0,), (0, 180), (0, 90, 180), (0, 60, 180, 315)])
def test_the_city_has_every_condition_in_every_split(yaws):
    plan = city_plan(yaws=yaws)
    passes = list_passes(plan)
    assert len({(each.path.split, each.condition.name) for each in passes}) == 3 * 3
    assert sum(each.path.steps for each in passes) == plan.frame_count


def test_the_citys_splits_are_two_blocks_apart():
    pairs = [(a, b) for a, b in combinations(city_plan().paths, 2) if a.split != b.split]
    assert min(polylines.gap(a.line, b.line) for a, b in pairs) == 160


def test_the_seed_deals_conditions_evenly():
    first, again, other = (list_passes(city_plan(seed=seed)) for seed in (0, 0, 1))
    assert first == again != other
    training = Counter(each.condition.name for each in other if each.path.split == "train")
    assert sorted(training.values()) == [6, 7, 7]  # five paths at four yaws


def test_permanent_conditions_are_recorded_last(load):
    night = '[[conditions]]\nname = "night"\npermanent = true\n'
    plan = load(f'yaws = [0, 1, 2, 3]\n{night}[[conditions]]\nname = "day"\n{ROAD}')
    assert [each.condition.name for each in list_passes(plan)] == ["day", "day", "night", "night"]


@pytest.mark.parametrize("level", ["city", "plain", "city-sample"])
def test_the_thesis_preset_has_the_thesis_counts(load, level):
    text = plan_text("thesis", level)
    plan = load(text)
    passes = Counter(each.path.split for each in list_passes(plan))
    assert (passes["train"], passes["test"]) == (7 * 10, 8)
    assert plan.camera.size == (480, 853) and {path.spacing for path in plan.paths} == {1}
    assert ("UNVERIFIED" in text) == (level != "city")
    assert sum(path.frames for path in estimate(plan).paths) == plan.frame_count
