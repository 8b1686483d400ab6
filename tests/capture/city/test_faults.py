import numpy as np

from depthcue.capture.city import Faults

NIGHT, DAY = (f"vset /object/DirectionalLight_0/rotation {pitch} 30 0" for pitch in (30, -45))


def test_faults_of_depth_leave_the_picture_alone(wire):
    rgb, true = wire.picture(), wire.depth()
    solid = true < 30000

    def depth_with(**fault):
        wire.server.faults = Faults(**fault)
        assert np.array_equal(wire.picture(), rgb)
        return wire.depth()[solid]

    rows, columns = np.indices(true.shape)
    along_rays = true * np.sqrt(1 + ((columns - 47.5) ** 2 + (rows - 26.5) ** 2) / 48**2)
    assert np.ptp(depth_with(constant_depth=True)) == 0
    np.testing.assert_allclose(depth_with(radial_depth=True), along_rays[solid], rtol=2e-3)
    np.testing.assert_allclose(depth_with(depth_scale=0.01), true[solid] / 100, rtol=2e-3)
    behind = depth_with(blind_depth=True) - true[solid]
    assert behind.min() == 0 and 0.2 < (behind > 0).mean() < 0.8


def test_a_stuck_camera_reads_back_its_pose_but_shows_the_same(wire):
    wire.server.faults.stuck_camera = True
    rgb, depth = wire.picture(), wire.depth()
    wire.do("vset /camera/1/location 0 16000 170", "vset /camera/1/rotation 0 90 0")
    assert wire.ask("vget /camera/1/location") == "0.000 16000.000 170.000"
    assert np.array_equal(wire.picture(), rgb) and np.array_equal(wire.depth(), depth)


def test_weather_commands_that_change_nothing(wire):
    wire.server.faults.deaf_to_weather = True
    day = wire.picture()
    wire.do(NIGHT, "vbp HeightFogComponent0 SetFogDensity 0.05")
    assert np.array_equal(wire.picture(), day)


def test_night_that_cannot_be_undone(wire):
    wire.server.faults.lasting_night = True
    day = wire.picture()
    wire.do(NIGHT, DAY)
    assert wire.picture().mean() < day.mean() / 2


def test_a_picture_that_needs_captures_to_settle(wire):
    wire.server.faults.settling_captures = 2
    for yaw in (0, 90):
        wire.do(f"vset /camera/1/rotation 0 {yaw} 0")
        first, second, third, fourth = (wire.picture().mean() for _ in range(4))
        assert first < second < third == fourth


def test_a_dropped_connection(wire, connect):
    wire.server.faults.drop_after = wire.sent + 1
    assert wire.ask("vget /scene/name") == "depthcue"
    wire.send("vget /scene/name")
    assert wire.socket.recv(1) == b""
    second = connect(wire.server)
    second.receive()
    assert second.ask("vget /camera/1/size") == "96 54"
