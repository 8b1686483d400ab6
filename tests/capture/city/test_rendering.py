from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.capture.city import City, View, Weather, render
from depthcue.core.geometry import Intrinsics, project, transform, unproject

STREET = View((9500, 8000, 170), (0, 10, 0), (144, 256))
DAY, NIGHT, FOG = Weather(), Weather(sun=(30, 30, 0)), Weather(fog=0.05)


def camera_to_world(view):
    """From OpenCV's axes to Unreal's, in metres, by the formulae of Unreal's FRotationMatrix."""
    (sp, sy, sr), (cp, cy, cr) = (
        np.sin(np.radians(view.rotation)),
        np.cos(np.radians(view.rotation)),
    )
    forward = cp * cy, cp * sy, sp
    right = sr * sp * cy - cr * sy, sr * sp * sy + cr * cy, -sr * cp
    down = cr * sp * cy + sr * sy, cr * sp * sy - sr * cy, -cr * cp
    columns = np.column_stack([right, down, forward, np.divide(view.location, 100)])
    return np.vstack([columns, (0, 0, 0, 1)])


def world_points(view, depth):
    points = unproject(depth, Intrinsics.from_fov(view.size, view.fov))
    return transform(points, camera_to_world(view))


def shows(city, picture, kind):
    return np.append(np.equal(city.kinds, kind), False)[picture.instances]


def test_road_depth_follows_from_camera_height(city):
    depth = render(city, replace(STREET, rotation=(0, 0, 0)), DAY).depth
    rows_below_horizon = np.arange(74, 144) - 71.5
    np.testing.assert_allclose(depth[74:, 128], 1.7 * 128 / rows_below_horizon, rtol=1e-5)


@given(
    x=st.floats(0, 48000),
    z=st.floats(50, 290),
    rotation=st.tuples(st.floats(-80, 0), st.floats(-180, 180), st.floats(-180, 180)),
    fov=st.floats(40, 120),
)
def test_every_pixel_lies_on_its_actor(city, x, z, rotation, fov):
    view = View((x, 16000, z), rotation, (36, 64), fov)
    picture = render(city, view, NIGHT)
    points, solid = world_points(view, picture.depth), picture.instances >= 0
    assert np.array_equal(solid, np.isfinite(picture.depth))
    assert np.abs(points[shows(city, picture, "Road"), 2]).max(initial=0) < 1e-3
    low, high = city.bounds[picture.instances[solid]].swapaxes(0, 1)
    assert (points[solid] > low - 0.01).all() and (points[solid] < high + 0.01).all()


@pytest.mark.parametrize("size", [(63, 63), (64, 64)])
def test_the_road_has_no_cracks_where_its_edges_meet_pixel_centres(city, size):
    for x in (8000, 9000, 12000):
        picture = render(city, View((x, 8000, 200), (-90, 0, 0), size, fov=60), NIGHT)
        np.testing.assert_allclose(picture.depth, 2, rtol=1e-5)


def test_depth_is_planar_on_a_wall_and_the_cube_has_its_true_size():
    city = City(0)
    cube = city.add_cube()
    city.move(cube, (3.5, 0, 1.7), (0, 0, 0))
    for x, distance in ((0, 3), (100, 2)):
        picture = render(city, View((x, 0, 170), size=(144, 240)), NIGHT)
        np.testing.assert_allclose(picture.depth[picture.instances == cube], distance, rtol=1e-6)
        assert (picture.instances == cube).sum() == (120 / distance) ** 2
    assert city.dimensions(cube).tolist() == [1, 1, 1]


def test_views_reproject_onto_each_other_with_pitch_and_roll(city):
    first = View((9500, 8000, 170), (8, 20, -12), (288, 512))
    second = View((9620, 8040, 200), (-6, 31, 9), (288, 512), fov=75)
    points = world_points(first, render(city, first, DAY).depth).reshape(-1, 3)
    points = transform(points, np.linalg.inv(camera_to_world(second)))
    points = points[(points[:, 2] > 1) & (points[:, 2] < 40)]
    pixels = np.rint(project(points, Intrinsics.from_fov(second.size, 75))).astype(int)
    inside = ((pixels >= 0) & (pixels < (512, 288))).all(axis=1)
    seen = render(city, second, DAY).depth[pixels[inside, 1], pixels[inside, 0]]
    error = np.abs(seen / points[inside, 2] - 1)
    assert len(error) > 30_000
    assert np.median(error) < 0.004 and (error < 0.02).mean() > 0.85


def test_weather_changes_colour_and_not_depth(city):
    day, night, fog = (render(city, STREET, weather) for weather in (DAY, NIGHT, FOG))
    for other in (night, fog):
        assert np.array_equal(day.depth, other.depth)
        assert np.array_equal(day.instances, other.instances)
    assert night.rgb.mean() < 0.5 * day.rgb.mean()
    assert night.rgb.max() > 240  # lamps
    far = (day.depth > 80) & np.isfinite(day.depth)
    assert fog.rgb[far].std(axis=0).max() < 0.1 * day.rgb[far].std(axis=0).min()
    assert fog.rgb[day.depth < 8].std() > 10


def test_clouds_take_shadows_away_and_glare_deepens_them():
    city = City(0)
    city.present &= np.equal(city.kinds, "Road")
    above = View((0, 0, 1000), (-90, 0, 0), (101, 101), fov=53.13)
    skies = [Weather((-45, 0, 0), **sky) for sky in ({"overcast": 1}, {}, {"glare": 1})]
    before = [render(city, above, sky).rgb[14:26, 47:54].mean() for sky in skies]
    city.move(city.add_cube(), (0, 0, 3), (0, 0, 0))
    after = [render(city, above, sky).rgb[14:26, 47:54].mean() for sky in skies]
    overcast, plain, glaring = np.divide(after, before)
    assert overcast == 1 and glaring < 0.7 * plain < 0.56


def test_a_shadow_falls_where_the_sun_is_blocked():
    city = City(0)
    city.present &= np.equal(city.kinds, "Road")
    above = View((0, 0, 1000), (-90, 0, 0), (101, 101), fov=53.13)  # ten pixels a metre
    sun = Weather(sun=(-45, 0, 0))
    before = render(city, above, sun).rgb.mean(axis=2)
    city.move(city.add_cube(), (0, 0, 3), (0, 0, 0))
    darkened = render(city, above, sun).rgb.mean(axis=2) / before
    assert darkened[14:26, 47:54].max() < 0.8  # 3 m along +X, which is up
    assert (darkened[62:] == 1).all()


def test_textures_and_edges_are_filtered(city):
    """Colour is near the average over each pixel, which point samples are not."""
    fine = render(city, replace(STREET, size=(144 * 5, 256 * 5)), DAY).rgb
    average = fine.reshape(144, 5, 256, 5, 3).mean(axis=(1, 3))
    error = np.square(render(city, STREET, DAY).rgb - average).mean()
    assert error < 0.5 * np.square(fine[2::5, 2::5] - average).mean()


def test_a_camera_inside_a_building_sees_only_the_near_plane(city):
    middle = city.bounds[city.kinds.index("Building")].mean(axis=0) * 100
    assert render(city, replace(STREET, location=tuple(middle)), DAY).depth.max() < 0.11


def test_pictures_do_not_depend_on_history_or_other_threads(city):
    views = [replace(STREET, location=(x, 8000, 170)) for x in (0, 9500, 30000)]
    expected = [render(city, view, DAY).rgb for view in views]
    twin = City(0)
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(lambda view: render(twin, view, DAY).rgb, views[::-1]))
    assert np.array_equal(expected, again[::-1])
