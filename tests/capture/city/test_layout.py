import numpy as np
import pytest

from depthcue.capture.city import City, View, Weather, render
from depthcue.capture.city.layout import lay_out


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
        ("Tree", 2, 4, 23),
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
