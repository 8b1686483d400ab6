"""A camera that we spawn in the level, because the player's camera lags and can get stuck.

It is moved by its actor's name, which is stable. All other commands need its id, which changes
whenever the engine garbage-collects a destroyed camera. So every tick also reads the position of
that id, to confirm that it is still ours.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import batched, count
from typing import NamedTuple

import numpy as np

from ...core.arrays import Rgb, Size
from ...core.errors import DepthcueError
from ..shots import CENTIMETRES, Shot, Viewpoint
from .connection import MAX_BATCH, PRESS_PLAY_ADVICE, UPDATE_ADVICE, command, refusal_error
from .decoding import decode_depth, decode_image, decode_numbers, decode_position, decode_view
from .engine import Engine
from .player import Player

_PLAYER_BEHIND = 5.0  # metres; the level streams around the player, who must stay out of view
_SEARCHES = 3  # for the camera's id, which may shift again during one
_LIT, _DEPTH = "vget /camera/{camera}/lit bmp", "vget /camera/{camera}/depth npy"
_MASK = "vget /camera/{camera}/object_mask bmp"
_GET_POSE = ["vget /camera/{camera}/location", "vget /camera/{camera}/rotation"]
_SETUP = [
    # This makes depth show the real scene, instead of proxies for the meshes that existed on the
    # first tick. It must come before the camera's first depth capture.
    "vrun set DepthCamSensor bIgnoreTransparentObjects true",
    # Otherwise what was hidden from the last pose can be missing from depth and masks.
    "vrun r.AllowOcclusionQueries 0",
    # UnrealZoo's builds would send the previous capture. The stock plugin refuses this command.
    "vset /camera/{camera}/use_fast_capture 0",
]


class _Tick(NamedTuple):
    commands: list[str]
    takes: Viewpoint | None = None
    moves_to: Viewpoint | None = None


class SpawnedCamera:
    """A camera that takes the player along. In its commands, {camera} stands for its id."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._connection = engine, engine.connection
        self._player = Player(engine)
        self._player.restore_on_exit()
        self._actor = self._connection.ask("vset", "/cameras/spawn")
        engine.send_on_exit(command("vset", f"/object/{self._actor}/destroy"))
        self._size: Size = (0, 0)
        self._id, self.view = self._search()
        engine.send_on_exit("vrun r.AllowOcclusionQueries 1")  # Unreal's default
        self._ask(_SETUP, may_fail=True)

    def run(self, commands: Sequence[str]) -> None:
        """Send a plan's commands, in which {ClassName} stands for the first actor of that class."""
        for batch in batched(self.with_actors(commands), MAX_BATCH - 1, strict=False):
            self._ask([])  # so that the commands do not reach another camera
            self._ask(batch)

    def with_actors(self, commands: Sequence[str]) -> list[str]:
        """Replace each {ClassName} in the commands with the first actor of that class."""
        find = self._engine.first_of_class
        return [re.sub(r"\{(?!camera})(\w+)}", lambda m: find(m[1]), text) for text in commands]

    def set_size_and_fov(self, size: Size, fov: float) -> None:
        """Set the height and width in pixels, and the horizontal field of view in degrees."""
        settings: dict[str, Sequence[float]] = {"size": size[::-1], "fov": [fov]}
        self.run([command("vset", f"/camera/{{camera}}/{k}", *v) for k, v in settings.items()])
        replies = self._ask([f"vget /camera/{{camera}}/{setting}" for setting in settings])
        for (setting, wanted), reply in zip(settings.items(), replies, strict=True):
            found = reply.decode(errors="replace")
            if not np.allclose(decode_numbers(found, len(wanted)), wanted, atol=0.01):
                raise DepthcueError(
                    f"The camera's {setting} was set to {command(*wanted)}, but reads {found}.",
                    UPDATE_ADVICE,
                )
        self._size = size

    def set_exposure(self, stops: float) -> None:
        self.run([command("vset", "/camera/{camera}/exposure_bias", stops)])

    def move(self, view: Viewpoint) -> None:
        self.view = view
        self._connection.ask_all(self._moves(view))

    def image(self) -> Rgb:
        return decode_image(self._ask([_LIT])[0], self._size)

    def shots(self, views: Sequence[Viewpoint], settle: int, masks: bool) -> Iterator[Shot]:
        """Take a shot from each view, after discarding `settle` captures there."""
        done = failures = 0
        while True:
            for shot in self._shots_until_lost(views[done:], settle, masks):
                done, failures = done + 1, 0
                yield shot
            if done == len(views):
                return
            self._find_again(views[done], failures := failures + 1)

    def _shots_until_lost(
        self, views: Sequence[Viewpoint], settle: int, masks: bool
    ) -> Iterator[Shot]:
        """Take shots until the camera's id changes. One tick takes a shot and moves to the next.

        The next tick's requests are sent before a shot is decoded, so the engine renders while the
        caller works. Depth and masks have their own frame histories, so they also settle once.
        """
        captures = [_LIT, _DEPTH, _MASK] if masks else [_LIT, _DEPTH]
        ticks: list[_Tick] = []
        for here, there in zip([None, *views], [*views, None], strict=True):
            onward = self._moves(there) + captures * bool(settle) if there else []
            ticks.append(_Tick((_GET_POSE + captures if here else []) + onward, here, there))
            ticks += [_Tick([_LIT])] * (settle - 1 if there else 0)

        def send(tick: _Tick) -> list[int]:
            self.view = tick.moves_to or self.view  # the caller may stop at any shot
            return self._send(tick.commands)

        sent = send(ticks[0])
        for number, (commands, wanted, _) in enumerate(ticks, start=1):
            replies = self._connection.receive(sent, may_fail=True)
            if number < len(ticks):
                sent = send(ticks[number])
            if wanted is None:
                continue
            if replies[0].startswith(b"error") or replies[1].startswith(b"error"):
                return
            view = decode_view(*(reply.decode(errors="replace") for reply in replies[:2]))
            if not view.is_close_to(wanted):
                return
            self._raise_refusals(commands, replies)
            rgb = decode_image(replies[2], self._size)
            depth = decode_depth(replies[3], self._size)
            yield Shot(view, rgb, depth, decode_image(replies[4], self._size) if masks else None)

    def _ask(self, commands: Sequence[str], *, may_fail: bool = False) -> list[bytes]:
        for failures in count(1):
            sent = self._send([_GET_POSE[0], *commands])
            location, *replies = self._connection.receive(sent, may_fail=True)
            if _is_at(location.decode(errors="replace"), self.view):
                break
            self._find_again(self.view, failures)
        if not may_fail:
            self._raise_refusals(commands, replies)
        return replies

    def _send(self, commands: Sequence[str]) -> list[int]:
        return self._connection.send([self._with_id(text) for text in commands], one_tick=True)

    def _with_id(self, text: str) -> str:
        return text.replace("{camera}", str(self._id))

    def _raise_refusals(self, commands: Sequence[str], replies: Sequence[bytes]) -> None:
        for text, reply in zip(commands, replies, strict=True):
            if reply.startswith(b"error"):
                raise refusal_error(self._with_id(text), reply)

    def _moves(self, view: Viewpoint) -> list[str]:
        return [
            self._player.move_command(view.moved(ahead=-_PLAYER_BEHIND).position),
            self._placing(view),
            command("vset", f"/object/{self._actor}/rotation", view.pitch, view.yaw, view.roll),
        ]

    def _placing(self, view: Viewpoint) -> str:
        centimetres = (metres * CENTIMETRES for metres in view.position)
        return command("vset", f"/object/{self._actor}/location", *centimetres)

    def _find_again(self, view: Viewpoint, failures: int) -> None:
        if failures > _SEARCHES:
            raise DepthcueError(
                f"The camera is stuck: it did not move to {view}.",
                "Restart the level, and check that nothing in it moves cameras.",
            )
        self._id, _ = self._search()
        self.move(view)

    def _search(self) -> tuple[int, Viewpoint]:
        """Find our camera's id, by moving it to where no other camera is and asking each one.

        A destroyed camera stays listed for about a minute, and answers with an error.
        """
        for _ in range(_SEARCHES):
            listed = len(self._connection.ask("vget", "/cameras").split())
            questions = [f"vget /camera/{number}/location" for number in range(listed)]
            replies = self._connection.ask_all(questions, may_fail=True)
            heights = [decode_position(r)[2] for r in replies if not r.startswith("error")]
            marker = Viewpoint((0.0, 0.0, max(heights, default=0) + 10))
            placed, *replies = self._connection.ask_all(
                [self._placing(marker), *questions], may_fail=True
            )
            if placed.startswith("error"):
                raise DepthcueError(
                    f"The camera {self._actor} is no longer in the level.", PRESS_PLAY_ADVICE
                )
            for number, reply in enumerate(replies):
                if _is_at(reply, marker):
                    return number, marker
        raise DepthcueError(
            f"The camera is stuck: {self._actor} was spawned, but no camera moves with it.",
            f"Restart the level. If that does not help, the plugin may be too old. {UPDATE_ADVICE}",
        )


def _is_at(location: str, view: Viewpoint) -> bool:
    if location.startswith("error"):
        return False
    return Viewpoint(decode_position(location)).is_close_to(Viewpoint(view.position))
