"""How often the checks of every frame miss a fault of the city's server, or doubt a sound frame.

The first checks are skipped, as if each fault began after them. The thresholds were chosen on the
cities of seeds 0 to 2. Run it with `-s` to see the tables.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from depthcue.capture import city_plan
from depthcue.capture.checks.agreement import missing_depth_share, stereo_partner
from depthcue.capture.checks.frame_pairs import Thumbnail, check_frame_pair
from depthcue.capture.city import CityServer, Faults, Weather
from depthcue.capture.planning.passes import list_passes
from depthcue.capture.rig import open_rigs
from depthcue.capture.shard_capture import MAX_MISSING_DEPTH, ShardCapture
from depthcue.core.errors import DepthcueError

FRAMES = 16
TRAFFIC = ("Car", "Bus", "Truck", "Person")
WEATHERS = [Weather(), Weather((-30, 200, 0), glare=1), Weather(fog=0.05), Weather((30, 30, 0))]
FAULTS = {
    "The picture of the pose before": {"previous_capture": True},
    "Depth lacks what the last pose hid": {},
    "Depth lacks vehicles and people": {"late_actors": TRAFFIC},
    "Depth lacks all that stands": {"blind_depth": True},
}


def plan_of(spacing):
    """Eight streets, with a camera that varies as in the starting plan."""
    paths = []
    for number, yaw in enumerate([0, 60, 180, 315, 10, 0, 345, 90]):
        ends = [[80 * (number % 7), 30 + 15 * number + k * spacing * (FRAMES - 1)] for k in (0, 1)]
        waypoints = [end[::-1] for end in ends] if number % 2 else ends
        path = {"waypoints": waypoints, "spacing": spacing, "height": [1.2, 2], "yaws": [yaw]}
        paths.append({"name": f"street-{number}", **path})
    camera = {"fov": [60, 100], "pitch": [-8, 5], "roll": [-3, 3], "settle": 0}
    return city_plan(
        paths=paths, conditions=[{"name": "day"}], camera={"height": 180, "width": 320, **camera}
    )


def passes(server, plan, fault=None):
    """Each pass's rig, lens and views. With a fault, the engine also ignores our settings."""
    for number, each in enumerate(list_passes(plan)):
        server.faults = Faults() if fault is None else Faults(deaf_to_settings=True, **fault)
        server.level.weather = WEATHERS[number % len(WEATHERS)]
        camera = each.camera(plan.camera)
        with open_rigs(plan, [server.address], lambda _: None) as (rig,), rig.using_camera(camera):
            server.level.occlusion_queries = fault == {}
            yield rig, camera.intrinsics, dict(enumerate(each.views(camera, range(FRAMES))))


def shoot(rig, lens, views):
    """The frames stored without the checks and with them, and how many were taken again."""
    first = dict(zip(views, rig.take_series(list(views.values())), strict=True))
    shooting = ShardCapture(rig, lens, "a pass", views)
    try:
        list(shooting.take())
    except DepthcueError:
        return first, {}, len(shooting.retaken)
    return first, shooting.shots, len(shooting.retaken)


def is_wrong(shot, true):
    """Another picture, or over 1% of the pixels with a depth that is 10% off."""
    off = ~np.isclose(shot.depth, true.depth, rtol=0.1)
    return off.mean() > 0.01 or not np.array_equal(shot.rgb, true.rgb)


def doubted(shots, lens):
    frames = [Thumbnail.from_frame(shot.rgb, shot.depth, lens, shot.view.pose) for shot in shots]
    found = [check_frame_pair(*pair) for pair in zip([None, *frames], frames, strict=False)]
    later = [each.previous_is_suspect for each in found[1:]] + [False]
    return [
        each.current_is_suspect or each.is_displaced or after
        for each, after in zip(found, later, strict=True)
    ]


@pytest.mark.parametrize("spacing", [1, 4, 21])
def test_misses_and_false_alarms(spacing, capsys):
    plan, sound, truths, lines = plan_of(spacing), Counter(), [], []
    with CityServer(seed=3, patience=None) as server:
        for rig, lens, views in passes(server, plan):
            first, stored, retaken = shoot(rig, lens, views)
            truths.append(first)
            sound.update(frames=len(first), retaken=retaken, lost=len(first) - len(stored))
            partners = rig.take_series([stereo_partner(shot.view, lens) for shot in first.values()])
            shares = [
                missing_depth_share(*it, lens) for it in zip(first.values(), partners, strict=True)
            ]
            sound.update(stereo_would_reject=sum(share > MAX_MISSING_DEPTH for share in shares))
        lines.append(f"Sound: {dict(sound)}")
        for name, fault in FAULTS.items():
            counts = Counter()
            for truth, walk in zip(truths, passes(server, plan, fault), strict=True):
                first, stored, _ = shoot(*walk)
                for row in (row for row in truth if is_wrong(first[row], truth[row])):
                    near = [n for n in (row - 1, row, row + 1) if n in truth]
                    alone = [(first if n == row else truth)[n] for n in near]
                    counts.update(
                        wrong=1, missed_alone=int(not doubted(alone, walk[1])[near.index(row)])
                    )
                still_wrong = [is_wrong(shot, truth[row]) for row, shot in stored.items()]
                counts.update(stored_if_lasting=int(sum(still_wrong)), stopped=int(not stored))
            lines.append(f"{name}: {dict(counts)}")
    with capsys.disabled():
        print(f"\n{spacing} m between frames", *lines, sep="\n  ")  # noqa: T201
    assert not sound["lost"]


def test_false_alarms_in_moving_traffic(capsys):
    """Between frames 4 m apart, vehicles near the camera drive 1 m, and people walk 15 cm."""
    alarms = []
    with CityServer(seed=3, patience=None) as server:
        level = server.level
        movers = [actor for actor in level.actors.values() if actor.kind in TRAFFIC]
        for rig, lens, views in passes(server, plan_of(4)):
            shots = []
            for view in list(views.values())[: FRAMES // 2]:
                places = np.array([actor.location for actor in movers]) / 100
                for number in np.flatnonzero(np.linalg.norm(places - view.position, axis=1) < 40):
                    actor = movers[number]
                    heading = replace(view, position=actor.location, yaw=actor.rotation[1])
                    step = 15 if actor.kind == "Person" else 100
                    level.move(actor, heading.moved(ahead=step).position, actor.rotation)
                shots += rig.take_series([view])
            alarms += doubted(shots, lens)
    with capsys.disabled():
        print(f"\nIn traffic, {sum(alarms)} of {len(alarms)} sound frames are doubted.")  # noqa: T201
    assert np.mean(alarms) < 0.5
