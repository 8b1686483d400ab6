import numpy as np
import pytest

from depthcue.capture import city_plan
from depthcue.capture.city import City, View, Weather, render
from depthcue.capture.city.streets.layout import lay_out
from depthcue.capture.planning.passes import views_ahead


def corners_in_world(city, actor):
    first, stop = city.geometry.models["vertices"][city.actors["model"][actor]]
    matrix = city.actors["to_world"][actor]
    return city.geometry.vertices[first:stop] @ matrix[:3, :3].T + matrix[:3, 3]


@pytest.mark.parametrize("seed", [1, 0])
def test_the_lane_along_each_centre_line_is_free(seed):
    city = City(seed)
    for actor in np.flatnonzero(~np.isin(city.kinds, ["Road", "Ground"])):
        points = corners_in_world(city, actor)
        block, within = np.divmod(points[points[:, 2] < 3, :2], 80)
        assert (block == block[0]).all() and np.abs(within - 40).max() < 40 - 1.2


def test_things_have_real_and_varied_sizes(city):
    for kind, axis, least, most in [
        ("Car", 0, 3.2, 5.3),
        ("Bus", 0, 10, 12.5),
        ("Person", 2, 1.05, 1.95),
        ("Tree", 2, 4, 30),
        ("Hedge", 2, 1, 4.5),
        ("Wall", 2, 0.6, 4.5),
        ("Fence", 2, 0.9, 2.1),
        ("Building", 2, 6, 80),
    ]:
        actors = np.flatnonzero(np.equal(city.kinds, kind))
        sizes = np.array([city.dimensions(actor)[axis] for actor in actors])
        assert least < sizes.min() < sizes.max() / 1.15 and sizes.max() < most, kind


def test_a_seed_fixes_the_city():
    first, again, other = ([placed[1:] for placed in lay_out(seed)] for seed in (5, 5, 6))
    assert first == again != other


def test_no_two_blocks_have_the_same_skyline(city):
    buildings = city.bounds[np.equal(city.kinds, "Building")]
    blocks = buildings.mean(axis=1)[:, :2] // 80
    skylines = [
        tuple(buildings[(blocks == block).all(axis=1), 1, 2].round(1))
        for block in np.unique(blocks, axis=0)
    ]
    assert len(set(skylines)) == len(skylines) > 36


@pytest.mark.parametrize(("corner", "yaw"), [(0, 180), (0, -90), (48000, 0), (48000, 90)])
def test_views_outwards_show_streets(city, corner, yaw):
    picture = render(city, View((corner, corner, 170), (0, yaw, 0), (144, 256)), Weather((9, 0, 0)))
    seen = np.append(city.kinds, "Sky")[picture.instances]
    assert {"Road", "Building", "Car", "Person", "Sky"} <= set(seen.flat)
    assert (seen == "Ground").mean() < 0.002


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_each_split_passes_houses_and_woods(city, split):
    kinds, seen = np.append(city.kinds, "Sky"), []
    for path in (path for path in city_plan(spacing=20).paths if path.split == split):
        for spot in views_ahead(path, range(path.steps)):
            view = View(tuple(np.multiply(spot.position, 100)), (0, spot.yaw, 0), (27, 48))
            seen.append(kinds[render(city, view, Weather((9, 0, 0))).instances])
    assert {"Building", "Hedge", "Wall", "Fence", "Bush", "Verge", "Car"} <= set(np.unique(seen))
    above_the_horizon = np.array(seen)[:, :13]
    assert np.isin(above_the_horizon, ["Tree", "Bush", "Thicket"]).mean(axis=(1, 2)).max() > 2 / 3
    assert (above_the_horizon == "Building").mean(axis=(1, 2)).max() > 0.35


def test_day_in_the_woods_is_as_bright_as_plans_expect(city):
    for y in range(33000, 40000, 1000):
        rgb = render(city, View((8000, y, 170), (0, 90, 0), (27, 48)), Weather((-50, 30, 0))).rgb
        assert (rgb @ (0.299, 0.587, 0.114)).mean() > city_plan().conditions[0].brightness[0]
