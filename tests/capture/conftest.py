import socket

import pytest

from depthcue.capture import city_plan
from depthcue.capture.city import CityServer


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
