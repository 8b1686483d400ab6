import socket
import zlib

import pytest

from depthcue.capture import city_plan
from depthcue.capture.city import CityServer, render
from depthcue.capture.city.engine import sensors

_PICTURES = {}


@pytest.fixture(scope="module", autouse=True)
def _each_small_picture_is_drawn_once():
    """Most tests start an engine of their own, and ask it for the same pictures."""

    def remembering(city, view, weather):
        if view.size[1] > 320:
            return render(city, view, weather)
        key = zlib.crc32(city.bounds), zlib.crc32(city.present), view, weather
        if key not in _PICTURES:
            _PICTURES[key] = render(city, view, weather)
        return _PICTURES[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sensors, "render", remembering)
        yield


@pytest.fixture
def engine():
    with CityServer() as server:
        yield server


@pytest.fixture(scope="session")
def small_plan():
    """Makes plans of three passes, one a condition, of 41 frames and so of two shards each."""

    def make(camera=(), **settings):
        avenue = {"name": "avenue", "waypoints": [[160, 100], [160, 140]]}
        camera = {"width": 96, "height": 54, "settle": 0, **dict(camera)}
        return city_plan(**{"yaws": (0, 30, 180), "paths": [avenue], "camera": camera} | settings)

    return make


@pytest.fixture
def nobody():
    """An address that is ours, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*held.getsockname())
