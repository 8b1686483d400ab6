import re
import socket
import struct
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import unrealcv

from depthcue.capture.city import CityServer, View, Weather, render
from depthcue.capture.city.engine import sensors
from depthcue.core.errors import DepthcueError

VIEW = View((9500, 8000, 170), size=(54, 96))  # of the `wire` fixture's camera


def test_the_published_client_drives_it():
    with CityServer() as server, pytest.warns(UserWarning, match="too old"):
        client = unrealcv.Client(server.address)
        assert client.connect()
        assert client.request("vget /level/name") == "BuiltInCity_0"
        assert client.request(["vget /camera/0/size", "vget /cameras"]) == [
            "640 480",
            "PawnSensor ",
        ]
        assert client.request("vget /camera/0/lit png", timeout=60).startswith(b"\x89PNG")
        client.disconnect()


def test_replies_and_errors_are_unrealcvs(wire):
    for command, reply in {
        "vget /unrealcv/version": "1.0.1",
        "vget /cameras": "PawnSensor FusionCameraSensor ",
        "vget /camera/1/fov": "90.000000",
        "vget /camera/1/size": "96 54",
        "vset /camera/1/rotation 10 270 -.5": "ok",
        "vget /camera/1/rotation": "10.000 -90.000 -0.500",
        "vset /camera/1/rotation 100 10 0": "ok",
        "vget /object/FusionCameraActor_0/rotation": "80.000 -170.000 180.000",
        "vset /camera/1/location 16777217 0 0": "ok",
        "vget /camera/1/location": "16777216.000 0.000 0.000",  # float32
        "vget /camera/2/location": "error Invalid sensor id",
        "vget /camera/2/fov": "error Argument Invalid",
        "vset /camera/2/illumination lumen": "error Argument Invalid",
        "vset /camera/1/size 99999 99999": "error Argument Invalid",
        "vset /camera/1/fov 180": "error Argument Invalid",
        "vget /camera/1/lit npy": "error Invalid filename type, filename npy",
        "vget /camera/1/depth png": "error Invalid filename type, filename png",
        "vget /object/Nobody/bounds": "error Cannot find object",
        "vget /object/DirectionalLight_0/uclass_name": "DirectionalLight",
        "vrun x": "error Unrecognised alias 'x'",
        "vrun any nonsense": "ok",
        "vbp Nobody Jump": "error Can not find actor with id 'Nobody'",
        "vbp HeightFogComponent0 Jump": "error Argument Invalid",
        "vbp HeightFogComponent0 SetFogDensity thick": "{}",
    }.items():
        assert wire.ask(command) == reply
    arguments = "1e-05", "1.", "nan", " 90", "90 more"
    for unmatched in ("vset /camera/1/fov " + text for text in arguments):
        assert wire.ask(unmatched) == f"error No handler found for URI '{unmatched}'"
    assert "vget /objects" in wire.ask("vget /unrealcv/help").splitlines()[::2]


def test_captures_are_the_render_in_unrealcvs_encodings(wire, city):
    picture = render(city, VIEW, Weather())
    assert np.array_equal(wire.picture(), picture.rgb)

    (bmp,) = wire.ask_all("vget /camera/1/lit bmp")
    assert len(bmp) == 54 + 4 + 96 * 54 * 4
    assert struct.unpack_from("<2s8xI4xii2xH", bmp) == (b"BM", 54, 96, -54, 32)
    assert np.array_equal(
        np.frombuffer(bmp[58:], np.uint8).reshape(54, 96, 4)[..., 2::-1], picture.rgb
    )

    depth, solid = wire.depth(), picture.depth < 600
    assert depth.dtype == "<f4" and np.array_equal(depth, depth.astype(np.float16))
    np.testing.assert_allclose(depth[solid], picture.depth[solid] * 100, rtol=2**-11)
    assert set(depth[np.isinf(picture.depth)]) == {65504}
    np.testing.assert_allclose(wire.picture("normal")[50, 48], (127.5, 127.5, 255), atol=1)


def test_one_render_serves_every_capture_of_a_pose(wire, monkeypatch):
    renders = []
    monkeypatch.setattr(sensors, "render", lambda *scene: renders.append(scene) or render(*scene))
    wire.ask_all(
        *(f"vget /camera/1/{c}" for c in ("lit png", "lit bmp", "depth npy", "normal png"))
    )
    assert len(renders) == 1


def test_it_writes_no_file(wire, tmp_path):
    for mode, name in (("lit", "a.png"), ("depth", "a.npy")):
        assert wire.ask(f"vget /camera/1/{mode} {tmp_path / name}").startswith("error")
    assert not list(tmp_path.iterdir())


def test_a_cube_is_spawned_moved_coloured_and_destroyed(wire):
    empty = wire.depth()
    assert wire.ask("vset /objects/spawn_cube Box") == "Box"
    wire.do("vset /object/Box/location 9800 8000 170", "vset /object/Box/color 1 2 3")
    assert wire.ask("vget /object/Box/bounds") == "9750.00 7950.00 120.00 9850.00 8050.00 220.00"
    assert wire.ask("vget /object/Box/color") == "(R=1,G=2,B=3,A=255)"
    assert set(wire.depth()[(wire.picture("object_mask") == (1, 2, 3)).all(axis=2)]) == {250}
    wire.do("vset /object/Box/destroy")
    assert np.array_equal(wire.depth(), empty) and "Box" not in wire.ask("vget /objects").split()


def test_mask_colours_name_the_actors(wire, city):
    roads = [name for name in wire.ask("vget /objects").split() if name.startswith("Road_")]
    replies = wire.ask_all(*(f"vget /object/{name}/color" for name in roads))
    named = {tuple(map(int, re.findall(rb"\d+", reply)[:3])) for reply in replies}
    assert len(named) == len(roads)
    masked = [tuple(pixel) in named for pixel in wire.picture("object_mask").reshape(-1, 3)]
    kinds = np.append(city.kinds, "Sky")[render(city, VIEW, Weather()).instances]
    assert np.array_equal(masked, kinds.ravel() == "Road")


def test_weather_commands_reach_the_picture(wire, city):
    wire.do("vset /object/DirectionalLight_0/rotation 20 0 0")
    wire.do("vbp HeightFogComponent0 SetFogDensity 0.03125")
    assert np.array_equal(wire.picture(), render(city, VIEW, Weather((20, 0, 0), 0.03125)).rgb)


def test_a_camera_absurdly_far_away_sees_only_sky(wire):
    wire.do(f"vset /camera/1/location {10**29} {-(10**29)} {10**29}")
    assert wire.depth().min() == 65504


def test_camera_zero_lags_a_tick_and_waits_while_paused(wire):
    where = "vget /camera/0/location"
    assert wire.ask_all("vbatch 2", "vset /camera/0/location 1 2 3", where)[2][:5] == b"0.000"
    assert wire.ask(where) == "1.000 2.000 67.000"  # the eyes, above the origin that was set
    wire.do("vset /action/game/pause", "vset /camera/0/location 4 5 6")
    assert (wire.ask("vget /action/game/is_paused"), wire.ask(where)[:5]) == ("true", "1.000")
    wire.do("vset /action/game/resume")
    assert wire.ask(where) == "4.000 5.000 70.000"


def test_spawned_cameras_follow_their_actors_at_once(wire):
    move = "vset /object/FusionCameraActor_0/location 7 8 9"
    assert wire.ask_all("vbatch 2", move, "vget /camera/1/location")[2] == b"7.000 8.000 9.000"
    wire.do("vset /object/FusionCameraActor_0/destroy")
    assert wire.ask("vget /cameras") == "PawnSensor FusionCameraSensor "
    assert wire.ask("vget /camera/1/location") == "error Invalid sensor id"
    wire.server.level.collect_garbage()
    assert wire.ask("vget /cameras") == "PawnSensor "


def test_depth_lacks_what_the_last_pose_hid_until_that_is_switched_off(wire, city):
    def lacking(x):
        wire.do(f"vset /camera/1/location {x} 8000 170")
        true = render(city, replace(VIEW, location=(x, 8000, 170)), Weather()).depth
        return (wire.depth() > 101 * true).sum()

    assert lacking(9500) == 0 < lacking(14500) and lacking(14500) == 0
    wire.do("vrun r.AllowOcclusionQueries 0")
    assert lacking(9500) == lacking(14500) == 0


def test_a_client_that_takes_no_data_is_dropped(wire):
    wire.do("vset /camera/1/size 640 480")
    wire.picture()
    wire.send(*["vget /camera/1/lit bmp"] * 32)
    time.sleep(0.6)
    assert sum(map(len, iter(lambda: wire.socket.recv(2**20), b""))) < 32 * 640 * 480 * 4


def test_an_unfinished_batch_holds_requests_even_of_the_next_client(wire, connect):
    wire.do("vbatch 2")
    wire.socket.close()
    second = connect(wire.server)
    second.receive()
    second.send("vget /camera/1/size")
    assert second.is_silent()
    second.send("vget /camera/1/fov")
    assert [second.receive(), second.receive()] == [b"0:96 54", b"1:90.000000"]


def test_a_second_client_waits_ungreeted(wire, connect):
    second = connect(wire.server)
    assert second.is_silent()
    wire.socket.close()
    assert second.receive() == b"connected to depthcue"


def test_a_tick_takes_at_most_32_requests(connect):
    with CityServer(tick_rate=30) as server:
        wire = connect(server)
        wire.receive()
        start = time.perf_counter()
        wire.ask_all(*["vget /scene/name"] * 200)
        assert time.perf_counter() - start > 5 / 30
        assert 7 <= server.ticks < 50


def test_a_request_without_an_id_gets_no_reply(wire):
    unrealcv.SocketMessage.WrapAndSendPayload(wire.socket, b"vget /cameras")
    assert wire.ask("vget /scene/name") == "depthcue"


@pytest.mark.parametrize("header", [(1, 5), (0x9E2B83C1, 0), (0x9E2B83C1, 2**28 + 1)])
def test_a_bad_frame_drops_that_client_only(wire, connect, header):
    wire.socket.sendall(struct.pack("<II", *header))
    assert wire.socket.recv(1) == b""
    assert connect(wire.server).receive() == b"connected to depthcue"


def test_serve_forever_ends_on_close_with_a_client_connected(connect):
    server = CityServer()
    serving = threading.Thread(target=server.serve_forever)
    serving.start()
    assert connect(server).receive() == b"connected to depthcue"
    server.close()
    serving.join(10)
    assert not serving.is_alive()


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as held, pytest.raises(DepthcueError, match="port"):
        CityServer(port=held.getsockname()[1])
